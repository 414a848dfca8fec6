// The pieces that views share: cards, tables, forms, and what a failure looks like.

import { Failure } from "./api.js";
import { box, button, element, fill, link } from "./dom.js";
import { here } from "./routes.js";

/**
 * Says what went wrong, in the place of the data. An outage must never look like zeros.
 * @param {unknown} error
 * @param {() => void} retry
 */
export function failure(error, retry) {
  const isOutage = error instanceof Failure && (error.status === 0 || error.status >= 500);
  const heading = isOutage ? "Outage: this cannot be read now" : "This cannot be shown";
  const detail = error instanceof Error ? error.message : String(error);
  return element(
    "div",
    { class: "failure", role: "alert" },
    element("strong", {}, heading),
    element("p", {}, detail),
    button("Try again", retry),
  );
}

/**
 * Fills itself when `load` ends, so that one failure hides nothing else on the page.
 * @param {() => Promise<Content>} load
 */
export function later(load) {
  const place = box("later");
  const start = async () => {
    place.setAttribute("aria-busy", "true");
    fill(place, note("Loading…"));
    fill(place, await load().catch((error) => failure(error, start)));
    place.removeAttribute("aria-busy");
  };
  start();
  return place;
}

/**
 * @param {string} title
 * @param {Content} body
 * @param {Content} [tools] They stand beside the title.
 */
export function card(title, body, tools) {
  const head = box("card-head", element("h2", {}, title), tools);
  return element("section", { class: "card", "aria-label": title }, head, body);
}

/** @param {...Content} content */
export function note(...content) {
  return element("p", { class: "note" }, content);
}

/**
 * @param {string} text
 * @param {"" | "good" | "warn" | "bad"} tone
 */
export function badge(text, tone = "") {
  return element("span", { class: `badge ${tone}` }, text);
}

/**
 * Users' text, kept apart from the words around it whatever its direction and spaces.
 * @param {string} id
 */
export function idText(id) {
  return element("bdi", { class: "id" }, id);
}

/** @param {...string} lines */
export function commands(...lines) {
  return element("pre", { tabindex: "0" }, lines.join("\n"));
}

/**
 * @param {string[]} headings One that starts with `#` heads a column of numbers.
 * @param {Content[][]} rows
 */
export function table(headings, rows) {
  /** @param {number} column */
  const classOf = (column) => (headings[column]?.startsWith("#") ? "number" : undefined);
  const head = headings.map((text, column) =>
    element("th", { scope: "col", class: classOf(column) }, text.replace(/^#/, "")),
  );
  const body = rows.map((cells) =>
    element(
      "tr",
      {},
      ...cells.map((cell, column) => element("td", { class: classOf(column) }, cell)),
    ),
  );
  const whole = element(
    "table",
    {},
    element("thead", {}, element("tr", {}, head)),
    element("tbody", {}, body),
  );
  return element("div", { class: "scroll", tabindex: "0" }, whole);
}

/**
 * Links of which one is chosen.
 * @param {[name: string, href: string, isChosen: boolean][]} options
 */
export function tabs(options) {
  const links = options.map(([name, href, isChosen]) =>
    element("a", { href, id: `tab-${name}`, "aria-current": isChosen && "true" }, name),
  );
  return box("tabs", links);
}

/**
 * The links below one page of a listing.
 * @param {string} parameter The one that holds its cursor.
 * @param {boolean} isFirst
 * @param {string | null} next
 */
export function pager(parameter, isFirst, next) {
  const first = !isFirst && link(here({ [parameter]: null }), "First page");
  return (
    (first || next) && box("pager", first, next && link(here({ [parameter]: next }), "Next page"))
  );
}

/**
 * @param {string} label
 * @param {string} name
 * @param {import("./dom.js").Attributes} attributes
 */
export function input(label, name, attributes = {}) {
  const control = element("input", {
    name,
    id: name,
    autocomplete: "off",
    spellcheck: "false",
    ...attributes,
  });
  return element(
    "label",
    { class: attributes.type === "checkbox" ? "check" : undefined },
    label,
    control,
  );
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string[]} options
 * @param {string | null} [chosen]
 */
export function select(label, name, options, chosen) {
  const items = options.map((option) => element("option", { selected: option === chosen }, option));
  return element("label", {}, label, element("select", { name, id: name }, items));
}

/**
 * @param {Content} controls
 * @param {string} action The button's label.
 * @param {(valueOf: (name: string) => string) => void} submit
 */
export function form(controls, action, submit) {
  const made = element(
    "form",
    {},
    controls,
    element("button", { class: "primary", id: action }, action),
  );
  made.addEventListener("submit", (event) => {
    event.preventDefault();
    const values = new FormData(made);
    submit((name) => String(values.get(name) ?? ""));
  });
  return made;
}
