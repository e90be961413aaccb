// The events that pass a query's filters.

import { conditionsOf, windowOf } from "./parse.js";
import { isNative, labelOf, nodeLabel } from "./snapshot.js";

/** @import { Query, Range } from "../types.js" */
/** @import { Snapshot } from "./snapshot.js" */
/** @typedef {{ time: number, duration: number, value: number, context: number, code: number }} Event */
/** @typedef {ReturnType<typeof select>} Selection */

/**
 * The part of an event's value that falls in a range.
 * @param {Event} event
 * @param {Range} range
 */
export function portion({ time, duration, value }, { from, to }) {
  if (time >= from && time + duration <= to) return value;
  const before = (/** @type {number} */ edge) => Math.trunc(value * Math.min(1, Math.max(0, (edge - time) / duration)));
  return before(to) - before(from);
}

/**
 * @param {Snapshot} snapshot
 * @param {number} context
 */
export function stateOf(snapshot, context) {
  const { state } = snapshot.contexts.keys;
  return state && labelOf(snapshot, state[context]).name;
}

/**
 * @param {Snapshot} snapshot
 * @param {Query} query
 */
export function select(snapshot, query) {
  const { metrics } = snapshot.about;
  const metric = query.metric ?? metrics[0] ?? "samples";
  if (query.metric && !metrics.includes(metric))
    throw new Error(`this profile has no metric "${metric}": choose from ${metrics.join(", ")}`);
  const named = (/** @type {string} */ name) => snapshot.series.find((series) => series.name === name);
  const stored = named(metric);
  const series = stored ?? named("cpu") ?? named("wall");
  const [conditions, window] = [conditionsOf(snapshot, query), windowOf(snapshot, query)];
  const tests = conditions.map((condition) => eventTest(snapshot, condition));
  const foldsIdle = !query.idle && conditions.every(({ axis }) => axis !== "state");
  const isIdle = snapshot.contexts.thread.map((_, context) => foldsIdle && stateOf(snapshot, context) === "idle");
  const isLevel = snapshot.about.levels.includes(metric);
  const sums = { total: 0, idle: 0, unfiltered: 0 };
  /** @type {{ event: Event, value: number }[]} */
  const hits = [];
  let time = 0;
  series?.step.forEach((step, row) => {
    time += step;
    const whole = (stored ? series.value : series.samples)[row];
    const [duration, context, code] = [series.duration[row], series.context[row], series.code[row]];
    const event = { time, duration, value: whole, context, code };
    // A level is the sum of all its changes so far.
    const inWindow = isLevel ? (time < window.to ? whole : 0) : portion(event, window);
    const value = tests.every((test) => test(event)) ? inWindow : 0;
    if (!isIdle[context]) sums.unfiltered += isLevel ? inWindow : whole;
    sums[isIdle[context] ? "idle" : "total"] += value;
    if (value !== 0 && !isIdle[context]) hits.push({ event, value });
    if (query.java) event.code = javaNode(snapshot, code);
  });
  return { metric, unit: stored?.unit ?? "count", isLevel, hidesNative: Boolean(query.java), window, sums, hits };
}

/**
 * The node itself, or the nearest above it that is not native.
 * @param {Snapshot} snapshot
 * @param {number} node
 */
function javaNode(snapshot, node) {
  while (node !== 0 && isNative(snapshot, node)) node -= snapshot.nodes.back[node];
  return node || snapshot.nodes.noJava;
}

/**
 * @param {Snapshot} snapshot
 * @param {ReturnType<typeof conditionsOf>[number]} condition
 * @returns {(event: Event) => boolean}
 */
function eventTest(snapshot, { axis, matches, keep }) {
  const { back } = snapshot.nodes;
  const keys = snapshot.contexts.keys[axis];
  const onPath = new Uint8Array(back.length);
  if (!keys || keys.some((key) => key < 0)) {
    for (let node = 1; node < back.length; node++)
      onPath[node] = onPath[node - back[node]] || Number(matches(nodeLabel(snapshot, node, axis)));
  }
  return ({ context, code }) => {
    const key = keys ? keys[context] : -code;
    return (key < 0 ? onPath[-key] === 1 : matches(key)) === keep;
  };
}
