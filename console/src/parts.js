// The pieces that views share: cards, tables, forms, and what a failure looks like.

import { Failure } from "./api.js";
import { box, button, element, fill, link } from "./dom.js";
import { number } from "./format.js";
import { go, here, runbookHref } from "./routes.js";

/**
 * Says what went wrong, in the place of the data. An outage must never look like zeros.
 * @param {unknown} error
 * @param {() => void} retry
 */
export function failure(error, retry) {
  const isOutage = error instanceof Failure && (error.status === 0 || error.status >= 500);
  const heading = isOutage ? "Outage: this cannot be read now" : "This cannot be shown";
  const detail = error instanceof Error ? error.message : String(error);
  const isDamage = detail.startsWith("the stored value cannot be read");
  // If the service does not answer, it serves no runbook either.
  const hasRunbook = isOutage && error.status > 0;
  return element(
    "div",
    { class: "failure", role: "alert" },
    element("strong", {}, heading),
    element("p", {}, detail),
    button("Try again", retry),
    hasRunbook && link(runbookHref(isDamage ? "UnreadableRecords" : "Errors"), "Runbook"),
  );
}

/** @type {WeakMap<Element, Promise<void>>} */
const loading = new WeakMap();

/**
 * Fills itself when `load` ends, so that one failure hides nothing else on the page.
 * @param {() => Promise<Content>} load
 */
export function later(load) {
  const place = box("later");
  const start = () => void loading.set(place, fillPlace());
  const fillPlace = async () => {
    place.setAttribute("aria-busy", "true");
    fill(place, note("Loading…"));
    fill(place, await load().catch((error) => failure(error, start)));
    place.removeAttribute("aria-busy");
    fitTables(place);
  };
  start();
  return place;
}

/**
 * Waits for all that `later` is filling.
 * @param {Element} root
 */
export async function loaded(root) {
  for (let place; (place = root.querySelector(".later[aria-busy]"));) await loading.get(place);
}

/**
 * @param {string} title
 * @param {Content} body
 * @param {Content} [tools] They stand beside the title.
 */
export function card(title, body, tools) {
  const head = box("card-head", element("h2", {}, title), tools);
  return element("section", { class: "card", "aria-label": title, tabindex: "-1" }, head, body);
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

/**
 * An id that was pasted with a space is another id, under which nothing may be stored.
 * @param {string} id
 * @param {(id: string) => string} hrefOf
 */
export function straySpace(id, hrefOf) {
  const trimmed = id.trim();
  if (trimmed === id || trimmed === "") return null;
  const other = link(hrefOf(trimmed), idText(trimmed));
  return note(badge("Stray space", "warn"), " This id begins or ends with one. Open ", other, ".");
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
  const labels = headings.map((text) => text.replace(/^#/, ""));
  const head = labels.map((label, column) =>
    element("th", { scope: "col", class: classOf(column) }, label),
  );
  /** @type {(cell: Content, column: number) => Element} */
  const cellOf = (cell, column) =>
    element("td", { class: classOf(column), "data-label": labels[column] }, cell);
  const body = rows.map((cells) => element("tr", {}, cells.map(cellOf)));
  return box(
    "table",
    element("table", {}, element("thead", {}, element("tr", {}, head)), element("tbody", {}, body)),
  );
}

/**
 * A table that is too wide would cut its numbers off, so its cells are stacked instead.
 * @param {Element} root Its tables are fitted, and any that it is in.
 */
export function fitTables(root) {
  for (const frame of [root.closest(".table") ?? [], ...root.querySelectorAll(".table")].flat()) {
    frame.classList.remove("stacked");
    frame.classList.toggle("stacked", frame.scrollWidth > frame.clientWidth);
  }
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
  /** @type {(cursor: string | null, text: string) => Element} */
  const to = (cursor, text) =>
    element("a", { href: here({ [parameter]: cursor }), id: `${parameter} ${text}` }, text);
  const first = !isFirst && to(null, "First page");
  return (first || next) && box("pager", first, next && to(next, "Next page"));
}

/**
 * Says that a list is cut, if it is.
 * @param {number} shown
 * @param {number} all
 * @param {string} [href] Of a page that has more. Without it, the list has a filter.
 */
export function cutNote(shown, all, href) {
  const more = href ? link(href, "See more") : "Use the filter to find the others";
  return all > shown && note(`These are ${number(shown)} of ${number(all)}. `, more, ".");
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
 * @param {string} [none] What the option "" is called.
 */
export function select(label, name, options, chosen, none) {
  const items = options.map((value) =>
    element("option", { value, selected: value === chosen }, value || none),
  );
  return element("label", {}, label, element("select", { name, id: name }, items));
}

/**
 * What is typed into a form is a draft, which outlasts a new drawing of the page until it is used.
 * @param {Content} controls
 * @param {string} action The button's label.
 * @param {(valueOf: (name: string) => string) => void | Promise<boolean>} submit False keeps the draft.
 */
export function form(controls, action, submit) {
  const made = element("form", {}, controls, element("button", { class: "primary" }, action));
  for (const event of ["input", "change"]) {
    made.addEventListener(event, () => made.classList.add("draft"));
  }
  made.addEventListener("submit", async (event) => {
    event.preventDefault();
    const values = new FormData(made);
    const isUsed = await submit((name) => String(values.get(name) ?? ""));
    if (isUsed !== false) made.classList.remove("draft");
  });
  return made;
}

/**
 * A form whose values go into the address.
 * @param {(HTMLLabelElement | false | null)[]} controls
 * @param {string} action
 * @param {Record<string, null>} [outdated] The parameters that it takes out.
 */
export function queryForm(controls, action, outdated = {}) {
  const names = controls.flatMap((label) => (label && label.lastElementChild?.id) || []);
  return form(controls, action, (valueOf) =>
    go(here({ ...outdated, ...Object.fromEntries(names.map((name) => [name, valueOf(name)])) })),
  );
}
