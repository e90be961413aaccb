// Exact counts of calls beside a sampled time, as the query crate's calls.rs has them.

/** @import { OutlineRow, PerCall, Query } from "../types.js" */
/** @import { Branch } from "./outline.js" */
/** @import { Snapshot } from "./snapshot.js" */

/**
 * @param {Snapshot} snapshot
 * @param {Query} query
 * @returns {[calls: Query, time: Query] | undefined}
 */
export function callsAndTime({ about: { metrics } }, query) {
  const own = query.metric ?? metrics[0];
  const time = ["cpu", "wall"].find((name) => metrics.includes(name) && [name, "calls"].includes(own));
  if (!time || !metrics.includes("calls") || query.from || query.to) return undefined;
  return [
    { ...query, metric: "calls" },
    { ...query, metric: time },
  ];
}

/**
 * @param {number} [calls]
 * @param {{ self: number, total: number }} [time]
 * @returns {PerCall}
 */
export function perCall(calls, time) {
  if (!calls) return {};
  return time?.total ? { calls, self_per_call: time.self / calls, total_per_call: time.total / calls } : { calls };
}

/** @param {string[]} by */
export function hasComparablePaths(by) {
  return by.at(-1) === "code" && by.every((axis) => axis === "code" || axis === "thread");
}

/**
 * The calls in the context of each row. A frame that is never counted is passed over.
 * @param {OutlineRow[]} rows In preorder from the root.
 * @param {{ top: Branch, split: (branch: Branch) => Map<number, Branch>, calls: (branch: Branch) => number }} counts
 * @param {Set<number>} counted
 */
export function perContext(rows, { top, split, calls }, counted) {
  const levels = [split(top)];
  return rows.map(([depth, label, total, self]) => {
    if (depth === 0) return {};
    const found = levels[depth - 1].get(label);
    levels[depth] = !counted.has(label) ? levels[depth - 1] : found ? split(found) : new Map();
    return perCall(found && calls(found), { self, total });
  });
}
