// One alert's section of docs/runbooks.md. That page uses little of Markdown, and only that is drawn.

import { Failure, callForText } from "./api.js";
import { element } from "./dom.js";
import { commands } from "./parts.js";

/**
 * @param {string} alert Its name, in any case.
 * @returns {Promise<View>}
 */
export async function runbookView(alert) {
  const page = await callForText("GET", "_/console/runbooks.md");
  for (const section of page.split(/^###? /m)) {
    const [title = "", ...lines] = section.split("\n");
    if (title.toLowerCase() === alert.toLowerCase()) {
      const body = element("article", { class: "card prose" }, blocks(lines.join("\n")));
      return { title, trail: [["Overview", "#/"]], subtitle: "Runbook", body };
    }
  }
  throw new Failure(404, `There is no runbook for ${alert}.`);
}

/** @param {string} markdown */
function blocks(markdown) {
  return markdown.split(/^ *```.*\n/m).map((part, position) => {
    if (position % 2 === 1) return commands(part.replace(/^ {3}/gm, "").trimEnd());
    const paragraphs = part.split(/\n\n|\n(?= *(?:\d+\.|-) )/).filter((text) => text.trim());
    return paragraphs.map((text) =>
      text.trim().startsWith("|") ? commands(text) : element("p", {}, inline(text)),
    );
  });
}

/**
 * Links lead to other pages of the manual, which are not here, so only their text is kept.
 * @param {string} text
 */
function inline(text) {
  const plain = text.replace(/\[([^\]]+)\]\([^)]+\)/g, "$1").replaceAll("**", "");
  return plain
    .split("`")
    .map((part, position) => (position % 2 === 1 ? element("code", {}, part) : part));
}
