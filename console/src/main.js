// Draws the view that the address names.

import { Failure, token } from "./api.js";
import { audiencesView } from "./audiences.js";
import { askForToken, identifyCaller, may, signOut, tokenForm } from "./caller.js";
import { cappedView } from "./capped.js";
import { tell } from "./dialogs.js";
import { box, element, fill, find, link } from "./dom.js";
import { findLayout, layoutView } from "./layout.js";
import { limiterView } from "./limiter.js";
import { limitsView } from "./limits.js";
import { manualView, runbookView } from "./manual.js";
import { maskView } from "./mask.js";
import { overview } from "./overview.js";
import { badge, card, failure, fitTables, loaded, note } from "./parts.js";
import { keepPlace } from "./place.js";
import { recordView } from "./record.js";
import { current, refresh } from "./routes.js";

/** The old page stays this long at most while the parts of the new one load. */
const PATIENCE_MS = 1_000;

const main = find("main");
/** Counts the drawings, so that a slow one cannot replace a later one. */
let latest = 0;

/**
 * @param {string[]} parts
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
async function viewOf([section, ...rest], query) {
  const identifying = identifyCaller();
  if (section === "runbooks" || section === "manual") {
    // Whoever is paged can read these without a token.
    await identifying.catch(() => null);
    const name = rest.join("/");
    return section === "manual" ? manualView(name, query.get("at")) : runbookView(name);
  }
  await identifying;
  if (!may("read")) {
    return { title: "Another token is needed", body: card("Sign in", tokenForm()) };
  }

  const id = query.get("id");
  if (section === undefined) return overview();
  if (section === "capped") return cappedView(query);
  if (section === "audiences") return audiencesView(query);
  if (section === "limits")
    return rest[0] && id ? limiterView(rest[0], id, query) : limitsView(query);
  if (section !== "layouts") throw new Failure(404, "The console has no such page.");

  const layout = await findLayout(rest.slice(0, 2).join("/"));
  if (!id) return layoutView(layout, query);
  return layout.fields ? recordView(layout, layout.fields, id, query) : maskView(layout, id);
}

/**
 * @param {unknown} error
 * @returns {View}
 */
function failedView(error) {
  if (error instanceof Failure && error.status === 401) {
    const refusal =
      token.get() && note(badge("Refused", "bad"), " The last token is not known here.");
    return { title: "A token is needed", body: card("Sign in", [refusal, tokenForm()]) };
  }
  return { title: "Not available", body: failure(error, refresh) };
}

/** @param {string | undefined} section */
function markSection(section) {
  const own = section === "limits" || section === "audiences" ? section : "overview";
  for (const item of document.querySelectorAll("nav a")) {
    item.setAttribute("aria-current", item.getAttribute("data-section") === own ? "page" : "false");
  }
}

async function draw() {
  const turn = (latest += 1);
  const { parts, query } = current();
  main.setAttribute("aria-busy", "true");
  const view = await viewOf(parts, query).catch(failedView);
  const { title, trail = [], subtitle, body, address, start } = view;
  const heading = element("h1", { tabindex: "-1" }, element("bdi", {}, title));
  const links = trail.map(([name, href]) => link(href, name));
  const head = box(
    "page-head",
    box("trail", links),
    heading,
    subtitle && box("subtitle", subtitle),
  );
  const page = box("page", head, body);
  await Promise.race([loaded(page), new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]);
  if (turn !== latest) return;

  if (address) history.replaceState(history.state, "", address);
  const restorePlace = keepPlace(JSON.stringify([parts, query.get("id"), query.get("at")]), () => {
    fill(main, page);
    fitTables(main);
  });
  if (scrollY === 0) start?.scrollIntoView();
  main.removeAttribute("aria-busy");
  document.title = `${title} · tallybit`;
  markSection(parts[0]);
  if (!page.querySelector("[aria-busy]")) return;
  await loaded(page);
  if (turn === latest) restorePlace();
}

find("#refresh").addEventListener("click", refresh);
find("#token").addEventListener("click", askForToken);
find("#sign-out").addEventListener("click", signOut);
main.addEventListener("toggle", ({ target }) => fitTables(/** @type {Element} */ (target)), true);
addEventListener("resize", () => fitTables(main));
find("#notice").addEventListener("click", () => tell(null));
addEventListener("hashchange", draw);
draw();
