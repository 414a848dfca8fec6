// Meters, column charts and a heat map, drawn with plain elements so that they fit any width.

import { box, element, withProperty } from "./dom.js";
import { number, percent, share } from "./format.js";
import { note, table } from "./parts.js";

/**
 * @param {number} filled From 0 to 1.
 * @param {string} [tone]
 */
export function bar(filled, tone = "") {
  return box(`bar ${tone}`, withProperty(box("filled"), "share", filled));
}

/**
 * A value against its bound.
 * @param {Content} label
 * @param {Int} value
 * @param {Int} bound
 * @param {{isWatched?: boolean, remark?: Content, footnote?: Content}} options
 * A watched one changes colour near its bound.
 */
export function meter(label, value, bound, { isWatched = true, remark, footnote } = {}) {
  const NEAR = 0.8;
  const filled = share(value, bound);
  const tone = filled === 1 ? "bad" : filled >= NEAR ? "warn" : "";
  return box(
    "meter",
    box("meter-label", label, remark),
    box(
      "meter-value",
      element("strong", {}, number(value)),
      " ",
      element("span", {}, `of ${number(bound)}`),
    ),
    bar(filled, isWatched ? tone : ""),
    footnote && element("small", {}, footnote),
  );
}

/**
 * A column for each point, and the same figures as a table. A value of null is unknown, and not 0.
 * @param {string} title
 * @param {{label: string, value: Int | null}[]} points
 * @param {[first: string, last: string]} ends What the two ends of the axis say.
 */
export function columnChart(title, points, ends) {
  const known = points.flatMap(({ value }) => (value === null ? [] : [BigInt(value)]));
  const top = known.reduce((most, value) => (value > most ? value : most), 0n);
  const bottom = known.reduce((least, value) => (value < least ? value : least), 0n);
  /** @param {Int | null} value */
  const text = (value) => (value === null ? "not kept" : number(value));

  const columns = points.map(({ label, value }) => {
    const slot = element("div", {
      class: value === null ? "slot unknown" : "slot",
      title: `${label}: ${text(value)}`,
    });
    const amount = BigInt(value ?? 0);
    if (amount !== 0n) {
      const column = box(amount < 0n ? "column negative" : "column");
      withProperty(column, "share", share(amount < 0n ? -amount : amount, top - bottom));
      slot.append(
        withProperty(column, "above", share((amount < 0n ? amount : 0n) - bottom, top - bottom)),
      );
    }
    return slot;
  });
  const rows = points.map(({ label, value }) => [label, text(value)]);
  return box(
    "chart",
    box(
      "scale",
      element("span", {}, top > bottom ? number(top) : ""),
      element("span", {}, number(bottom)),
    ),
    element("div", { class: "plot", role: "img", "aria-label": title }, columns),
    box("axis", ...ends.map((end) => element("span", {}, end))),
    element(
      "details",
      {},
      element("summary", {}, "As a table"),
      table(["When", `#${title}`], rows),
    ),
  );
}

/** @param {{day: string, size: number, returned: (number | null)[]}[]} cohorts */
export function heatMap(cohorts) {
  const shares = cohorts.flatMap(({ size, returned }) =>
    returned.map((back) => (size && back ? back / size : 0)),
  );
  const hottest = shares.reduce((most, value) => Math.max(most, value), 0) || 1;
  const rows = cohorts.map(({ day, size, returned }) => {
    const cells = returned.map((back) => {
      // The day has not begun, or the cohort is empty.
      if (back === null || size === 0) return "";
      const cell = element(
        "div",
        { class: "heat", title: `${number(back)} of ${number(size)}` },
        percent(back / size),
      );
      return withProperty(cell, "share", back / size / hottest);
    });
    return [day, number(size), ...cells];
  });
  const days = (cohorts[0]?.returned ?? []).map((_, index) => `#Day ${index + 1}`);
  const legend = note(
    "Each cell is the share of a day's cohort that came back so many days later.",
  );
  return [box("heat-map", table(["Cohort", "#Actors", ...days], rows)), legend];
}
