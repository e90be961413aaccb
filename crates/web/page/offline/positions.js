// Where in a variable its cost lies.

import { select } from "./select.js";
import { labelOf, nodeLabel } from "./snapshot.js";
import { bucketsOf } from "./timeline.js";

/** @import { Answers, Chart, Query } from "../types.js" */
/** @import { Snapshot } from "./snapshot.js" */

const PARTS = 64;
const THREADS = 64;

/**
 * @param {Snapshot} snapshot
 * @param {Chart} chart
 * @param {Query} query
 * @returns {Answers["positions"]}
 */
export function positions(snapshot, chart, query) {
  const [{ zeros, spread }, { hits, window }, { keys, thread }] = [
    bucketsOf(chart),
    select(snapshot, query),
    snapshot.contexts,
  ];
  const number = (/** @type {string} */ axis, /** @type {number} */ context) =>
    keys[axis] ? Number(labelOf(snapshot, keys[axis][context]).name) : NaN;
  const overTime = Array.from({ length: PARTS }, zeros);
  const threads = [...Map.groupBy(hits, ({ event }) => thread[event.context])].map(([index, own]) => {
    const placed = own.filter(({ event }) => number("part", event.context) < PARTS);
    const [parts, rank] = [new Array(placed.length > 0 ? PARTS : 0).fill(0), number("rank", own[0].event.context)];
    for (const { event, value } of placed) {
      parts[number("part", event.context)] += value;
      spread(event, overTime[number("part", event.context)], window);
    }
    const total = own.reduce((sum, { value }) => sum + value, 0);
    return { ...snapshot.threads[index], rank: Number.isNaN(rank) ? null : rank, total, parts };
  });
  const costliest = threads.sort((a, b) => b.total - a.total).slice(0, THREADS);
  const path = [];
  for (let node = hits.length > 0 ? -keys.data[hits[0].event.context] : 0; node > 0; node -= snapshot.nodes.back[node])
    path.unshift(labelOf(snapshot, nodeLabel(snapshot, node, "line")));
  const { file = "", line = 0 } = path.at(-1) ?? {};
  const text = Object.hasOwn(snapshot.sources, file) ? snapshot.sources[file].text : "";
  return {
    path,
    statement: text.split("\n")[line - 1]?.trim() ?? null,
    overTime,
    threads: costliest.sort((a, b) => (a.rank ?? 0) - (b.rank ?? 0) || a.tid - b.tid),
  };
}
