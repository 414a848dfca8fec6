// The policies, who is throttled, and who has limits of their own.

import { addressOf, get, getPage, getPolicies } from "./api.js";
import { box, element, link } from "./dom.js";
import { duration, moment, number, span } from "./format.js";
import { keptNote, matches, takeFairly } from "./latest.js";
import {
  badge,
  card,
  commands,
  cutNote,
  form,
  idText,
  input,
  later,
  note,
  pager,
  queryForm,
  select,
  table,
} from "./parts.js";
import { go, limiterHref, limitsHref } from "./routes.js";

const THROTTLED_IN_SUMMARY = 8;
const THROTTLED_MAX = 100;

/** @typedef {{policy: string, id: string, at: string}} Refusal */

/** @param {Refusal} refusal */
const policyOf = ({ policy }) => policy;

/**
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function limitsView(query) {
  const policies = await getPolicies();
  const names = policies.map(({ name }) => name);
  const controls = [
    select("Policy", "policy", names, query.get("policy")),
    input("Id", "id", { required: true }),
  ];
  const opener = form(controls, "Open", (valueOf) =>
    go(limiterHref(valueOf("policy"), valueOf("id"))),
  );
  const body = [
    card(
      "Policies",
      table(["Policy", "Limits", "Tiers", "Options"], policies.map(policyRow)),
      opener,
    ),
    box("pair", throttledCard(policies, query), overridesCard(policies, query)),
  ];
  return { title: "Limits", body };
}

/**
 * What each of a policy's limits counts, in the order of a tier's or an override's.
 * @param {Policy} policy
 */
export function spansOf({ windows, concurrent }) {
  return [...windows.map(span), ...(concurrent === undefined ? [] : ["at once"])];
}

/** @param {Policy} policy */
function policyRow(policy) {
  const limits = [...policy.windows.map(({ limit }) => limit), policy.concurrent ?? 0];
  const options = [
    policy.shadow && badge("shadow: refuses nothing", "warn"),
    policy.on_store_failure === "allow" && badge("fails open"),
    policy.block_seconds !== undefined && badge(`blocks for ${duration(policy.block_seconds)}`),
    policy.hash_ids && badge("hashed ids"),
    policy.zone !== "UTC" && badge(policy.zone),
    policy.gate && badge("gate"),
  ];
  return [
    element("b", {}, policy.name),
    spansOf(policy).map((text, position) =>
      box("line", `${number(limits[position] ?? 0)} ${text}`),
    ),
    Object.keys(policy.tiers).join(", ") || null,
    options.some(Boolean) && box("badges", options),
  ];
}

/**
 * An id with its policy. A hash, or a descriptor of Envoy's, leads to no page.
 * @param {Policy[]} policies
 * @param {{policy: string, id: string}} row
 */
function limiterName(policies, { policy: name, id }) {
  const policy = policies.find((policy) => policy.name === name);
  const opener = link(limitsHref(name), "type the real id under Policies");
  // On the page of the limits, the focus goes to where the id is typed, and so keeps that in view.
  opener.addEventListener("click", () => document.getElementById("id")?.focus());
  return [
    policy && !policy.hash_ids ? link(limiterHref(name, id), idText(id)) : idText(id),
    element("small", {}, name),
    policy?.hash_ids && element("small", {}, "This is a hash. To open it, ", opener, "."),
    !policy &&
      element("small", {}, "This is none of the policies under Limits, so it has no page."),
  ];
}

/** @returns {Promise<Refusal[]>} */
async function getThrottled() {
  return (await get("_/throttled")).throttled;
}

function nobodyThrottled() {
  return [
    note("Nobody was refused in the last hour. To see it happen, ask for too much:"),
    commands(`curl '${addressOf("ratelimit/alice?cost=999")}'`),
  ];
}

export function throttledOfAll() {
  const list = later(async () => {
    const [policies, refusals] = await Promise.all([getPolicies(), getThrottled()]);
    if (refusals.length === 0) return nobodyThrottled();
    return [
      throttledTable(policies, refusals, THROTTLED_IN_SUMMARY, "#/limits"),
      keptNote(refusals, policyOf, "policy"),
    ];
  });
  return card("Throttled", list, link("#/limits", "All limits"));
}

/**
 * @param {Policy[]} policies
 * @param {URLSearchParams} query
 */
function throttledCard(policies, query) {
  const [under, search] = [query.get("under"), query.get("search")];
  const list = later(async () => {
    const refusals = await getThrottled();
    if (refusals.length === 0) return nobodyThrottled();
    const names = new Set([...policies.map(({ name }) => name), ...refusals.map(policyOf)]);
    const controls = [
      select("Policy", "under", ["", ...names], under, "All"),
      input("Id has", "search", { value: search ?? "" }),
    ];
    const ofPolicy = refusals.filter(({ policy }) => !under || policy === under);
    const found = ofPolicy.filter(({ id }) => matches(search, id));
    return [
      queryForm(controls, "Filter"),
      found.length > 0
        ? throttledTable(policies, found, THROTTLED_MAX)
        : note("No throttled id fits the filter."),
      keptNote(ofPolicy, policyOf, "policy"),
    ];
  });
  return card("Throttled", list);
}

/**
 * @param {Policy[]} policies
 * @param {Refusal[]} refusals
 * @param {number} rowsMax
 * @param {string} [more] The address of a longer list.
 */
function throttledTable(policies, refusals, rowsMax, more) {
  const shown = takeFairly(refusals, policyOf, rowsMax);
  const rows = shown.map((row) => [limiterName(policies, row), moment(row.at)]);
  return [table(["Id", "Last refused"], rows), cutNote(shown.length, refusals.length, more)];
}

/**
 * @param {Policy[]} policies
 * @param {URLSearchParams} query
 */
function overridesCard(policies, query) {
  const policy = query.get("overridden");
  const names = ["", ...policies.map(({ name }) => name)];
  return card("Overrides", [
    queryForm([select("Policy", "overridden", names, policy, "All")], "Filter", { cursor: null }),
    later(() => overrides(policies, policy, query.get("cursor"))),
  ]);
}

/**
 * @param {Policy[]} policies
 * @param {string | null} policy All of them, if null.
 * @param {string | null} cursor
 */
async function overrides(policies, policy, cursor) {
  const page = await getPage("_/overrides", "overrides", { policy, cursor });
  const rows = page.items.map((row) => [
    limiterName(policies, row),
    row.limits ? row.limits.map(number).join(" · ") : badge("Damaged", "bad"),
    row.expires_at ? moment(row.expires_at) : "Never",
  ]);
  const nobody =
    cursor || page.cursor ? "This page has no override." : "No id has limits of its own.";
  return [
    rows.length > 0 ? table(["Id", "Limits", "Expires"], rows) : note(nobody),
    pager("cursor", !cursor, page.cursor),
  ];
}
