// Queries' plans, their operators over time, and the lines of their generated code.

import { levelsOf } from "../parts/plan-costs.js";
import { select } from "./select.js";
import { labelOf } from "./snapshot.js";
import { bucketsOf } from "./timeline.js";

/** @import { Answers, Label, Plan, Query, Questions } from "../types.js" */
/** @import { Snapshot } from "./snapshot.js" */

/**
 * @param {Snapshot} snapshot
 * @param {string} name
 * @returns {Plan}
 */
export function planOf({ plans }, name) {
  return Object.hasOwn(plans, name) ? plans[name] : { range: null, elapsed: null, steps: [], stages: [], listings: [] };
}

/**
 * Leaf first.
 * @param {Snapshot} snapshot
 * @param {number} node
 * @returns {Generator<Label>}
 */
function* pathOf(snapshot, node) {
  for (; node > 0; node -= snapshot.nodes.back[node]) yield labelOf(snapshot, snapshot.nodes.label[node]);
}

/**
 * @param {Snapshot} snapshot
 * @param {Questions["operators"]} question
 * @param {Query} query
 * @returns {Answers["operators"]}
 */
export function operatorLanes(snapshot, question, query) {
  const [{ width, zeros, spread }, { hits, window }] = [bucketsOf(question), select(snapshot, query)];
  const { steps } = planOf(snapshot, question.name);
  /** @type {Map<string, number[]>} */
  const lanes = new Map();
  for (const [key, own] of Map.groupBy(hits, ({ event }) => snapshot.contexts.keys.operator[event.context])) {
    const names = [...pathOf(snapshot, -key)].map(({ name }) => name).reverse();
    if (names[0] !== question.name) continue;
    const { operator } = levelsOf(names, steps);
    const values = lanes.get(operator) ?? zeros();
    lanes.set(operator, values);
    for (const { event } of own) spread(event, values, window);
  }
  return { width, lanes: [...lanes].map(([name, values]) => ({ name, values })) };
}

/**
 * @param {Snapshot} snapshot
 * @param {string} file
 * @param {Query} query
 * @returns {Answers["lines"]}
 */
export function innermostLines(snapshot, file, query) {
  /** @type {Map<number, number>} */
  const lines = new Map();
  for (const { event, value } of select(snapshot, query).hits) {
    for (const { file: own, line } of pathOf(snapshot, event.code)) {
      if (own !== file || line === 0) continue;
      lines.set(line, (lines.get(line) ?? 0) + value);
      break;
    }
  }
  return [...lines];
}
