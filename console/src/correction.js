// The form that corrects one value of a record, on any of its days.

import { get, queryString, recordPath } from "./api.js";
import { lacking, may } from "./caller.js";
import { confirmChange } from "./dialogs.js";
import { element } from "./dom.js";
import { labels, number, startOf } from "./format.js";
import { badge, form, idText, input, later, note, select } from "./parts.js";

const SET = "Set it to";
const ADD = "Add";

/**
 * @param {Layout} layout
 * @param {Field} field
 * @param {string} id
 * @param {string} label Which of the field's values.
 */
export function correction(layout, field, id, label) {
  if (!may("write")) return lacking("A correction", "write");
  const daily = field.overflow !== "wrap" && layout.daily;
  const controls = [
    select("Change", "change", [ADD, SET]),
    input("Amount", "amount", {
      required: true,
      pattern: "-?[0-9]{1,19}",
      title: "A whole number, such as 12 or -3",
    }),
    daily && input("Day, if not today", "day", { type: "date", max: "9999-12-31" }),
  ];
  const path = `${recordPath(layout, id)}/${encodeURIComponent(label)}`;
  const correcting = form(controls, "Correct", (valueOf) => {
    // It stays text all the way, so that a 64-bit value is exact.
    const amount = valueOf("amount");
    if (valueOf("change") === SET) {
      const part = layout.total ? "the total of" : "today's";
      const subject = layout.daily ? `${part} ${label}` : label;
      const question = [`Set ${subject} of `, idText(id), ` to ${number(amount)}.`];
      return confirmChange("Correct", element("p", {}, question), async (send) =>
        describe(label, await send("PUT", path, { value: amount })),
      );
    }
    const day = valueOf("day");
    const when = daily ? `, ${day ? `on ${day}` : "today"} in ${daily.zone}` : "";
    const question = [
      element("p", {}, `Add ${number(amount)} to ${label} of `, idText(id), `${when}.`),
      daily && later(() => effectOnDay(layout, field, id, label, day, BigInt(amount))),
    ];
    const at = daily && day ? startOf(day, daily.zone) : undefined;
    return confirmChange("Correct", question, async (send) =>
      describe(label, await send("POST", `${path}:incr`, { by: amount, at })),
    );
  });
  const hint =
    "Adding changes the total and one day, and may be negative. Setting leaves the days as they are.";
  return [
    correcting,
    daily && layout.total && note(hint),
    field.once !== undefined &&
      note("Only an actor can raise this field, so add a negative amount, or set it."),
  ];
}

/**
 * An excess that is taken from the wrong day stays where it was, and leaves that day below zero.
 * @param {Layout} layout
 * @param {Field} field
 * @param {string} id
 * @param {string} label
 * @param {string} day Empty for today.
 * @param {bigint} amount
 */
async function effectOnDay(layout, field, id, label, day, amount) {
  /** @type {{days: {values: Values | null}[]}} */
  const { days } = await get(
    `${recordPath(layout, id)}:history${queryString({ from: day, to: day })}`,
  );
  const stored = [days.at(-1)?.values?.[field.name]].flat()[labels(field).indexOf(label)];
  if (stored === undefined)
    return note(badge("Not kept", "warn"), " Nothing is known of that day.");
  const isTooMuch = amount < 0n && BigInt(stored) + amount < 0n && BigInt(field.min) >= 0n;
  return note(
    `That day has ${number(stored)} now. `,
    isTooMuch && [badge("Below zero", "warn"), " This takes more than that. Was it another day?"],
  );
}

/**
 * @param {string} label
 * @param {{previous: Int, value: Int, outcome: string}} reply
 */
function describe(label, { previous, value, outcome }) {
  const loss = outcome === "applied" ? "" : ` The change ${outcome} at a bound.`;
  return `${label} went from ${number(previous)} to ${number(value)}.${loss}`;
}
