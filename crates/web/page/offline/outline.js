// The part of a tree that is large enough to show, downwards or upwards.

import { labelOrder, labelTest } from "./snapshot.js";

/** @import { OutlineRow, Questions } from "../types.js" */
/** @import { Snapshot } from "./snapshot.js" */
/** @import { Tree } from "./tree.js" */

/** @typedef {{ label: number, total: number, next: Map<number, number> }} Branch `next` has amounts by tree node. */

const DEEPEST_UPWARDS = 256;

/**
 * @param {Snapshot} snapshot
 * @param {Tree} tree
 * @param {Questions["outline"]} question
 */
export function branches(snapshot, tree, { direction, around, file }) {
  const isMeant = labelTest(snapshot, (label) => label.name === around && (file ?? label.file) === label.file);
  const test = around === undefined ? undefined : isMeant;
  return {
    top: root(tree, direction, test),
    split: (/** @type {Branch} */ branch) => childrenOf(tree, branch, direction),
    /** In a tree of calls, how often the branch's frame was called. */
    calls: (/** @type {Branch} */ { total, next }) => (direction === "up" ? total : total - sum(next)),
  };
}

/**
 * @param {Snapshot} snapshot
 * @param {Tree} tree
 * @param {Questions["outline"]} question
 * @param {(label: number) => boolean} [matches]
 */
export function outline(snapshot, tree, question, matches) {
  const { direction, zoom = [], minShare, maxRows } = question;
  const found = matches && tree.matchesFrom(direction, matches);
  /** @type {(branch: Branch, depth: number) => OutlineRow} */
  const rowOf = ({ label, total, next }, depth) => {
    let matched = 0;
    if (found) for (const [node, amount] of next) matched += found[node] * (direction === "up" ? amount : 1);
    return [depth, label, total, total - sum(next), matched];
  };
  const { top: whole, split } = branches(snapshot, tree, question);
  let top = whole;
  /** @type {OutlineRow[]} */
  const ancestors = [];
  for (const label of zoom) {
    const child = split(top).get(label);
    if (!child) break;
    ancestors.push(rowOf(top, ancestors.length));
    top = child;
  }
  /** @type {OutlineRow[]} */
  const rows = [];
  const pending = [{ branch: top, depth: 0 }];
  for (let next; (next = pending.pop());) {
    const { branch, depth } = next;
    rows.push(rowOf(branch, depth));
    if (direction === "up" && depth === DEEPEST_UPWARDS) continue;
    const children = [...split(branch).values()].filter(({ total }) => total >= minShare * top.total);
    children.sort((a, b) => a.total - b.total || labelOrder(snapshot, b.label, a.label));
    for (const child of children) pending.push({ branch: child, depth: depth + 1 });
  }
  // The sort is stable and no child outweighs its parent, so the largest rows still form a tree.
  const largest = new Set(rows.toSorted((a, b) => b[2] - a[2]).slice(0, maxRows));
  return { ancestors, rows: rows.filter((row) => largest.has(row)) };
}

/**
 * @param {Tree} tree
 * @param {"down" | "up"} direction
 * @param {(label: number) => boolean} [around]
 * @returns {Branch}
 */
function root(tree, direction, around) {
  // Upwards, a frame's own calls are divided among its callers.
  const fromLeaves = direction === "up" && (!around || tree.metric === "calls");
  const nodes = fromLeaves
    ? [...tree.self.keys()].filter((node) => tree.self[node] !== 0 && (around?.(tree.label[node]) ?? true))
    : around
      ? tree.outermost(around)
      : tree.children(0);
  const next = new Map(nodes.map((node) => [node, (fromLeaves ? tree.self : tree.total)[node]]));
  return { label: 0, total: sum(next), next };
}

/**
 * @param {Tree} tree
 * @param {Branch} branch
 * @param {"down" | "up"} direction
 */
function childrenOf(tree, branch, direction) {
  /** @type {Map<number, Branch>} */
  const children = new Map();
  for (const [node, amount] of branch.next) {
    const [label, parent] = [tree.label[node], tree.parent[node]];
    const child = children.get(label) ?? { label, total: 0, next: new Map() };
    children.set(label, child);
    child.total += amount;
    if (direction === "down") for (const below of tree.children(node)) child.next.set(below, tree.total[below]);
    else if (parent !== 0) child.next.set(parent, (child.next.get(parent) ?? 0) + amount);
  }
  return children;
}

/** @param {Map<number, number>} amounts */
function sum(amounts) {
  return [...amounts.values()].reduce((total, amount) => total + amount, 0);
}
