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
