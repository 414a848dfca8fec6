// The first page: Redis's health, the layouts, what is capped, and who is throttled.

import { addressOf, callForText, get, getLayouts, recordPath } from "./api.js";
import { seesLimits } from "./caller.js";
import { cappedOfAll } from "./capped.js";
import { box, element, link } from "./dom.js";
import { count, labels, number, percent } from "./format.js";
import { describeLayout } from "./layout.js";
import { throttledOfAll } from "./limits.js";
import { card, commands, later, note, table } from "./parts.js";
import { layoutHref, runbookHref } from "./routes.js";

/** With more layouts than this, the site is not new. */
const NEW_SITE_LAYOUTS_MAX = 8;

/** @returns {View} */
export function overview() {
  const body = [
    // The health comes first even if no layout can be read, since it says why.
    later(health),
    later(() =>
      getLayouts()
        .then(firstSteps)
        .catch(() => null),
    ),
    card(
      "Layouts",
      later(async () => layoutTable(await getLayouts())),
    ),
    box("pair", cappedOfAll(), seesLimits() && throttledOfAll()),
  ];
  return { title: "Overview", body };
}

/**
 * @param {string} label
 * @param {string} value
 * @param {string} remark
 * @param {string} [tone]
 * @param {string} [alert] The one whose runbook says what to do.
 */
function tile(label, value, remark, tone = "", alert = "") {
  return box(
    `tile ${tone}`,
    element("span", {}, label),
    element("strong", {}, value),
    element("span", {}, remark),
    alert && link(runbookHref(alert), "Runbook"),
  );
}

async function health() {
  const metrics = await callForText("GET", "metrics");
  /** @param {string} name Gives NaN for a gauge that is not known. */
  const gauge = (name) => Number(new RegExp(`^tallybit_${name} (\\S+)$`, "m").exec(metrics)?.[1]);
  const isUp = gauge("redis_up") === 1;
  const waiting = gauge("redis_queue_depth");
  return box(
    "tiles",
    isUp
      ? tile("Redis", "Up", "Every primary answers", "good")
      : tile("Redis", "Down", "A primary does not answer", "bad", "RedisDown"),
    // Redis's last figures say nothing of it while it is down.
    memoryTile(isUp ? gauge("redis_memory_used_ratio") : NaN),
    evictionTile(isUp ? gauge("redis_evicting") : NaN),
    tile(
      "Waiting for Redis",
      number(waiting),
      `of ${number(gauge("redis_queue_capacity"))} on this instance`,
    ),
    gauge("config_valid") === 0 &&
      tile("Config", "Refused", "The log says why; the old one stays", "bad", "ConfigRefused"),
  );
}

/** @param {number} ratio */
function memoryTile(ratio) {
  const HIGH = 0.8;
  if (Number.isNaN(ratio)) return tile("Memory", "Unknown", "Redis does not say");
  if (ratio === 0) return tile("Memory", "No limit", "maxmemory is not set");
  const warning = ratio >= HIGH ? ["warn", "RedisMemoryHigh"] : [];
  return tile("Memory", percent(ratio), "of maxmemory", ...warning);
}

/** @param {number} evicting */
function evictionTile(evicting) {
  if (Number.isNaN(evicting)) return tile("Eviction", "Unknown", "Redis does not say");
  if (evicting === 1)
    return tile("Eviction", "On", "Counters could be zeroed", "bad", "RedisEvicting");
  return tile("Eviction", "Off", "No counter is dropped");
}

/** @param {Layout[]} layouts */
function layoutTable(layouts) {
  if (layouts.length === 0) return note("There is no layout that this token may read.");
  const rows = layouts.map((layout) => [
    link(layoutHref(layout.layout), element("b", {}, layout.layout)),
    layout.fields ? count(layout.fields.length, "field") : count(layout.flags?.length ?? 0, "flag"),
    describeLayout(layout),
    number(layout.record_bytes),
  ]);
  return table(["Layout", "Holds", "Stored as", "#Bytes of values"], rows);
}

/**
 * The commands that fill the console, if no layout has a record.
 * @param {Layout[]} layouts
 */
async function firstSteps(layouts) {
  // A layout without totals lists only today's records, so it cannot be known to be empty.
  if (layouts.length > NEW_SITE_LAYOUTS_MAX || layouts.some(({ total }) => !total)) return null;
  const pages = await Promise.all(layouts.map(({ layout }) => get(`${layout}:list?limit=1`)));
  if (pages.some(({ records, cursor }) => records.length > 0 || cursor)) return null;

  // The like of the README comes first.
  const isPosts = (/** @type {Layout} */ { layout }) => Number(layout === "posts/stats");
  const increments = layouts
    .toSorted((a, b) => isPosts(b) - isPosts(a))
    .flatMap((layout) => {
      const plain = (layout.fields ?? []).filter(({ sum, once }) => !sum && !once).flatMap(labels);
      const label = plain.includes("likes") ? "likes" : plain[0];
      return label
        ? [`curl -X POST ${addressOf(`${recordPath(layout, "100")}/${label}:incr`)}`]
        : [];
    });
  return card("Nothing is counted yet", [
    note("Count something, use up a limit and mark an actor. Then refresh this page."),
    commands(
      ...increments,
      `curl '${addressOf("ratelimit/alice?cost=100")}'; curl ${addressOf("ratelimit/alice")}`,
      `curl -X PUT ${addressOf("events/view/actors/alice")}`,
    ),
  ]);
}
