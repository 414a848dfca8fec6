// Numbers, times and days as text. No value passes through a double.

import { now } from "./api.js";

const DAY_MS = 86_400_000;
const QUARTER_HOUR_MS = 900_000;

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

/**
 * In its two largest units, rounded up.
 * @param {number} milliseconds
 */
export function wait(milliseconds) {
  const exact = Math.max(Math.ceil(milliseconds / 1000), 1);
  const step = UNITS[UNITS.findIndex(([, length]) => exact >= length) + 1]?.[1] ?? 1;
  let rest = Math.ceil(exact / step) * step;
  const parts = UNITS.flatMap(([name, length]) => {
    const amount = Math.floor(rest / length);
    rest %= length;
    return amount > 0 ? [count(amount, name)] : [];
  });
  return parts.join(" ");
}

/**
 * The seconds in a text such as "1 hour", "2d 12h" or "90", or null if it is no duration.
 * @param {string} text
 */
export function parseDuration(text) {
  const clean = text.trim().toLowerCase();
  if (/^\d+$/.test(clean)) return Number(clean) || null;
  const PART = /(\d+) *([a-z]+) */g;
  if (clean.replace(PART, "") !== "") return null;
  const lengths = [...clean.matchAll(PART)].map(([, amount, word = ""]) => {
    const stem = word.length > 2 ? word.replace(/s$/, "") : word;
    const unit = UNITS.find(([name]) => name.startsWith(stem));
    return Number(amount) * (unit?.[1] ?? NaN);
  });
  return lengths.reduce((sum, length) => sum + length, 0) || null;
}

/**
 * With the name of its zone.
 * @param {string | number} time In RFC 3339, or in Unix milliseconds.
 * @param {string} [timeZone] The browser's, unless given.
 */
export function moment(time, timeZone) {
  const style = /** @type {const} */ ({ dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
  return new Date(time).toLocaleString("en-US", { ...style, timeZone });
}

/**
 * @param {number} time
 * @param {string} zone
 */
function dayOf(time, zone) {
  // Sweden writes dates as ISO 8601 does.
  return new Date(time).toLocaleDateString("sv-SE", { timeZone: zone });
}

/**
 * The day that was `daysAgo` before today in a zone, as `2030-01-31`.
 * @param {string} zone
 * @param {number} daysAgo
 */
export function dayIn(zone, daysAgo) {
  return new Date(Date.parse(dayOf(now(), zone)) - daysAgo * DAY_MS).toISOString().slice(0, 10);
}

/**
 * The first moment of a day in a zone, in RFC 3339.
 * @param {string} day
 * @param {string} zone
 */
export function startOf(day, zone) {
  let time = Date.parse(day) - DAY_MS;
  while (dayOf(time, zone) < day) time += QUARTER_HOUR_MS;
  return new Date(time).toISOString();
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
