// Draws the view that the address names.

import { Failure, token } from "./api.js";
import { audiencesView } from "./audiences.js";
import { askForToken, tokenForm } from "./dialogs.js";
import { box, element, fill, find, link } from "./dom.js";
import { findLayout, layoutView } from "./layout.js";
import { limiterView } from "./limiter.js";
import { limitsView } from "./limits.js";
import { maskView } from "./mask.js";
import { overview } from "./overview.js";
import { badge, card, failure, note } from "./parts.js";
import { recordView } from "./record.js";
import { current, refresh } from "./routes.js";
import { runbookView } from "./runbook.js";

const main = find("main");
/** Counts the drawings, so that a slow one cannot replace a later one. */
let latest = 0;
/** @type {string | undefined} Which thing is shown, whatever its tabs and pages. */
let shown;

/**
 * @param {string[]} parts
 * @param {URLSearchParams} query
 * @returns {Promise<View>}
 */
async function viewOf([section, ...rest], query) {
  const id = query.get("id");
  if (section === undefined) return overview();
  if (section === "audiences") return audiencesView(query);
  if (section === "runbooks") return runbookView(rest.join("/"));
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
  const { title, trail = [], subtitle, body } = await viewOf(parts, query).catch(failedView);
  if (turn !== latest) return;

  const focused = document.activeElement?.id;
  const heading = element("h1", { tabindex: "-1" }, element("bdi", {}, title));
  const links = trail.map(([name, href]) => link(href, name));
  fill(
    main,
    box("page-head", box("trail", links), heading, subtitle && box("subtitle", subtitle)),
    body,
  );
  main.removeAttribute("aria-busy");
  document.title = `${title} · tallybit`;
  markSection(parts[0]);

  // A keyboard's user starts at the top of a new page, and keeps their place within the same one.
  const subject = JSON.stringify([parts, query.get("id")]);
  if (shown === subject) {
    (document.getElementById(focused ?? "") ?? heading).focus({ preventScroll: true });
  } else if (shown !== undefined) {
    fill(find("#notice"));
    heading.focus();
    scrollTo(0, 0);
  }
  shown = subject;
}

find("#refresh").addEventListener("click", refresh);
find("#token").addEventListener("click", askForToken);
find("#notice").addEventListener("click", () => fill(find("#notice")));
addEventListener("hashchange", draw);
draw();
