// Cost over time.

import { STATES } from "../parts/colours.js";
import { portion, select, stateOf } from "./select.js";
import { labelOf, nodeLabel } from "./snapshot.js";

/** @import { Answers, Chart, Lane, Query, Questions, Range } from "../types.js" */
/** @import { Event, Selection } from "./select.js" */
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
  const selection = select(snapshot, query);
  const [lanes, stops] = [CATEGORIES, STOPS].map((names) => names.map((name) => ({ name, values: zeros() })));
  for (const [category, hits] of Map.groupBy(selection.hits, ({ event }) => snapshot.contexts.category[event.context]))
    lanes[category].values = drawn(chart, { ...selection, hits });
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
  const selection = select(snapshot, query);
  const { hits } = selection;
  const byThread = (/** @type {typeof hits} */ all) =>
    Map.groupBy(all, ({ event }) => snapshot.contexts.thread[event.context]);
  const [walls, locks] = ["wall", "lock"].map((metric) => byThread(everything(snapshot, metric)));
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
    const [values, times] = [drawn(chart, { ...selection, hits: own }), STATES.map(zeros)];
    for (const { event } of walls.get(thread) ?? []) {
      const state = STATES.findIndex(({ title }) => title === stateOf(snapshot, event.context));
      if (state >= 0) spread(event, times[state]);
    }
    const longest = (/** @type {number} */ bucket) => {
      const column = times.map((time) => time[bucket]);
      return Math.max(...column) > 0 ? column.indexOf(Math.max(...column)) : null;
    };
    const waits = waitsOf(snapshot, chart, locks.get(thread) ?? [], walls.get(thread) ?? []);
    return { total, values, waits, states: walls.size > 0 ? [...values.keys()].map(longest) : [] };
  });
  return { width, lanes, threads: shown.map(({ thread }) => snapshot.threads[thread]), count: ranked.length };
}

/**
 * @param {Snapshot} snapshot
 * @param {Query} query
 * @returns {Lane[]}
 */
export function split(snapshot, query) {
  const lanes = CATEGORIES.map((name) => ({ name, values: [0] }));
  for (const { event, value } of select(snapshot, query).hits)
    lanes[snapshot.contexts.category[event.context]].values[0] += value;
  return lanes.filter(({ values }) => values[0] !== 0);
}

/**
 * A level's bucket shows it at the bucket's end.
 * @param {Chart} chart
 * @param {Selection} selection
 */
function drawn(chart, { hits, window, isLevel }) {
  const { width, zeros, spread } = bucketsOf(chart);
  const [values, { from }] = [zeros(), chart.range];
  for (const { event } of hits) {
    if (isLevel) spread({ ...event, time: Math.max(event.time, from), duration: 1 }, values);
    else spread(event, values, window);
  }
  let level = 0;
  const levelAt = (/** @type {number} */ change, /** @type {number} */ bucket) => {
    level += change;
    return from + bucket * width < window.to && from + (bucket + 1) * width > window.from ? level : 0;
  };
  return isLevel ? values.map(levelAt) : values;
}

/**
 * @param {Snapshot} snapshot
 * @param {Chart} chart
 * @param {Selection["hits"]} locks
 * @param {Selection["hits"]} walls
 */
function waitsOf(snapshot, chart, locks, walls) {
  const [{ width }, { from }] = [bucketsOf(chart), chart.range];
  const [longestLocks, longestWalls] = [locks, walls].map((hits) => {
    /** @type {(Event | undefined)[]} */
    const longest = [];
    for (const { event } of hits) {
      if (["running", "runnable"].includes(stateOf(snapshot, event.context))) continue;
      const end = Math.min(chart.buckets, (event.time + event.duration - from) / width);
      for (let bucket = Math.max(0, Math.floor((event.time - from) / width)); bucket < end; bucket++)
        if ((longest[bucket]?.duration ?? -1) < event.duration) longest[bucket] = event;
    }
    return longest;
  });
  /** @type {import("../types.js").Wait[]} */
  const waits = [];
  for (let bucket = 0; bucket < chart.buckets; bucket++) {
    const [lock, classes] = [longestLocks[bucket], snapshot.contexts.keys.class];
    const [event, [, lastClass, lastFrame]] = [lock ?? longestWalls[bucket], waits.at(-1) ?? [0, "", ""]];
    const lockClass = lock && classes ? labelOf(snapshot, classes[lock.context]).name : "";
    const frame = event ? labelOf(snapshot, snapshot.nodes.own[event.code]).name : "";
    if (lockClass !== lastClass || frame !== lastFrame) waits.push([bucket, lockClass, frame]);
  }
  return waits;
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
