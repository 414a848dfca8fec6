// Cuts a list of the latest events, such as caps or refusals, of which some source may make very many.

import { note } from "./parts.js";

/** The service keeps this many for each field, and for each policy. */
const KEPT_PER_SOURCE = 100;

/**
 * Takes the newest of each source in turn, so that a noisy one hides no other.
 * @template Row
 * @param {Row[]} rows Newest first.
 * @param {(row: Row) => string} sourceOf
 * @param {number} rowsMax
 */
export function takeFairly(rows, sourceOf, rowsMax) {
  const sources = [...Map.groupBy(rows, sourceOf).values()];
  const turns = sources.flatMap((own) => own.map((row, turn) => ({ row, turn })));
  const taken = new Set(
    turns
      .sort((a, b) => a.turn - b.turn)
      .slice(0, rowsMax)
      .map(({ row }) => row),
  );
  return rows.filter((row) => taken.has(row));
}

/**
 * Says so if the service may have dropped some of `rows`.
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} sourceOf
 * @param {string} source What a source is called.
 */
export function keptNote(rows, sourceOf, source) {
  const isCut = [...Map.groupBy(rows, sourceOf).values()].some(
    (own) => own.length >= KEPT_PER_SOURCE,
  );
  return isCut && note(`Only the latest ${KEPT_PER_SOURCE} of each ${source} are kept.`);
}

/**
 * Whether any of `texts` has the words that were searched for, in any case.
 * @param {string | null | undefined} search
 * @param {...string} texts
 */
export function matches(search, ...texts) {
  return texts.some((text) => text.toLowerCase().includes(search?.trim().toLowerCase() ?? ""));
}
