// Cost over time.

import { STATES } from "../parts/colours.js";
import { portion, select, stateOf } from "./select.js";
import { labelOf, nodeLabel } from "./snapshot.js";

/** @import { Answers, Chart, Lane, Query, Questions, Range } from "../types.js" */
/** @import { Event } from "./select.js" */
/** @import { Snapshot } from "./snapshot.js" */

const CATEGORIES = ["application", "kernel", "gc", "compiler", "vm", "device"];
const STOPS = ["[gc pause]", "[safepoint]", "[throttled]"];

/**
 * @param {Snapshot} snapshot
 * @param {Chart} chart
 * @param {Query} query
 * @returns {Answers["activity"]}
 */
export function activity(snapshot, chart, query) {
  const { width, zeros, spread } = bucketsOf(chart);
  const { hits, window } = select(snapshot, query);
  const [lanes, stops] = [CATEGORIES, STOPS].map((names) => names.map((name) => ({ name, values: zeros() })));
  for (const { event } of hits) spread(event, lanes[snapshot.contexts.category[event.context]].values, window);
  for (const { event } of everything(snapshot, "pause")) {
    spread(event, stops[Number(labelOf(snapshot, nodeLabel(snapshot, event.code, "code")).name !== STOPS[0])].values);
  }
  for (const { event } of everything(snapshot, "throttled")) spread(event, stops[2].values);
  const isUsed = (/** @type {Lane} */ { values }) => values.some((value) => value !== 0);
  return { width, lanes: lanes.filter(isUsed), stops: stops.filter(isUsed) };
}

/**
 * @param {Snapshot} snapshot
 * @param {Questions["tracks"]} chart
 * @param {Query} query
 * @returns {Answers["tracks"]}
 */
export function tracks(snapshot, chart, query) {
  const { width, zeros, spread } = bucketsOf(chart);
  const { hits, window } = select(snapshot, query);
  const byThread = (/** @type {typeof hits} */ all) =>
    Map.groupBy(all, ({ event }) => snapshot.contexts.thread[event.context]);
  const walls = byThread(everything(snapshot, "wall"));
  const present = byThread(hits);
  for (const thread of byThread(everything(snapshot, "wall", query)).keys())
    present.set(thread, present.get(thread) ?? []);
  const ranked = [...present].map(([thread, own]) => ({
    thread,
    own,
    total: own.reduce((sum, hit) => sum + hit.value, 0),
  }));
  const shown = ranked.sort((a, b) => b.total - a.total).slice(0, chart.limit);
  const lanes = shown.map(({ thread, own, total }) => {
    const [values, times] = [zeros(), STATES.map(zeros)];
    for (const { event } of own) spread(event, values, window);
    for (const { event } of walls.get(thread) ?? []) {
      const state = STATES.findIndex(({ title }) => title === stateOf(snapshot, event.context));
      if (state >= 0) spread(event, times[state]);
    }
    const longest = (/** @type {number} */ bucket) => {
      const column = times.map((time) => time[bucket]);
      return Math.max(...column) > 0 ? column.indexOf(Math.max(...column)) : null;
    };
    return { total, values, states: walls.size > 0 ? [...values.keys()].map(longest) : [] };
  });
  return { width, lanes, threads: shown.map(({ thread }) => snapshot.threads[thread]), count: ranked.length };
}

/**
 * @param {Snapshot} snapshot
 * @param {string} metric
 * @param {Query} [filters]
 */
function everything(snapshot, metric, filters) {
  return snapshot.about.metrics.includes(metric) ? select(snapshot, { ...filters, metric, idle: true }).hits : [];
}

/** @param {Chart} chart */
export function bucketsOf({ range: { from, to }, buckets }) {
  const width = Math.max(1, Math.ceil((to - from) / buckets));
  /**
   * @param {Event} event
   * @param {number[]} sums
   * @param {Range} limit
   */
  const spread = (event, sums, limit = { from, to }) => {
    const [start, end] = [Math.max(event.time, from, limit.from), Math.min(event.time + event.duration, to, limit.to)];
    for (let bucket = Math.floor((start - from) / width); start < end && from + bucket * width < end; bucket++) {
      const edge = from + bucket * width;
      sums[bucket] += portion(event, { from: Math.max(start, edge), to: Math.min(end, edge + width) });
    }
  };
  return { width, spread, zeros: () => /** @type {number[]} */ (new Array(buckets).fill(0)) };
}
