// One id under one policy: its windows and slots, a reset, and an override.

import { Failure, call, get, getPolicies, queryString, segment } from "./api.js";
import { columnChart, meter } from "./charts.js";
import { confirmChange } from "./dialogs.js";
import { box, button } from "./dom.js";
import { duration, moment, number, span } from "./format.js";
import { spansOf } from "./limits.js";
import { badge, card, form, idText, input, later, note, select } from "./parts.js";
import { go, here } from "./routes.js";

const NO_TIER = "(its plan)";
const WHOLE_NUMBER = { pattern: "[0-9]{1,16}", inputmode: "numeric", title: "A whole number" };

/** @typedef {(route: string) => string} PathOf The path of one of the id's routes, with its query. */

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
    planForm(policy, query),
    later(async () => usage(id, await get(pathOf("/window")))),
    box(
      "pair",
      card(
        "Override",
        later(() => override(policy, id, pathOf)),
      ),
      card("Reset", reset(policy, id, pathOf)),
    ),
  ];
  return { title: id, trail: [["Limits", "#/limits"]], subtitle: `Under the policy ${name}`, body };
}

/**
 * A caller may send these with each request, in the place of the id's plan.
 * @param {Policy} policy
 * @param {URLSearchParams} query
 */
function planForm(policy, query) {
  const tiers = Object.keys(policy.tiers);
  const date = {
    type: "number",
    min: "1",
    max: "31",
    value: query.get("month_starts") ?? "",
  };
  const controls = [
    tiers.length > 0 && select("Tier", "tier", [NO_TIER, ...tiers], query.get("tier")),
    policy.windows.some(({ period }) => period === "month") &&
      input("Billing date", "month_starts", date),
  ].filter(Boolean);
  const choosing = form(controls, "Show", (valueOf) => {
    go(here({ tier: valueOf("tier").replace(NO_TIER, ""), month_starts: valueOf("month_starts") }));
  });
  return controls.length > 0 && box("toolbar", choosing);
}

/**
 * @param {string} id
 * @param {LimiterState} state
 */
function usage(id, { id: countedAs, tier, windows, concurrent, exempt, blocked_ms }) {
  const quotas = windows.map((window) => {
    const remark = window.resets_at && badge(`resets ${moment(window.resets_at)}`);
    return meter(`Used ${span(window)}`, window.used, window.limit, { remark });
  });
  const slots = concurrent && meter("Open slots", concurrent.used, concurrent.limit);
  const summary = card("Quotas", [
    countedAs !== id && note("It counts as ", idText(countedAs), "."),
    tier && note(`It is on the tier ${tier}.`),
    exempt && note(badge("Exempt", "good"), " No limit applies to this id."),
    blocked_ms !== undefined &&
      note(badge("Blocked", "bad"), ` For another ${duration(Math.ceil(blocked_ms / 1000))}.`),
    box("meters", quotas, slots),
  ]);
  return [summary, windows.filter(({ buckets }) => buckets.length > 0).map(bucketCard)];
}

/** @param {WindowState} window */
function bucketCard({ seconds, buckets }) {
  const newest = buckets.length - 1;
  const points = buckets.map((value, position) => {
    const ago = ((newest - position) * seconds) / newest;
    return { label: position === newest ? "Now" : `${Number(ago.toFixed(2))} s earlier`, value };
  });
  return card(
    `Hits in the last ${duration(seconds).replace(/^1 /, "")}`,
    columnChart("Hits", points, [`${duration(seconds)} ago`, "now"]),
  );
}

/**
 * @param {Policy} policy
 * @param {string} id
 * @param {PathOf} pathOf
 */
async function override(policy, id, pathOf) {
  const path = pathOf("/override");
  /** @type {{limits: Int[] | null}} */
  const { limits } = await get(path);
  const spans = spansOf(policy);
  const controls = spans.map((text, position) =>
    input(`Limit ${text}`, `limit-${position}`, {
      ...WHOLE_NUMBER,
      required: true,
      value: String(limits?.[position] ?? ""),
    }),
  );
  const lasting = input("For seconds", "ttl_seconds", { ...WHOLE_NUMBER, placeholder: "for ever" });

  const setting = form([controls, lasting], "Override", (valueOf) => {
    const wanted = spans.map((_, position) => valueOf(`limit-${position}`));
    const seconds = valueOf("ttl_seconds");
    const described = wanted
      .map((limit, position) => `${number(limit)} ${spans[position]}`)
      .join(" and ");
    const until = seconds ? `for ${duration(Number(seconds))}` : "until that is removed";
    confirmChange("Override", ["Allow ", idText(id), ` ${described}, ${until}.`], async () => {
      const { warning } = await call("PUT", path, {
        limits: wanted,
        ttl_seconds: seconds || undefined,
      });
      return warning ? `The override is set, but ${warning}.` : "The override is set.";
    });
  });
  const remove = () =>
    confirmChange(
      "Remove",
      ["Put ", idText(id), ` back on the limits of ${policy.name}.`],
      async () => {
        await call("DELETE", path);
        return "The override is removed.";
      },
    );
  return [
    note(
      limits ? "This id has limits of its own." : "This id has the limits of its policy or tier.",
    ),
    setting,
    limits && button("Remove override", remove),
  ];
}

/**
 * @param {Policy} policy
 * @param {string} id
 * @param {PathOf} pathOf
 */
function reset(policy, id, pathOf) {
  const ask = () =>
    confirmChange(
      "Reset",
      ["Forget the hits, slots and any block of ", idText(id), ` under ${policy.name}.`],
      async () => {
        await call("DELETE", pathOf(""));
        return "The id is reset.";
      },
    );
  return [
    note(
      "This forgets the id's hits, its open slots and any block. Its finished periods, its plan and any override stay.",
    ),
    button("Reset", ask, { id: "reset" }),
  ];
}
