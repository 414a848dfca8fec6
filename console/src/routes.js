// The console's own addresses. They are in the fragment, so an id in one reaches no server's log.

import { queryString } from "./api.js";

export function current() {
  const { pathname, searchParams } = new URL(location.hash.slice(1) || "/", "http://console");
  return { parts: pathname.split("/").filter(Boolean), query: searchParams };
}

/**
 * The present view with some parameters changed. An empty one is left out.
 * @param {Record<string, string | null>} changes
 */
export function here(changes) {
  const { parts, query } = current();
  return `#/${parts.join("/")}${queryString({ ...Object.fromEntries(query), ...changes })}`;
}

/** @param {string} href */
export function go(href) {
  if (location.hash === href) refresh();
  else location.hash = href;
}

/** Draws the present view again. */
export function refresh() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** @param {string} layout */
export function layoutHref(layout) {
  return `#/layouts/${layout}`;
}

/**
 * @param {string} layout
 * @param {string} id
 * @param {string} [field] The one to chart.
 */
export function recordHref(layout, id, field) {
  return `${layoutHref(layout)}/record${queryString({ id, field })}`;
}

/**
 * @param {string} policy
 * @param {string} id
 */
export function limiterHref(policy, id) {
  return `#/limits/${policy}${queryString({ id })}`;
}

/** @param {string} policy The one that is chosen where an id is typed. */
export function limitsHref(policy) {
  return `#/limits${queryString({ policy })}`;
}

/** @param {string} alert Its name, without the `Tallybit` in front. */
export function runbookHref(alert) {
  return `#/runbooks/tallybit${alert.toLowerCase()}`;
}
