// A funnel, and retention as a heat map.

import { Failure, addressOf, call } from "./api.js";
import { seesAudiences } from "./caller.js";
import { bar, heatMap } from "./charts.js";
import { element } from "./dom.js";
import { number, percent } from "./format.js";
import { badge, card, commands, input, later, note, queryForm } from "./parts.js";

/** @typedef {(name: string) => string} ValueOf A parameter of the address, or "". */

/**
 * @param {URLSearchParams} query
 * @returns {View}
 */
export function audiencesView(query) {
  if (!seesAudiences()) throw new Failure(403, "This token does not reach the audiences.");
  /** @type {ValueOf} */
  const given = (name) => query.get(name) ?? "";
  const marking = [
    note("Name the events to follow. An event is whatever you mark an actor with:"),
    commands(`curl -X PUT ${addressOf("events/view/actors/alice")}`),
  ];
  const body = [
    card("Funnel", [funnelForm(given), given("steps") ? later(() => funnel(given)) : marking]),
    card("Retention", [retentionForm(given), given("cohort") && later(() => retention(given))]),
  ];
  return { title: "Audiences", subtitle: "Without dates, a query is about today.", body };
}

/** @param {ValueOf} given */
function funnelForm(given) {
  const controls = [
    input("Steps", "steps", {
      required: true,
      placeholder: "view, cart, buy",
      value: given("steps"),
    }),
    input("From", "from", { type: "date", value: given("from") }),
    input("To", "to", { type: "date", value: given("to") }),
    input("In order", "ordered", { type: "checkbox", checked: given("ordered") !== "" }),
  ];
  return queryForm(controls, "Count");
}

/** @param {ValueOf} given */
function retentionForm(given) {
  const controls = [
    input("Cohort event", "cohort", {
      required: true,
      placeholder: "signup",
      value: given("cohort"),
    }),
    input("Return event", "returned", {
      required: true,
      placeholder: "view",
      value: given("returned"),
    }),
    input("First cohort", "first", { type: "date", required: true, value: given("first") }),
    input("Last cohort", "last", { type: "date", value: given("last") }),
    input("Days", "days", {
      type: "number",
      min: "1",
      max: "90",
      required: true,
      value: given("days") || "7",
    }),
  ];
  return queryForm(controls, "Follow");
}

/** @param {string[]} unseen */
function typos(unseen) {
  return (
    unseen.length > 0 &&
    note(badge("Never marked", "warn"), ` ${unseen.join(", ")}. Is it spelled right?`)
  );
}

/** @param {ValueOf} given */
async function funnel(given) {
  const events = given("steps")
    .split(/[\s,]+/)
    .filter(Boolean);
  const range = { from: given("from") || undefined, to: given("to") || undefined };
  const question = {
    steps: events.map((event) => ({ event, ...range })),
    ordered: given("ordered") !== "",
  };
  /** @type {{steps: {count: number, of_previous: number | null, of_first: number | null}[], unseen: string[]}} */
  const { steps, unseen } = await call("POST", "audiences:funnel", question);

  const rows = steps.map(({ count, of_previous, of_first }, position) => {
    const kept =
      position > 0 &&
      of_previous !== null &&
      element("small", {}, `${percent(of_previous)} of the step before`);
    return element(
      "li",
      {},
      element("span", {}, events[position]),
      bar(of_first ?? 0),
      element("b", {}, number(count), kept),
    );
  });
  return [typos(unseen), element("ol", { class: "ranking funnel" }, rows)];
}

/** @param {ValueOf} given */
async function retention(given) {
  const { cohorts, unseen } = await call("POST", "audiences:retention", {
    cohort: given("cohort").trim(),
    returned: given("returned").trim(),
    from: given("first") || undefined,
    to: given("last") || undefined,
    days: given("days") || 7,
  });
  return [typos(unseen), heatMap(cohorts)];
}
