// Calls the service's public routes.

/** The console is at `/_/console/`. The address is relative, so that a path prefix works. */
const ROOT = new URL("../../", document.baseURI);
const TOKEN_KEY = "tallybit-token";
const TIMEOUT_MS = 30_000;

/** A string, or a number with any fraction and exponent. */
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*/g;
const LONG_INTEGER = /^-?\d{16,}$/;

/** A call that failed. Its status is 0 if no reply came. */
export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   * @param {boolean} isRefusal Whether it is certain that nothing was written.
   */
  constructor(status, detail, isRefusal = true) {
    super(detail);
    this.status = status;
    this.isRefusal = isRefusal;
  }
}

/** The token lasts as long as the tab, and goes in no address. */
export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY) ?? "",
  /** @param {string} secret */
  set: (secret) => sessionStorage.setItem(TOKEN_KEY, secret),
};

let clockOffsetMs = 0;

/** In Unix milliseconds, by the service's clock. The browser's own may be wrong. */
export function now() {
  return Date.now() + clockOffsetMs;
}

export function randomName() {
  return crypto.getRandomValues(new Uint32Array(4)).join("-");
}

/**
 * JavaScript rounds numbers above 2^53, so long integers are turned into text first.
 * @param {string} text
 */
function parseExactly(text) {
  return JSON.parse(
    text.replace(JSON_TOKEN, (part) => (LONG_INTEGER.test(part) ? `"${part}"` : part)),
  );
}

/**
 * An id as one part of a path.
 * @param {string} id
 */
export function segment(id) {
  // A browser resolves these however they are encoded, which would name another route.
  if (id === "." || id === "..") {
    throw new Failure(400, `A browser cannot ask for the id "${id}". Use curl --path-as-is.`);
  }
  return encodeURIComponent(id);
}

/**
 * @param {Layout} layout
 * @param {string} id
 */
export function recordPath(layout, id) {
  const [collection, name] = layout.layout.split("/");
  return `${collection}/${segment(id)}/${name}`;
}

/**
 * A query string with its `?`, without the parameters that are empty.
 * @param {Record<string, string | null | undefined>} parameters
 */
export function queryString(parameters) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value) query.set(name, value);
  }
  return query.size > 0 ? `?${query}` : "";
}

/** @param {string} path */
export function addressOf(path) {
  // Without the dot, a path such as `audiences:count` would be read as a scheme.
  return new URL(`./${path}`, ROOT).href;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<string>}
 */
export async function callForText(method, path, body, headers = {}) {
  let reply;
  let text;
  try {
    reply = await fetch(addressOf(path), {
      method,
      headers: token.get() ? { ...headers, "X-Tallybit-Token": token.get() } : headers,
      body: body === undefined ? null : JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    text = await reply.text();
  } catch {
    throw new Failure(0, "tallybit does not answer.", false);
  }
  clockOffsetMs = Date.parse(reply.headers.get("date") ?? "") - Date.now() || 0;
  if (!reply.ok) {
    const isProblem = reply.headers.get("content-type") === "application/problem+json";
    const detail = isProblem ? JSON.parse(text).detail : `The reply was a ${reply.status}.`;
    // A proxy's own 503 can come after the write.
    const isRefusal = reply.status < 500 || (reply.status === 503 && isProblem);
    throw new Failure(reply.status, detail, isRefusal);
  }
  return text;
}

/**
 * @param {string} method
 * @param {string} path
 * @param {unknown} [body]
 * @param {Record<string, string>} [headers]
 * @returns {Promise<any>}
 */
export async function call(method, path, body, headers) {
  const text = await callForText(method, path, body, headers);
  return text ? parseExactly(text) : null;
}

/** @param {string} path */
export function get(path) {
  return call("GET", path);
}

/**
 * One page of a listing that has something on it, unless the listing is long and sparse.
 * @param {string} path
 * @param {string} member The list in each reply.
 * @param {Record<string, string | null>} parameters
 * @returns {Promise<{items: any[], cursor: string | null}>}
 */
export async function getPage(path, member, parameters) {
  const TRIES_MAX = 10;
  let page = { items: [], cursor: parameters.cursor ?? null };
  for (let tries = 0; tries < TRIES_MAX; tries += 1) {
    const reply = await get(path + queryString({ ...parameters, cursor: page.cursor }));
    page = { items: reply[member], cursor: reply.cursor };
    if (page.items.length > 0 || !page.cursor) break;
  }
  return page;
}

/** @returns {Promise<Layout[]>} */
export async function getLayouts() {
  return (await get("layouts")).layouts;
}

/** @returns {Promise<Policy[]>} */
export async function getPolicies() {
  return (await get("_/policies")).policies;
}
