// The policies, who is throttled, and who has limits of their own.

import { addressOf, get, getPage, getPolicies } from "./api.js";
import { box, element, link } from "./dom.js";
import { duration, moment, number, span } from "./format.js";
import {
  badge,
  card,
  commands,
  form,
  idText,
  input,
  later,
  note,
  pager,
  select,
  table,
} from "./parts.js";
import { go, limiterHref } from "./routes.js";

const THROTTLED_MAX = 100;

/**
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
export async function limitsView(query) {
  const policies = await getPolicies();
  const controls = [
    select(
      "Policy",
      "policy",
      policies.map(({ name }) => name),
    ),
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
    box(
      "pair",
      card(
        "Throttled",
        later(() => throttledIds(policies, THROTTLED_MAX)),
      ),
      card(
        "Overrides",
        later(() => overrides(policies, query.get("cursor"))),
      ),
    ),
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
    policy.shadow && badge("shadow", "warn"),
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
    Object.keys(policy.tiers).join(", "),
    box("badges", options),
  ];
}

/**
 * An id with its policy. A hash, or a descriptor of Envoy's, leads to no page.
 * @param {Policy[]} policies
 * @param {{policy: string, id: string}} row
 */
function limiterName(policies, { policy, id }) {
  const hasPage = policies.some(({ name, hash_ids }) => name === policy && !hash_ids);
  return [
    hasPage ? link(limiterHref(policy, id), idText(id)) : idText(id),
    element("small", {}, policy),
  ];
}

/**
 * @param {Policy[]} policies
 * @param {number} rowsMax
 */
export async function throttledIds(policies, rowsMax) {
  /** @type {{throttled: {policy: string, id: string, at: string}[]}} */
  const { throttled } = await get("_/throttled");
  if (throttled.length === 0) {
    return [
      note("Nobody was refused in the last hour. To see it happen, ask for too much:"),
      commands(`curl '${addressOf("ratelimit/alice?cost=999")}'`),
    ];
  }
  const rows = throttled
    .slice(0, rowsMax)
    .map((row) => [limiterName(policies, row), moment(row.at)]);
  return [
    table(["Id", "Last refused"], rows),
    throttled.length > rowsMax && note(`These are the latest ${rowsMax}.`),
  ];
}

/**
 * @param {Policy[]} policies
 * @param {string | null} cursor
 */
async function overrides(policies, cursor) {
  const page = await getPage("_/overrides", "overrides", { cursor });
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
