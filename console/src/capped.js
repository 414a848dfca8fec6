// The records that have hit a cap, with those first whose field raises an alert.

import { get, getLayouts, queryString, recordPath } from "./api.js";
import { element, link } from "./dom.js";
import { moment, number } from "./format.js";
import { keptNote, matches, takeFairly } from "./latest.js";
import {
  badge,
  card,
  cutNote,
  idText,
  input,
  later,
  note,
  queryForm,
  select,
  table,
} from "./parts.js";
import { layoutHref, recordHref, runbookHref } from "./routes.js";

const ROWS_IN_SUMMARY = 8;
const ROWS_MAX = 100;
const NONE = "No record has hit a cap in the last 30 days.";

/** @param {CapEvent} event */
const fieldOf = ({ layout, field }) => `${layout} ${field}`;

/**
 * @param {string | null} layout All of them, if null.
 * @returns {Promise<CapEvent[]>}
 */
async function getCapped(layout) {
  return (await get(`capped${queryString({ layout })}`)).capped;
}

/** @param {Content} body */
function cappedCard(body) {
  return card("Capped", body, link(runbookHref("CounterCapped"), "Runbook"));
}

export function cappedOfAll() {
  return cappedCard(
    later(async () => {
      const events = await getCapped(null);
      if (events.length === 0) return note(NONE);
      return [
        await cappedTable(events, ROWS_IN_SUMMARY, "#/capped"),
        keptNote(events, fieldOf, "field"),
      ];
    }),
  );
}

/**
 * It is left out if the layout has none.
 * @param {string} layout
 */
export function cappedOf(layout) {
  return later(async () => {
    const [events, more] = [await getCapped(layout), `#/capped${queryString({ layout })}`];
    return events.length > 0 && cappedCard(await cappedTable(events, ROWS_IN_SUMMARY, more));
  });
}

/**
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function cappedView(query) {
  const [layout, search] = [query.get("layout"), query.get("search")];
  const names = (await getLayouts()).flatMap(({ layout, fields }) => (fields ? [layout] : []));
  const controls = [
    select("Layout", "layout", ["", ...names], layout, "All"),
    input("Id or field has", "search", { value: search ?? "" }),
  ];
  const list = later(async () => {
    const events = await getCapped(layout);
    const found = events.filter(({ id, field }) => matches(search, id, field));
    const nothing = events.length > 0 ? "No capped record fits the filter." : NONE;
    return [
      found.length > 0 ? await cappedTable(found, ROWS_MAX) : note(nothing),
      keptNote(events, fieldOf, "field"),
    ];
  });
  const body = cappedCard([queryForm(controls, "Filter"), list]);
  return { title: "Capped records", trail: [["Overview", "#/"]], body };
}

/**
 * @param {CapEvent[]} events
 * @param {number} rowsMax
 * @param {string} [more] The address of a longer list.
 */
async function cappedTable(events, rowsMax, more) {
  const layouts = await getLayouts();
  const byUrgency = [true, false].map((alerts) => events.filter(({ alert }) => alert === alerts));
  const shown = byUrgency.flatMap((some) => takeFairly(some, fieldOf, rowsMax)).slice(0, rowsMax);
  const rows = shown.map((event) => {
    const { layout, field, index, id, bound, at, alert } = event;
    const label = index === undefined ? field : `${field}.${index}`;
    const record = [
      link(recordHref(layout, id, label), idText(id)),
      element("small", {}, link(layoutHref(layout), layout)),
    ];
    const last = [
      moment(at),
      element("small", {}, `Hit its ${bound}${alert ? "" : ", with no alert"}`),
    ];
    return [record, label, later(() => valueNow(layouts, event, label)), last];
  });
  return [
    table(["Record", "Field", "Now", "Last capped"], rows),
    cutNote(shown.length, events.length, more),
  ];
}

/**
 * An event stays listed after its record is mended, so this reads the value as it is now.
 * @param {Layout[]} layouts
 * @param {CapEvent} event
 * @param {string} label
 */
async function valueNow(layouts, event, label) {
  const layout = layouts.find(({ layout }) => layout === event.layout);
  const field = layout?.fields?.find(({ name }) => name === event.field);
  if (!layout || !field) return "The field is gone";
  const { value } = await get(`${recordPath(layout, event.id)}/${encodeURIComponent(label)}`);
  const isAtBound = BigInt(value) === BigInt(event.bound === "max" ? field.max : field.min);
  return isAtBound ? badge(`at ${event.bound}`, field.alert ? "bad" : "") : number(value);
}
