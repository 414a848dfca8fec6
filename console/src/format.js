// Numbers, times and days as text. No value passes through a double.

const DAY_MS = 86_400_000;

/** @type {[name: string, seconds: number][]} */
const UNITS = [
  ["day", 86_400],
  ["hour", 3_600],
  ["minute", 60],
  ["second", 1],
];

/** @param {Int | bigint} value */
export function number(value) {
  return BigInt(value).toLocaleString("en-US");
}

/**
 * How much of `whole` the `part` is, from 0 to 1. It is for drawing, and is rounded down.
 * @param {Int | bigint} part
 * @param {Int | bigint} whole
 */
export function share(part, whole) {
  if (BigInt(whole) === 0n) return BigInt(part) === 0n ? 0 : 1;
  const ratio = Number((BigInt(part) * 10_000n) / BigInt(whole)) / 10_000;
  return Math.min(Math.max(ratio, 0), 1);
}

/** @param {number} ratio */
export function percent(ratio) {
  return ratio.toLocaleString("en-US", { style: "percent", maximumFractionDigits: 1 });
}

/**
 * @param {number} amount
 * @param {string} noun
 */
export function count(amount, noun) {
  return `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/**
 * In the largest unit that says it exactly.
 * @param {number} seconds
 */
export function duration(seconds) {
  const [name, length] = UNITS.find(([, length]) => seconds % length === 0) ?? ["second", 1];
  return count(seconds / length, name);
}

/** @param {string} time In RFC 3339. */
export function moment(time) {
  const options = /** @type {const} */ ({
    dateStyle: "medium",
    timeStyle: "medium",
    hourCycle: "h23",
  });
  return new Date(time).toLocaleString("en-US", options);
}

/**
 * The day that was `daysAgo` before today in a zone, as `2030-01-31`.
 * @param {string} zone
 * @param {number} daysAgo
 */
export function dayIn(zone, daysAgo) {
  // Sweden writes dates as ISO 8601 does.
  const today = new Date().toLocaleDateString("sv-SE", { timeZone: zone });
  return new Date(Date.parse(today) - daysAgo * DAY_MS).toISOString().slice(0, 10);
}

/**
 * The name of each of a field's values: `likes`, or `hp.0`, `hp.1` and so on.
 * @param {Field} field
 */
export function labels({ name, len }) {
  return len === null ? [name] : Array.from({ length: len }, (_, index) => `${name}.${index}`);
}

/**
 * A policy's window without its limit, such as `per 15 minutes`.
 * @param {{seconds?: number, period?: string}} window
 */
export function span({ seconds = 0, period }) {
  return period ? `per calendar ${period}` : `per ${duration(seconds).replace(/^1 /, "")}`;
}
