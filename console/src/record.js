// One record: its values against their caps, its parents, its days and its actors.

import { call, get, getPage, recordPath } from "./api.js";
import { columnChart, meter } from "./charts.js";
import { correction } from "./correction.js";
import { box, element, link } from "./dom.js";
import { dayIn, duration, labels, number } from "./format.js";
import {
  badge,
  card,
  idText,
  later,
  note,
  pager,
  select,
  straySpace,
  table,
  tabs,
} from "./parts.js";
import { go, here, layoutHref, recordHref, runbookHref } from "./routes.js";

/** @type {Record<string, number>} How many days each kind of chart goes back, if they are kept. */
const CHART_DAYS = { day: 30, week: 182, month: 365 };
const PAGE_ACTORS = "100";

/**
 * @param {Layout} layout
 * @param {Field[]} fields
 * @param {string} id
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function recordView(layout, fields, id, query) {
  const path = recordPath(layout, id);
  const all = fields.flatMap(labels);
  const label = query.get("field") ?? (await firstCounted(fields, path)) ?? all[0] ?? "";
  const field = fields.find((candidate) => labels(candidate).includes(label));

  const chooser = select("Field", "field", all, label);
  chooser.addEventListener("change", ({ target }) => {
    go(here({ field: /** @type {HTMLSelectElement} */ (target).value, actors: null }));
  });
  const body = [
    straySpace(id, (other) => recordHref(layout.layout, other)),
    card(
      layout.total ? "Values" : "Today's values",
      later(() => meters(fields, path)),
    ),
    layout.parents &&
      card(
        "Parents",
        later(() => parents(layout, path)),
      ),
    box("toolbar", chooser),
    layout.daily && historyCard(layout.layout, layout.daily, id, label, query.get("by") ?? "day"),
    field &&
      !field.sum &&
      box(
        "pair",
        layout.total &&
          card(
            `Actors in ${label}`,
            later(() => actors(path, label, query.get("actors"))),
          ),
        card(`Correct ${label}`, correction(layout, field, id, label)),
      ),
  ];
  return {
    title: id,
    trail: [
      ["Overview", "#/"],
      [layout.layout, layoutHref(layout.layout)],
    ],
    body,
    // The field stays chosen whatever a correction does to its value.
    address: here({ field: label }),
  };
}

/**
 * The first value that is not zero. The card of values reports a failure to read them.
 * @param {Field[]} fields
 * @param {string} path
 */
async function firstCounted(fields, path) {
  /** @type {{values: Values}} */
  const { values } = await get(path).catch(() => ({ values: {} }));
  const counted = fields.flatMap((field) =>
    labels(field).filter((_, index) => [values[field.name]].flat()[index]),
  );
  return counted[0];
}

/**
 * @param {Field[]} fields
 * @param {string} path
 */
async function meters(fields, path) {
  /** @type {{exists: boolean, values: Values}} */
  const { exists, values } = await get(path);
  const all = fields.flatMap((field) => {
    const names = labels(field);
    return [values[field.name] ?? []].flat().map((value, index) => {
      const bound = BigInt(value) < 0n ? field.min : field.max;
      const isWatched = field.alert && field.overflow !== "wrap";
      const isCapped = isWatched && BigInt(value) === BigInt(bound);
      const alert = field.overflow === "fail" ? "OverflowRejections" : "CounterCapped";
      const remark = isCapped
        ? [badge("At its cap", "bad"), link(runbookHref(alert), "Runbook")]
        : kindOf(field);
      return meter(names[index], value, bound, { isWatched, remark });
    });
  });
  return [
    !exists && note(badge("Nothing stored", "warn"), " These values read as zeros. Check the id."),
    box("meters", all),
  ];
}

/** @param {[name: string, weight: Int]} term */
function term([name, weight]) {
  return weight === 1 ? name : `${number(weight)} × ${name}`;
}

/** @param {Field} field */
function kindOf({ sum, choice, once }) {
  if (sum) return badge(`sum of ${Object.entries(sum).map(term).join(", ")}`);
  if (choice) return badge(`choice: ${choice}`);
  if (once) return badge(once === "day" ? "once a day" : `once in ${duration(once)}`);
  return null;
}

/**
 * @param {Layout} layout
 * @param {string} path
 */
async function parents(layout, path) {
  /** @type {{parents: Record<string, string>}} */
  const { parents: ids } = await get(`${path}:parents`);
  const rows = Object.entries(layout.parents ?? {}).map(([name, parent]) => {
    const id = Object.hasOwn(ids, name) ? ids[name] : null;
    return [name, parent.layout, id ? link(recordHref(parent.layout, id), idText(id)) : "None"];
  });
  return table(["Parent", "Layout", "Id"], rows);
}

/**
 * @param {string} layout
 * @param {{zone: string, keep_days: number}} daily
 * @param {string} id
 * @param {string} label
 * @param {string} by
 */
function historyCard(layout, { zone, keep_days }, id, label, by) {
  const chart = later(async () => {
    const from = dayIn(zone, Math.min(CHART_DAYS[by] ?? 1, keep_days) - 1);
    /** @type {{periods: {from: string, to: string, values: Record<string, Int> | null}[]}} */
    const { periods } = await call("POST", `${layout}:batchHistory`, {
      ids: [id],
      fields: [label],
      from,
      by,
      sum: true,
    });
    const points = periods.map(({ from, to, values }) => ({
      label: from === to ? from : `${from} to ${to}`,
      value: Object.values(values ?? {})[0] ?? null,
    }));
    const cut = by === "day" ? "" : ` The first and the last ${by} may be partial.`;
    return [
      columnChart(label, points, [from, periods.at(-1)?.to ?? ""]),
      note(`Net change, by the days of ${zone}.${cut}`),
    ];
  });
  const groupings = Object.keys(CHART_DAYS);
  return card(
    `${label} by ${by}`,
    chart,
    tabs(groupings.map((name) => [name, here({ by: name }), name === by])),
  );
}

/**
 * @param {string} path
 * @param {string} label
 * @param {string | null} cursor
 */
async function actors(path, label, cursor) {
  const page = await getPage(`${path}/${encodeURIComponent(label)}/actors`, "actors", {
    limit: PAGE_ACTORS,
    cursor,
  });
  const items = page.items.map((actor) => element("li", {}, idText(actor)));
  const nobody = cursor || page.cursor ? "This page has no actor." : "No actor is counted here.";
  return [
    items.length > 0 ? element("ul", { class: "chips" }, items) : note(nobody),
    pager("actors", !cursor, page.cursor),
  ];
}
