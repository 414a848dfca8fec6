// One layout: its bit map, its top lists and its records.

import { Failure, get, getLayouts, getPage, queryString } from "./api.js";
import { bitMap, spansOf } from "./bitmap.js";
import { cappedOf } from "./capped.js";
import { bar } from "./charts.js";
import { box, element, link } from "./dom.js";
import { count, dayIn, duration, labels, number, share } from "./format.js";
import {
  badge,
  card,
  form,
  idText,
  input,
  later,
  note,
  pager,
  queryForm,
  select,
  table,
  tabs,
} from "./parts.js";
import { go, here, recordHref } from "./routes.js";

const PAGE_RECORDS = "20";
const TOP_RECORDS = "10";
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
    layout.fields && cappedOf(name),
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
  const { from, to, days } = rangeOf(layout, query);
  const controls = [
    select("Field", "field", ranked, field),
    daily && input("From", "from", { type: "date", value: from ?? "" }),
    daily && input("To", "to", { type: "date", value: to ?? "" }),
  ];
  const list = later(() => topList(layout.layout, { field, from, to, limit: TOP_RECORDS }));
  const ranges = daily && rangeTabs(layout.total, daily.keep_days, from && !days ? NaN : days);
  return card("Top", [queryForm(controls, "Show", { days: null }), list], ranges);
}

/**
 * The address has either two dates, or a number of days that end with whichever day it is now.
 * @param {Layout} layout
 * @param {URLSearchParams} query
 */
function rangeOf({ daily, total }, query) {
  const to = query.get("to");
  // Without a first day, the service answers for the last one alone.
  const from = query.get("from") ?? to;
  const days = from ? 0 : Number(query.get("days")) || (total ? 0 : 1);
  if (!daily || days === 0) return { from, to, days };
  return { from: dayIn(daily.zone, days - 1), to: dayIn(daily.zone, 0), days };
}

/**
 * @param {boolean} hasTotals
 * @param {number} keepDays
 * @param {number} chosen In days, or 0 for all time.
 */
function rangeTabs(hasTotals, keepDays, chosen) {
  const ranges = [0, 1, 7, 30].filter((days) => (days === 0 ? hasTotals : days <= keepDays));
  return tabs(
    ranges.map((days) => [
      ["All time", "Today"][days] ?? `${days} days`,
      here({ days: days ? String(days) : null, from: null, to: null }),
      days === chosen,
    ]),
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
    rows.length === Number(TOP_RECORDS) && note(`These are the top ${TOP_RECORDS}.`),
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
    rows.length > 0 &&
      fields.length < (layout.fields?.length ?? 0) &&
      note(`These are the first ${COLUMNS_MAX} fields. A record's page has them all.`),
    pager("cursor", !cursor, page.cursor),
  ];
}
