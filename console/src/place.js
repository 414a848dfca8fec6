// Keeps the operator's place when a page is drawn again: the scroll, the focus, and what was typed.

import { randomName } from "./api.js";
import { tell } from "./dialogs.js";
import { find } from "./dom.js";

/**
 * @typedef {object} Place
 * @property {number} scroll
 * @property {string[] | null} focus Null if it is outside the page's main part.
 * @property {[name: string, value: string, isChecked: boolean][]} drafts
 * @property {string[]} opened The `details` that are open.
 */

const main = find("main");
/** @type {{entry: string, subject: string} | undefined} What is drawn, and its entry in the history. */
let shown;
let hasActed = false;

/**
 * Tells an element from the others, also in the next drawing.
 * @param {Element} element
 */
function nameOf(element) {
  const card = element.closest("section")?.getAttribute("aria-label") ?? "";
  return [card, element.id || (element.getAttribute("href") ?? "") + element.textContent];
}

/**
 * @param {string} selector
 * @param {string} name
 */
function named(selector, name) {
  return [...main.querySelectorAll(selector)].find((other) => String(nameOf(other)) === name);
}

/** @returns {Place} */
function capture() {
  const focused = document.activeElement;
  const typed = /** @type {NodeListOf<HTMLInputElement>} */ (
    main.querySelectorAll(".draft :is(input, select):not([type=password])")
  );
  return {
    scroll: scrollY,
    focus: focused && main.contains(focused) ? nameOf(focused) : null,
    drafts: [...typed].map((control) => [String(nameOf(control)), control.value, control.checked]),
    opened: [...main.querySelectorAll("[open] > summary")].map((it) => String(nameOf(it))),
  };
}

/** @param {Place} place */
function restoreDrafts({ drafts }) {
  const restored = drafts.flatMap(([name, value, checked]) => {
    const control = named("form:not(.draft) :is(input, select)", name);
    return control ? [Object.assign(control, { value, checked })] : [];
  });
  for (const control of restored) control.dispatchEvent(new Event("input", { bubbles: true }));
}

/** @param {Place} place */
function restoreView({ scroll, focus, opened }) {
  for (const name of opened) named("summary", name)?.parentElement?.setAttribute("open", "");
  if (focus) {
    const cards = [...main.querySelectorAll("section")];
    const target =
      named("a, button, input, select, summary, pre", String(focus)) ??
      cards.find((card) => card.ariaLabel === focus[0]) ??
      find("h1");
    /** @type {HTMLElement} */ (target).focus({ preventScroll: true });
  }
  scrollTo(0, scroll);
}

function remember() {
  if (shown) sessionStorage.setItem(`place-${shown.entry}`, JSON.stringify(capture()));
}

/**
 * Replaces the page. One that was visited before, or has the same subject, keeps its place.
 * @param {string} subject Which thing is shown, whatever its tabs and pages.
 * @param {() => void} replace
 * @returns {() => void} To be called once the parts that came late are there too.
 */
export function keepPlace(subject, replace) {
  remember();
  if (!history.state) history.replaceState(randomName(), "");
  const before = shown;
  shown = { entry: history.state, subject };
  const stored =
    sessionStorage.getItem(`place-${shown.entry}`) ??
    (before?.subject === subject ? sessionStorage.getItem(`place-${before.entry}`) : null);
  replace();
  if (before && before.subject !== subject) tell(null);

  /** @type {Place} A keyboard's user starts at the top of a new page. */
  const place = stored
    ? JSON.parse(stored)
    : { scroll: 0, focus: before ? [] : null, drafts: [], opened: [] };
  const restore = () => {
    restoreDrafts(place);
    if (!hasActed) restoreView(place);
  };
  hasActed = false;
  restore();
  return restore;
}

history.scrollRestoration = "manual";
addEventListener("pagehide", remember);
for (const event of ["keydown", "pointerdown", "wheel"]) {
  addEventListener(event, () => (hasActed = true), { passive: true });
}
