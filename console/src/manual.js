// A page of the manual, or one alert's section of the runbooks. The service sends them as HTML.

import { Failure, addressOf, queryString } from "./api.js";
import { element } from "./dom.js";
import { table } from "./parts.js";

const HEADINGS = "h1, h2, h3, h4";
/** Stands for the project's folder while links are resolved. */
const PROJECT = "http://project.invalid";

/**
 * @param {string} page Its path in `docs/`, without `.md`.
 * @param {string | null} anchor
 * @returns {Promise<View>}
 */
export async function manualView(page, anchor) {
  const [title, ...blocks] = await getBlocks(page);
  return {
    title: title?.textContent ?? page,
    trail: [["Overview", "#/"]],
    subtitle: "Manual",
    body: element("article", { class: "card prose" }, blocks),
    start: blocks.find((block) => block.matches(HEADINGS) && anchorOf(block) === anchor),
  };
}

/**
 * @param {string} alert Its name, in any case.
 * @returns {Promise<View>}
 */
export async function runbookView(alert) {
  const blocks = await getBlocks("runbooks");
  const headings = blocks.filter((block) => block.matches(HEADINGS));
  const heading = headings.find((heading) => anchorOf(heading) === alert.toLowerCase());
  if (!heading) throw new Failure(404, `There is no runbook for ${alert}.`);
  const next = headings[headings.indexOf(heading) + 1];
  const section = blocks.slice(blocks.indexOf(heading) + 1, next && blocks.indexOf(next));
  return {
    title: heading.textContent,
    trail: [
      ["Overview", "#/"],
      ["Runbooks", "#/manual/runbooks"],
    ],
    subtitle: "Runbook",
    body: element("article", { class: "card prose" }, section),
  };
}

/** @param {Element} heading */
function anchorOf(heading) {
  return heading.textContent
    .toLowerCase()
    .replace(/[^\w -]/g, "")
    .replaceAll(" ", "-");
}

/**
 * A page's headings, paragraphs and so on, made to fit the console.
 * @param {string} page
 */
async function getBlocks(page) {
  const { body } = await getDocument(`_/console/manual/${page}.md`);
  /** @param {string | null} path */
  const resolve = (path) => new URL(path ?? "", `${PROJECT}/docs/${page}.md`);
  for (const link of body.querySelectorAll("a")) redirect(link, resolve(link.getAttribute("href")));
  for (const image of body.querySelectorAll("img")) {
    const { pathname } = resolve(image.getAttribute("src"));
    image.src = addressOf(pathname.replace("/docs/", "_/console/manual/"));
  }
  for (const code of body.querySelectorAll("pre")) code.tabIndex = 0;
  for (const plain of body.querySelectorAll("table")) {
    const [head = [], ...rows] = [...plain.rows].map((row) => [...row.cells]);
    const headings = head.map((cell) => cell.textContent);
    const contents = rows.map((cells) => cells.map((cell) => [...cell.childNodes]));
    plain.replaceWith(table(headings, contents));
  }
  return [...body.children];
}

/**
 * The security policy lets no script turn text into markup. This request has the browser do that.
 * @param {string} path
 * @returns {Promise<Document>}
 */
function getDocument(path) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("GET", addressOf(path));
    request.responseType = "document";
    request.addEventListener("loadend", () => {
      if (request.status === 200) resolve(request.response);
      else reject(new Failure(request.status, "This page of the manual cannot be had."));
    });
    request.send();
  });
}

/**
 * Leads a link to the console's view of its page. Any other file of the project is only named.
 * @param {HTMLAnchorElement} link
 * @param {URL} target
 */
function redirect(link, { origin, pathname, hash }) {
  if (origin !== PROJECT) return;
  const page = /^\/docs\/(.+)\.md$/.exec(pathname)?.[1];
  if (!page) {
    link.replaceWith(element("span", { title: pathname.slice(1) }, [...link.childNodes]));
  } else if (page === "runbooks" && hash.startsWith("#tallybit")) {
    link.href = `#/runbooks/${hash.slice(1)}`;
  } else {
    link.href = `#/manual/${page}${queryString({ at: hash.slice(1) })}`;
  }
}
