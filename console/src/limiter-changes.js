// What an operator can do to one id under one policy: give it an override, and reset it.

import { Failure, get, now } from "./api.js";
import { lacking, may } from "./caller.js";
import { confirmChange } from "./dialogs.js";
import { button, element } from "./dom.js";
import { duration, moment, number, parseDuration, span, wait } from "./format.js";
import { spansOf } from "./limits.js";
import { badge, form, idText, input, later, note } from "./parts.js";

const WHOLE_NUMBER = { pattern: "[0-9]{1,16}", inputmode: "numeric", title: "A whole number" };
const FOR_EVER = /^\s*for ?ever\s*$/i;

/**
 * @param {Policy} policy
 * @param {string} id
 * @param {PathOf} pathOf
 */
export async function override(policy, id, pathOf) {
  const path = pathOf("/override");
  /** @type {{limits: Int[] | null, expires_at?: string}} */
  const { limits, expires_at } = await get(path);
  const end = expires_at ? Date.parse(expires_at) : null;
  const until = end ? `until ${moment(end, policy.zone)}` : "until it is removed";
  const state = note(
    limits
      ? `This id is allowed ${describe(policy, limits)}, ${until}.`
      : "This id has the limits of its policy or tier.",
    end !== null && ` That is in ${wait(end - now())}.`,
  );
  if (!may("admin")) return [state, lacking("An override", "admin")];

  const controls = spansOf(policy).map((text, position) =>
    input(`Limit ${text}`, `limit-${position}`, {
      ...WHOLE_NUMBER,
      required: true,
      value: String(limits?.[position] ?? ""),
    }),
  );
  const setting = form([controls, lastingInput(end !== null)], "Override", (valueOf) => {
    const wanted = controls.map((_, position) => valueOf(`limit-${position}`));
    const seconds = parseDuration(valueOf("lasting"));
    const keptEnd = valueOf("lasting").trim() === "" ? end : null;
    const lasting = seconds ? `for ${duration(seconds)}` : keptEnd ? until : "until it is removed";
    const question = ["Allow ", idText(id), ` ${describe(policy, wanted)}, ${lasting}.`];
    /** @param {import("./dialogs.js").Send} send */
    const set = async (send) => {
      const ttl_seconds = keptEnd ? secondsUntil(keptEnd) : (seconds ?? undefined);
      const { warning } = await send("PUT", path, { limits: wanted, ttl_seconds });
      return warning ? `The override is set, but ${warning}.` : "The override is set.";
    };
    const repeatNote = seconds ? "Sending it again starts its time anew." : undefined;
    return confirmChange("Override", element("p", {}, question), set, repeatNote);
  });
  const question = element("p", {}, "Put ", idText(id), ` back on the limits of ${policy.name}.`);
  const remove = () =>
    confirmChange("Remove", question, async (send) => {
      await send("DELETE", path);
      return "The override is removed.";
    });
  return [state, setting, limits && button("Remove override", remove)];
}

/** @param {number} end Of an override, which may have passed while the page was open. */
function secondsUntil(end) {
  const seconds = Math.round((end - now()) / 1000);
  if (seconds < 1) throw new Failure(409, "The override has ended. Say how long a new one lasts.");
  return seconds;
}

/**
 * @param {Policy} policy
 * @param {Int[]} limits
 */
function describe(policy, limits) {
  const spans = spansOf(policy);
  return limits.map((limit, position) => `${number(limit)} ${spans[position]}`).join(" and ");
}

/** @param {boolean} hasEnd Left empty, the input keeps the end that the override has. */
function lastingInput(hasEnd) {
  const label = input("For, such as 1 hour", "lasting", {
    placeholder: hasEnd ? "the same end" : "for ever",
  });
  label.addEventListener("input", ({ target }) => {
    const control = /** @type {HTMLInputElement} */ (target);
    const { value } = control;
    const isValid = value.trim() === "" || FOR_EVER.test(value) || parseDuration(value) !== null;
    control.setCustomValidity(isValid ? "" : 'Write it as "90 minutes", "2 days" or "for ever".');
  });
  return label;
}

/**
 * @param {Policy} policy
 * @param {string} id
 * @param {PathOf} pathOf
 */
export async function reset(policy, id, pathOf) {
  const hasPeriod = policy.windows.some(({ period }) => period);
  if (!may("admin") && (hasPeriod || !may("limit"))) {
    return lacking("A reset", hasPeriod ? "admin" : "limit");
  }
  const lookUp = async () => forgotten(await get(pathOf("/window")));
  // A reset also removes a window that cannot be read.
  if ((await lookUp().catch(() => null))?.length === 0) {
    return note(
      badge("Nothing to reset", "warn"),
      " This id has no hit, slot or block. Check the id.",
    );
  }
  const listing = async () =>
    element(
      "ul",
      {},
      (await lookUp()).map((text) => element("li", {}, text)),
    );
  const ask = () => {
    const question = element("p", {}, "Forget this of ", idText(id), ` under ${policy.name}:`);
    /** @param {import("./dialogs.js").Send} send */
    const forget = async (send) => {
      await send("DELETE", pathOf(""));
      return "The id is reset.";
    };
    const repeatNote = "Sending it again also forgets what the id has used since.";
    confirmChange("Reset", [question, later(listing)], forget, repeatNote);
  };
  return [
    note(
      "This forgets the id's hits, its open slots and any block. ",
      hasPeriod && element("b", {}, "The usage of the present period goes too. "),
      "Its finished periods, its plan and any override stay.",
    ),
    button("Reset", ask),
  ];
}

/**
 * What a reset would take.
 * @param {LimiterState} state
 */
function forgotten({ windows, concurrent, blocked_ms }) {
  const hits = windows
    .filter(({ used }) => used !== 0)
    .map(({ used, period, seconds }) =>
      period
        ? `This ${period}'s usage of ${number(used)}, which no invoice will then show`
        : `${number(used)} used ${span({ seconds })}`,
    );
  const slots = concurrent?.used ? [`Open slots: ${number(concurrent.used)}`] : [];
  return [...hits, ...slots, ...(blocked_ms === undefined ? [] : ["Its block"])];
}
