// One query's costs by operator, stage and expression, as query/src/plans/cost.rs sums them.

import { askDiff } from "./changes.js";

/** @import { Answers, Change, Plan, Query, Scene, Step } from "../types.js" */
/** @typedef {Step & { cost: number, expressions: Map<string, number> }} Operator */

/**
 * What the parts of the plan view are drawn from.
 * @typedef {object} Picked
 * @property {string} name
 * @property {Query} query The scene's, narrowed to this query.
 * @property {Plan} plan
 * @property {number} total
 * @property {Operator[]} operators The plan's steps, and then what else has a cost.
 * @property {Map<string, number>} stages
 * @property {Operator | undefined} selected
 */

const OPERATOR_DEPTH = 2;

/**
 * @param {string[]} names An operator path.
 * @param {Step[]} steps
 */
export function levelsOf(names, steps) {
  const planned = names.findLastIndex((name) => steps.some((step) => step.name === name));
  const depth = planned >= 0 ? planned : Math.min(OPERATOR_DEPTH, names.length - 1);
  return { stage: depth > 1 ? names[1] : undefined, operator: names[depth], expression: names.at(depth + 1) };
}

/**
 * @param {Map<string, number>} sums
 * @param {string | undefined} key
 * @param {number} value
 */
function add(sums, key, value) {
  if (key !== undefined) sums.set(key, (sums.get(key) ?? 0) + value);
}

/**
 * @param {Step[]} steps
 * @param {Answers["outline"]} outline By operator, of this query alone.
 */
export function costsOf(steps, { rows, labels }) {
  const blank = { detail: "", fell_back: false, parent: null, rows_in: null, rows: null, fused: null };
  /** @type {(step: Step) => Operator} */
  const unspent = (step) => ({ ...step, cost: 0, expressions: new Map() });
  const operators = new Map(steps.map((step) => [step.name, unspent(step)]));
  /** @type {[Map<string, number>, string[]]} */
  const [stages, path] = [new Map(), []];
  for (const [depth, label, , self] of rows.slice(1)) {
    path.splice(depth - 1, Infinity, labels[label].name);
    if (self === 0) continue;
    const { stage, operator: name, expression } = levelsOf(path, steps);
    const operator = operators.get(name) ?? unspent({ ...blank, name });
    operators.set(name, operator);
    operator.cost += self;
    add(operator.expressions, expression, self);
    add(stages, stage, self);
  }
  return { total: rows[0]?.[2] ?? 0, operators: [...operators.values()], stages };
}

/**
 * Each operator's change against the base. The diff has matched them, and gives them the names that they have here.
 * @param {Scene} scene
 * @param {Picked} picked
 */
export async function changesOf(scene, { name, plan }) {
  const answer = await askDiff(scene, { ...scene.query, by: ["operator"] });
  /** @type {Map<string, Change>} */
  const changes = new Map();
  let isInQuery = false;
  for (const { depth, name: own, repeats, total } of answer.tree.slice(1)) {
    if (depth === 1) isInQuery = own === name || (repeats ?? []).includes(name);
    const isOperator =
      plan.steps.some((step) => step.name === own) || (depth === OPERATOR_DEPTH && own.startsWith("["));
    if (!isOperator || !isInQuery) continue;
    const known = changes.get(own);
    changes.set(own, known ? sum(known, total) : total);
  }
  return { answer, changes };
}

/**
 * @param {Change} one
 * @param {Change} other
 * @returns {Change}
 */
function sum(one, other) {
  const [delta, noise] = [one.delta + other.delta, Math.hypot(one.noise, other.noise)];
  const significant = (one.significant || other.significant) && Math.abs(delta) > noise;
  return { before: one.before + other.before, after: one.after + other.after, delta, noise, significant };
}
