// One layout: its bit map, its top lists and its records.

import { Failure, get, getLayouts, getPage, queryString, recordPath } from "./api.js";
import { bitMap, spansOf } from "./bitmap.js";
import { bar } from "./charts.js";
import { box, element, link } from "./dom.js";
import { count, dayIn, duration, labels, moment, number, share } from "./format.js";
import {
  badge,
  card,
  form,
  idText,
  input,
  later,
  note,
  pager,
  select,
  table,
  tabs,
} from "./parts.js";
import { go, here, layoutHref, recordHref } from "./routes.js";

const PAGE_RECORDS = "20";
const TOP_RECORDS = "10";
const CAPPED_MAX = 100;
/** Of a wide layout, the list of records shows only the first fields. */
const COLUMNS_MAX = 12;

/** @param {string} name */
export async function findLayout(name) {
  const layout = (await getLayouts()).find(({ layout }) => layout === name);
  if (!layout) throw new Failure(404, `There is no layout ${name} that this token may read.`);
  return layout;
}

/** @param {Layout} layout */
export function describeLayout({ storage, ids, daily, total, ttl_seconds }) {
  return box(
    "badges",
    badge(ids === "dense" ? "dense ids" : storage),
    daily && badge(`${count(daily.keep_days, "day")} in ${daily.zone}`),
    !total && badge("no totals"),
    ttl_seconds !== null && badge(`expires after ${duration(ttl_seconds)}`),
  );
}

/**
 * @param {Layout} layout
 * @param {URLSearchParams} query
 * @returns {View}
 */
export function layoutView(layout, query) {
  const name = layout.layout;
  const ranked = (layout.fields ?? []).filter((field) => field.ranked).flatMap(labels);
  const opener = form(input("Id", "id", { required: true }), "Open", (valueOf) =>
    go(recordHref(name, valueOf("id"))),
  );
  const packing =
    layout.storage === "packed" &&
    note("These are the full widths. Packed storage leaves out zeros.");
  const body = [
    layout.fields && later(() => cappedCard(name)),
    card("Bit map", [bitMap(layout), packing, layout.fields && fieldTable(layout, layout.fields)]),
    layout.fields && topCard(layout, ranked, query),
    card(
      "Records",
      later(() => recordTable(layout, query.get("cursor"))),
      opener,
    ),
  ];
  const subtitle = [
    `Version ${layout.version}, ${count(layout.record_bytes, "byte")} of values`,
    describeLayout(layout),
  ];
  return { title: name, trail: [["Overview", "#/"]], subtitle, body };
}

/**
 * @param {string | null} layout All of them, if null.
 * @returns {Promise<CapEvent[]>}
 */
