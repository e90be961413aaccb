// Values and names as `ascribe report` writes them.

/** @import { Label, Unit } from "./types.js" */

const UNITS = {
  nanoseconds: ["ns", "µs", "ms", "s"],
  bytes: ["B", "kB", "MB", "GB", "TB"],
  microjoules: ["µJ", "mJ", "J", "kJ"],
};

/**
 * @param {number} value
 * @param {Unit} unit
 */
export function amount(value, unit) {
  if (unit === "count" || value === 0) return Math.round(value).toLocaleString("en-US");
  let [scaled, step] = [value, 0];
  while (Math.abs(scaled) >= 999.5 && step + 1 < UNITS[unit].length) [scaled, step] = [scaled / 1000, step + 1];
  const decimals = step === 0 ? 0 : [99.95, 9.995].filter((limit) => Math.abs(scaled) < limit).length;
  return `${scaled.toFixed(decimals)} ${UNITS[unit][step]}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${(whole === 0 ? 0 : (100 * part) / whole).toFixed(1)}%`;
}

/**
 * An offset as `--from` takes it.
 * @param {number} nanoseconds
 */
export function offset(nanoseconds) {
  return `${(nanoseconds / 1e9).toFixed(9).replace(/\.?0*$/, "")}s`;
}

/** @param {Label} label */
export function labelText({ name, line }) {
  return line ? `${name}:${line}` : name;
}

/**
 * Splits a name into its Java package, with the last dot, and the rest.
 * @param {Label} label
 * @returns {[string, string]}
 */
export function splitPackage(label) {
  const text = labelText(label);
  const isQualified = label.kind === "java" || label.kind === "other";
  const prefix = isQualified ? (/^(?:[a-z_][\w$]*[./])+(?=[^./]+\.[^./]+$)/.exec(label.name)?.[0] ?? "") : "";
  return [prefix, text.slice(prefix.length)];
}

/**
 * A regular expression that matches exactly this text, in Rust as in JavaScript.
 * @param {string} text
 */
export function exactly(text) {
  return `^${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")}$`;
}

/**
 * A regular expression as the command line takes it.
 * @param {string} option What the expression was given for.
 * @param {string} text
 */
export function pattern(option, text) {
  try {
    return text.startsWith("(?i)") ? new RegExp(text.slice(4), "i") : new RegExp(text);
  } catch (cause) {
    throw new Error(`bad regular expression for ${option}: ${/** @type {Error} */ (cause).message}`, { cause });
  }
}

/**
 * Names hold `$`, `(` and `[`. So a text that occurs in one is taken as it is, and only another as a pattern.
 * @param {string} text
 * @param {string[]} names
 * @returns {(name: string) => boolean}
 */
export function searchTest(text, names) {
  const asItIs = (/** @type {string} */ name) => name.includes(text);
  if (names.some(asItIs)) return asItIs;
  try {
    const expression = pattern("the search", text);
    return (name) => expression.test(name);
  } catch {
    return asItIs;
  }
}

/**
 * Nothing for times that count from a boot or from a program's start, as those of some tools do.
 * @param {number} origin In milliseconds since the epoch.
 * @param {import("./types.js").Range} range
 */
export function clockRange(origin, { from, to }) {
  if (origin < Date.UTC(2000, 0)) return undefined;
  const format = new Intl.DateTimeFormat("sv-SE", { dateStyle: "short", timeStyle: "medium" });
  const [start, end] = [from, to].map((time) => format.format(origin + time / 1e6));
  return `${start} to ${start.slice(0, 10) === end.slice(0, 10) ? end.slice(11) : end}`;
}
