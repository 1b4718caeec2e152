// Formats numbers as the terminal's report does.

/** This stands for a value that is not known. */
export const UNKNOWN = "–";

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const WHOLE_NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
export const SHORT_NUMBERS = new Intl.NumberFormat("en", {
  notation: "compact",
  maximumSignificantDigits: 3,
});
const LEAST_SHORTENED = 1_000_000;
/** A smaller share would be rounded to 0%. */
const HALF_A_PERCENT = 0.005;

/** @typedef {number | null | undefined} Figure */

/** @param {Figure} number */
export function count(number) {
  return typeof number === "number" ? WHOLE_NUMBERS.format(number) : UNKNOWN;
}

/**
 * Keeps a count to a few characters, for a table that has many columns.
 * @param {Figure} number
 */
export function shortCount(number) {
  return number && number >= LEAST_SHORTENED ? SHORT_NUMBERS.format(number) : count(number);
}

/**
 * Returns a number and a noun that agrees with it.
 * @param {number} number
 * @param {string} noun
 */
export function counted(number, noun) {
  const ending = /[sx]$/.test(noun) ? "es" : "s";
  return `${count(number)} ${noun}${number === 1 ? "" : ending}`;
}

/**
 * Returns null if there is nothing to take a share of.
 * @param {number} part
 * @param {number} whole
 */
export function shareOf(part, whole) {
  return whole > 0 ? part / whole : null;
}

/** @param {Figure} share From 0 to 1. Only a share of nothing reads 0%. */
export function percent(share) {
  if (typeof share !== "number") return UNKNOWN;
  return share > 0 && share <= HALF_A_PERCENT ? "<1%" : `${Math.round(100 * share)}%`;
}

/**
 * Returns the largest unit that a size fills.
 * @param {number} size
 */
export function byteUnit(size) {
  const power = Math.floor(Math.log2(Math.max(size, 1)) / 10);
  return { size: 1024 ** power, name: BYTE_UNITS[power] };
}

/** @param {Figure} size */
export function bytes(size) {
  if (typeof size !== "number") return UNKNOWN;
  const unit = byteUnit(size);
  const value = size / unit.size;
  return `${value.toFixed(unit.size === 1 || value >= 100 ? 0 : 1)} ${unit.name}`;
}

/**
 * Returns the unit in which a length of time reads best.
 * @param {number} seconds
 */
export function timeUnit(seconds) {
  if (seconds < 0.001) return { size: 1e-6, name: "µs" };
  if (seconds < 1) return { size: 0.001, name: "ms" };
  if (seconds < 300) return { size: 1, name: "s" };
  if (seconds < 3 * 3600) return { size: 60, name: "min" };
  return { size: 3600, name: "h" };
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds === 0) return "0 s";
  const unit = timeUnit(seconds);
  return `${Number((seconds / unit.size).toPrecision(3))} ${unit.name}`;
}

/** @param {string} text */
export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}