async function getCapped(layout) {
  return (await get(`capped${queryString({ layout })}`)).capped;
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

/** @param {CapEvent[]} events */
async function cappedTable(events) {
  const layouts = await getLayouts();
  const rows = events.map((event) => {
    const { layout, field, index, id, bound, at } = event;
    const label = index === undefined ? field : `${field}.${index}`;
    const record = [
      link(recordHref(layout, id, label), idText(id)),
      element("small", {}, link(layoutHref(layout), layout)),
    ];
    const last = [moment(at), element("small", {}, `Hit its ${bound}`)];
    return [record, label, later(() => valueNow(layouts, event, label)), last];
  });
  return table(["Record", "Field", "Now", "Last capped"], rows);
}

/** @param {number} rowsMax */
export async function cappedRecords(rowsMax) {
  const events = await getCapped(null);
  if (events.length === 0) return note("No record has hit a cap in the last 30 days.");
  const more =
    events.length > rowsMax &&
    note(`Each layout's page has the other ${number(events.length - rowsMax)}.`);
  return [await cappedTable(events.slice(0, rowsMax)), more];
}

/** @param {string} layout */
async function cappedCard(layout) {
  const events = await getCapped(layout);
  const runbook = link("#/runbooks/tallybitcountercapped", "Runbook");
  if (events.length === 0) return null;
  return card("Capped", await cappedTable(events.slice(0, CAPPED_MAX)), runbook);
}

/**
 * @param {Layout} layout
 * @param {Field[]} fields
 */
function fieldTable(layout, fields) {
  const spans = spansOf(layout);
  const rows = fields.map(({ name, overflow, min, max }) => {
    const span = spans.find((stored) => stored.name === name);
    const storage = span ? [span.type, overflow, String(span.start)] : ["sum", "", ""];
    return [name, ...storage, number(min), number(max)];
  });
  const headings = ["Field", "Type", "Overflow", "#First bit", "#Min", "#Max"];
  return element("details", {}, element("summary", {}, "Types and bounds"), table(headings, rows));
}

/**
 * @param {Layout} layout
 * @param {string[]} ranked
 * @param {URLSearchParams} query
 */
function topCard(layout, ranked, query) {
  const field = query.get("field") ?? ranked[0];
  if (!field) {
    return card(
      "Top",
      note("No field has ", element("code", {}, "ranked = true"), ", so there is no top list."),
    );
  }
  const { daily } = layout;
  const to = query.get("to");
  // Without a first day, the service answers for the last one alone.
  const from = query.get("from") ?? to ?? (daily && !layout.total ? dayIn(daily.zone, 0) : null);

  const dates = daily && [
    input("From", "from", { type: "date", value: from ?? "" }),
    input("To", "to", { type: "date", value: to ?? "" }),
  ];
  const chooser = form([select("Field", "field", ranked, field), dates], "Show", (valueOf) =>
    go(here({ field: valueOf("field"), from: valueOf("from"), to: valueOf("to") })),
  );
  const list = later(() => topList(layout.layout, { field, from, to, limit: TOP_RECORDS }));
  return card("Top", [chooser, list], daily && rangeTabs(layout.total, daily, from, to));
}

/**
 * @param {boolean} hasTotals
 * @param {{zone: string, keep_days: number}} daily
 * @param {string | null} from
 * @param {string | null} to
 */
function rangeTabs(hasTotals, { zone, keep_days }, from, to) {
  /** @type {[string, string | null][]} */
  const ranges = [1, 7, 30]
    .filter((days) => days <= keep_days)
    .map((days) => [days === 1 ? "Today" : `${days} days`, dayIn(zone, days - 1)]);
  if (hasTotals) ranges.unshift(["All time", null]);
  return tabs(
    ranges.map(([name, first]) => [name, here({ from: first, to: null }), first === from && !to]),
  );
}

/**
 * @param {string} layout
 * @param {{field: string, from: string | null, to: string | null, limit: string}} parameters
 */
async function topList(layout, parameters) {
  /** @type {{records: {id: string, value: Int}[], complete: boolean}} */
  const { records, complete } = await get(`${layout}:top${queryString(parameters)}`);
  const highest = records[0]?.value ?? 0;
  const rows = records.map(({ id, value }) =>
    element(
      "li",
      {},
      link(recordHref(layout, id, parameters.field), idText(id)),
      bar(share(value, highest)),
      element("b", {}, number(value)),
    ),
  );
  return [
    rows.length > 0
      ? element("ol", { class: "ranking" }, rows)
      : note("No record is listed for this range."),
    !complete &&
      note(
        badge("May be incomplete", "warn"),
        " The values are true, but a record may be missing.",
      ),
  ];
}

/**
 * @param {Layout} layout
 * @param {string | null} cursor
 */
async function recordTable(layout, cursor) {
  const page = await getPage(`${layout.layout}:list`, "records", { limit: PAGE_RECORDS, cursor });
  const fields = (layout.fields ?? []).slice(0, COLUMNS_MAX);
  const rows = page.items.map((/** @type {ListedRecord} */ { id, values, flags, detail }) => {
    const name = id === undefined ? "" : link(recordHref(layout.layout, id), idText(id));
    if (flags) return [name, flags.join(", ")];
    if (!values) return [[name, " ", badge("Damaged", "bad"), element("small", {}, detail)]];
    return [
      name,
      ...fields.map((field) => [values[field.name] ?? []].flat().map(number).join(" · ")),
    ];
  });
  const headings = layout.flags ? ["Flags"] : fields.map(({ name }) => `#${name}`);
  const nothing = layout.total ? "No record has a total yet." : "No record has a value today.";
  const isEmpty = !cursor && !page.cursor;
  return [
    rows.length > 0
      ? table(["Id", ...headings], rows)
      : note(isEmpty ? nothing : "This page has no record."),
    pager("cursor", !cursor, page.cursor),
  ];
}
