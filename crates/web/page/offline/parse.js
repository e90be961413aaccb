// The parts of a query that are written as text.

import { labelText, pattern } from "../format.js";
import { labelTest } from "./snapshot.js";

/** @import { Query, Range } from "../types.js" */
/** @import { Snapshot } from "./snapshot.js" */

/** @type {Record<string, number>} */
const NANOSECONDS = { h: 3600e9, m: 60e9, s: 1e9, "": 1e9, ms: 1e6, us: 1e3, µs: 1e3, ns: 1 };
const DAY = 24 * 3600e3;
const AMOUNT = /(\d+(?:\.\d+)?)\s*(ms|us|µs|ns|h|m|s|$)\s*/g;

/**
 * A test of labels by a regular expression.
 * @param {Snapshot} snapshot
 * @param {string} option What the expression was given for.
 * @param {string} text
 */
function matcher(snapshot, option, text) {
  const expression = pattern(option, text);
  return labelTest(snapshot, (label) => expression.test(labelText(label)));
}

/**
 * @param {Snapshot} snapshot
 * @param {string} axis
 */
export function checkAxis({ about }, axis) {
  if (!about.axes.includes(axis))
    throw new Error(`this file has no axis "${axis}": choose from ${about.axes.join(", ")}`);
}

/**
 * @param {Snapshot} snapshot
 * @param {Query} query
 */
export function conditionsOf(snapshot, { focus, ignore, thread, where = [] }) {
  const explicit = where.map((condition) => {
    const [, axis, text] = /^(.*?)=(.*)$/s.exec(condition) ?? [];
    if (!axis) throw new Error(`"${condition}" is no condition: write AXIS=REGEX, such as state=blocked`);
    return { option: "--where", axis, text, keep: true };
  });
  const shorthands = [
    { option: "--focus", axis: "code", text: focus, keep: true },
    { option: "--ignore", axis: "code", text: ignore, keep: false },
    { option: "--thread", axis: "thread", text: thread, keep: true },
  ];
  return [...shorthands, ...explicit].flatMap(({ option, axis, text, keep }) => {
    if (typeof text !== "string") return [];
    checkAxis(snapshot, axis);
    return [{ axis, matches: matcher(snapshot, option, text), keep }];
  });
}

/**
 * @param {Snapshot} snapshot
 * @param {Query} query
 * @returns {Range}
 */
export function windowOf({ about }, query) {
  if (query.span || query["slower-than"])
    throw new Error(
      "this file's times are too coarse to look inside spans: export again with --span and --slower-than",
    );
  const [from, to] = [
    query.from ? moment(query.from.trim(), about) : -Infinity,
    query.to ? moment(query.to.trim(), about) : Infinity,
  ];
  if (from >= to) throw new Error("the time range is empty: --from must be earlier than --to");
  return { from, to };
}

/**
 * @param {string} text
 * @param {import("../types.js").About} about
 */
function moment(text, { origin, span }) {
  const length = text.replace(/^-/, "");
  if (length !== "" && length.replace(AMOUNT, "") === "") {
    const parts = [...length.matchAll(AMOUNT)].map(([, number, unit]) =>
      Math.round(Number(number) * NANOSECONDS[unit]),
    );
    const sum = parts.reduce((all, part) => all + part, 0);
    return length === text ? sum : (span?.to ?? 0) - sum;
  }
  const time = /^\d{4}-\d\d-\d\d[T ]/.test(text) ? Date.parse(text) : nearestTimeOfDay(text, origin, span?.to ?? 0);
  if (Number.isNaN(time))
    throw new Error(`"${text}" is no time: write an offset (1.5s, -2m), or a time (17:44:48, 2025-03-01T12:00:00Z)`);
  return Math.round((time - origin) * 1e6);
}

/**
 * @param {string} text
 * @param {number} origin
 * @param {number} length Of the recording.
 */
function nearestTimeOfDay(text, origin, length) {
  const middle = origin + length / 2e6;
  const dates = [-1, 0, 1].map((days) => new Date(middle + days * DAY).toISOString().slice(0, 10));
  const times = dates.map((date) => Date.parse(`${date}T${text.replace(/^\d:/, "0$&")}`));
  if (times.filter((time) => Math.abs(time - middle) <= length / 2e6).length > 1)
    throw new Error(`this profile has the time ${text} more than once: add the date`);
  return times.sort((a, b) => Math.abs(a - middle) - Math.abs(b - middle))[0];
}
