// One id under one policy: its plan, its windows and slots, and its past periods.

import { Failure, get, getPolicies, now, queryString, segment } from "./api.js";
import { columnChart, meter } from "./charts.js";
import { box, link } from "./dom.js";
import { duration, moment, number, span, wait } from "./format.js";
import { override, reset } from "./limiter-changes.js";
import {
  badge,
  card,
  idText,
  input,
  later,
  note,
  queryForm,
  select,
  straySpace,
  table,
} from "./parts.js";
import { limiterHref, limitsHref } from "./routes.js";

/** As the lists show an id under `hash_ids`. */
const HASH = /^\s*#?[0-9a-f]{32}\s*$/;

/**
 * @param {string} name The policy's.
 * @param {string} id
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function limiterView(name, id, query) {
  const policy = (await getPolicies()).find((policy) => policy.name === name);
  if (!policy) throw new Failure(404, `There is no policy ${name} that this token may use.`);
  const plan = { policy: name, tier: query.get("tier"), month_starts: query.get("month_starts") };
  const base = `ratelimit/${segment(id)}`;
  /** @type {PathOf} */
  const pathOf = (route) => base + route + queryString(plan);

  const body = [
    straySpace(id, (other) => limiterHref(name, other)),
    policy.hash_ids && HASH.test(id) && copiedHash(name),
    policy.shadow &&
      note(
        badge("Shadow", "warn"),
        " This policy refuses nothing. It only counts what it would allow.",
      ),
    later(async () => usage(policy, id, await get(pathOf("/window")))),
    planCard(policy, `${base}/plan${queryString({ policy: name })}`, query),
    box(
      "pair",
      card(
        "Override",
        later(() => override(policy, id, pathOf)),
      ),
      card(
        "Reset",
        later(() => reset(policy, id, pathOf)),
      ),
    ),
  ];
  return { title: id, trail: [["Limits", "#/limits"]], subtitle: `Under the policy ${name}`, body };
}

/** @param {string} policy */
function copiedHash(policy) {
  return note(
    badge("Looks like a hash", "warn"),
    " A hash from a list does not open the id that it stands for. ",
    link(limitsHref(policy), "Type the real id"),
    ".",
  );
}

/**
 * It is left out if the policy has neither tiers nor a month.
 * @param {Policy} policy
 * @param {string} path
 * @param {URLSearchParams} query
 */
function planCard(policy, path, query) {
  const tiers = Object.keys(policy.tiers);
  const hasMonth = policy.windows.some(({ period }) => period === "month");
  if (tiers.length === 0 && !hasMonth) return null;

  const stored = later(async () => {
    /** @type {{tier: string | null, month_starts: number | null, warning?: string}} */
    const { tier, month_starts, warning } = await get(path);
    if (!tier && !month_starts) return note("No plan is stored for this id.");
    const row = [tier ?? "None", month_starts ? `Day ${month_starts} of the month` : "None"];
    return [
      table(["Tier", "Billing date"], [row]),
      warning && note(badge("Not in force", "warn"), ` ${warning}.`),
    ];
  });
  const date = { type: "number", min: "1", max: "31", value: query.get("month_starts") ?? "" };
  const controls = [
    tiers.length > 0 && select("Tier", "tier", ["", ...tiers], query.get("tier"), "Its plan's"),
    hasMonth && input("Billing date", "month_starts", date),
  ];
  return card("Plan", [
    stored,
    note(
      "A request may name others. See the id as such a request does, without changing its plan:",
    ),
    queryForm(controls, "Show"),
  ]);
}

/**
 * @param {number} milliseconds
 * @param {string} zone
 */
function after(milliseconds, zone) {
  // The service tells its time in whole seconds, so `now` can be one behind.
  return `in ${wait(milliseconds)}, at ${moment(now() + milliseconds + 1000, zone)}`;
}

/**
 * @param {Policy} policy
 * @param {string} id
 * @param {LimiterState} state
 */
function usage({ zone }, id, { id: countedAs, tier, windows, concurrent, exempt, blocked_ms }) {
  const quotas = windows.map(({ used, limit, resets_at, retry_after_ms, ...window }) => {
    const freeing = resets_at
      ? `Resets at ${moment(resets_at, zone)}`
      : retry_after_ms !== undefined && `Full. Room frees ${after(retry_after_ms, zone)}`;
    return meter(`Used ${span(window)}`, used, limit, { footnote: freeing });
  });
  const slots =
    concurrent &&
    meter("Open slots", concurrent.used, concurrent.limit, {
      footnote:
        concurrent.retry_after_ms !== undefined &&
        `Full. One frees ${after(concurrent.retry_after_ms, zone)}, or at a settle`,
    });
  const summary = card("Quotas", [
    countedAs !== id && note("It counts as ", idText(countedAs), "."),
    tier && note(`It is on the tier ${tier}.`),
    exempt && note(badge("Exempt", "good"), " No limit applies to this id."),
    blocked_ms !== undefined &&
      note(badge("Blocked", "bad"), ` It ends ${after(blocked_ms, zone)}.`),
    box("meters", quotas, slots),
  ]);
  return [
    summary,
    windows.filter(({ buckets }) => buckets.length > 0).map(bucketCard),
    windows.some(({ period }) => period) && pastCard(windows, zone),
  ];
}

/** @param {WindowState} window */
function bucketCard({ seconds, buckets }) {
  const newest = buckets.length - 1;
  const points = buckets.map((value, position) => {
    const ago = ((newest - position) * seconds) / newest;
    const label = Number.isInteger(ago) ? wait(ago * 1000) : `${Number(ago.toFixed(2))} seconds`;
    return { label: position === newest ? "Now" : `${label} earlier`, value };
  });
  return card(
    `Hits in the last ${duration(seconds).replace(/^1 /, "")}`,
    columnChart("Hits", points, [`${duration(seconds)} ago`, "now"]),
  );
}

/**
 * @param {WindowState[]} windows
 * @param {string} zone
 */
function pastCard(windows, zone) {
  const rows = windows.flatMap(({ period, past = [] }) =>
    past.map(({ from, to, used }) => [period, moment(from, zone), moment(to, zone), number(used)]),
  );
  return card(
    "Past periods",
    rows.length > 0
      ? table(["Period", "From", "Until", "#Used"], rows)
      : note("No finished period with hits is kept."),
  );
}
