// Builds elements. Text only ever becomes text nodes.

/** @typedef {Record<string, string | boolean | undefined>} Attributes */

/**
 * @param {Content} content
 * @returns {(Node | string)[]}
 */
function flatten(content) {
  if (Array.isArray(content)) return content.flatMap(flatten);
  return content ? [content] : [];
}

/**
 * @param {Element} parent
 * @param {...Content} content
 */
export function fill(parent, ...content) {
  parent.replaceChildren(...flatten(content));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes One that is `true` is present and empty.
 * @param {...Content} content
 */
export function element(tag, attributes = {}, ...content) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value === true) made.setAttribute(name, "");
    if (typeof value === "string") made.setAttribute(name, value);
  }
  fill(made, content);
  return made;
}

/**
 * @param {string} classes
 * @param {...Content} content
 */
export function box(classes, ...content) {
  return element("div", { class: classes }, content);
}

/**
 * Sets a custom property for style.css. The security policy forbids `style` attributes.
 * @template {HTMLElement} Target
 * @param {Target} target
 * @param {string} name
 * @param {number} value
 */
export function withProperty(target, name, value) {
  target.style.setProperty(`--${name}`, String(value));
  return target;
}

/**
 * @param {string} href
 * @param {...Content} content
 */
export function link(href, ...content) {
  return element("a", { href }, content);
}

/**
 * @param {string} label
 * @param {() => void} action
 * @param {Attributes} attributes
 */
export function button(label, action, attributes = {}) {
  const made = element("button", { type: "button", ...attributes }, label);
  made.addEventListener("click", action);
  return made;
}

/** @param {string} selector An element of index.html. */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}
