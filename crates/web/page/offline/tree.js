// A selection grouped by a list of axes. Node 0 is the root, and a parent comes before its children.

import { isCallStack } from "../state.js";
import { checkAxis } from "./parse.js";
import { isNative, nodeLabel } from "./snapshot.js";

/** @import { Snapshot } from "./snapshot.js" */

const LONGEST_CYCLE = 8;

export class Tree {
  parent = [0];
  label = [0];
  self = [0];
  total = [0];
  /** These two are 0 where there is none. */
  #firstChild = [0];
  #nextSibling = [0];
  /** @type {Map<number, number>} */
  #byParentAndLabel = new Map();
  #snapshot;
  #folds;
  #hidesNative;

  /**
   * @param {Snapshot} snapshot
   * @param {import("./select.js").Selection} selection
   * @param {string[]} by
   * @param {boolean} folds Whether a repeating cycle of calls is kept only once.
   */
  constructor(snapshot, { hits, metric, hidesNative }, by, folds) {
    this.#hidesNative = hidesNative;
    this.metric = metric;
    by.forEach((axis) => checkAxis(snapshot, axis));
    this.#snapshot = snapshot;
    this.#folds = folds;
    const levels = by.map((axis) => ({ axis, keys: snapshot.contexts.keys[axis], copies: new Map() }));
    for (const { event, value } of hits) {
      let end = 0;
      for (const { axis, keys, copies } of levels) {
        const key = keys ? keys[event.context] : -event.code;
        end = key < 0 ? this.#copyPath(end, -key, axis, copies) : this.#child(end, key);
      }
      this.self[end] += value;
    }
    this.total = [...this.self];
    for (let node = this.total.length - 1; node > 0; node--) this.total[this.parent[node]] += this.total[node];
  }

  /** @param {number} node */
  children(node) {
    const children = [];
    for (let child = this.#firstChild[node]; child; child = this.#nextSibling[child])
      if (this.total[child] !== 0) children.push(child);
    return children;
  }

  /**
   * The nodes whose label passes `test`, and none of whose ancestors' does.
   * @param {(label: number) => boolean} test
   */
  outermost(test) {
    const [inside, found] = [new Uint8Array(this.label.length), /** @type {number[]} */ ([])];
    for (let node = 1; node < inside.length; node++) {
      inside[node] = inside[this.parent[node]] || Number(test(this.label[node]));
      if (inside[node] && !inside[this.parent[node]]) found.push(node);
    }
    return found;
  }

  /** @param {(label: number) => boolean} test */
  matched(test) {
    return this.outermost(test).reduce((sum, node) => sum + this.total[node], 0);
  }

  /**
   * For each node, the cost of the matches at or below it. Upwards, 1 if there is a match at or above it.
   * @param {"down" | "up"} direction
   * @param {(label: number) => boolean} test
   */
  matchesFrom(direction, test) {
    const found = this.label.map(() => 0);
    for (let node = 1; direction === "up" && node < found.length; node++)
      found[node] = found[this.parent[node]] || Number(test(this.label[node]));
    for (let node = found.length - 1; direction === "down" && node > 0; node--) {
      if (test(this.label[node])) found[node] = this.total[node];
      found[this.parent[node]] += found[node];
    }
    return found;
  }

  /**
   * The self and total of each slot, which labels may share. Recursion counts once.
   * @param {(label: number) => number | undefined} slotOf
   */
  costs(slotOf) {
    /** @type {Map<number, { self: number, total: number, onPath: number }>} */
    const costs = new Map();
    // A negative entry leaves the node.
    const pending = this.children(0);
    for (let entry; (entry = pending.pop());) {
      const slot = slotOf(this.label[Math.abs(entry)]);
      if (slot !== undefined) {
        const cost = costs.get(slot) ?? { self: 0, total: 0, onPath: 0 };
        costs.set(slot, cost);
        if (entry > 0) cost.self += this.self[entry];
        if (entry > 0 && cost.onPath === 0) cost.total += this.total[entry];
        cost.onPath += Math.sign(entry);
      }
      if (entry > 0) for (const next of [-entry, ...this.children(entry)]) pending.push(next);
    }
    return costs;
  }

  /**
   * @param {number} base
   * @param {number} path
   * @param {string} axis
   * @param {Map<number, number>} copies Where the copy of a path under a base ends.
   */
  #copyPath(base, path, axis, copies) {
    const { back } = this.#snapshot.nodes;
    const uncopied = [];
    for (; path !== 0 && !copies.has(base * back.length + path); path -= back[path]) uncopied.push(path);
    let end = copies.get(base * back.length + path) ?? base;
    for (const node of uncopied.reverse()) {
      const label = nodeLabel(this.#snapshot, node, axis);
      const isHidden = this.#hidesNative && isCallStack(axis) && isNative(this.#snapshot, node);
      if (!isHidden) end = (this.#folds && this.#earlierTurn(end, label)) || this.#child(end, label);
      copies.set(base * back.length + node, end);
    }
    return end;
  }

  /**
   * If `label` under `parent` would complete the second turn of a cycle, the end of the first turn.
   * @param {number} parent
   * @param {number} label
   */
  #earlierTurn(parent, label) {
    const [labels, path] = [[label], [0]];
    for (let node = parent; node !== 0 && path.length < 2 * LONGEST_CYCLE; node = this.parent[node]) {
      labels.push(this.label[node]);
      path.push(node);
    }
    const repeats = (/** @type {number} */ cycle) =>
      labels.slice(0, cycle).every((each, index) => each === labels[cycle + index]);
    return path.find((_, cycle) => cycle > 0 && labels[cycle] === label && repeats(cycle));
  }

  /**
   * @param {number} parent
   * @param {number} label
   */
  #child(parent, label) {
    const key = parent * this.#snapshot.labels.line.length + label;
    const known = this.#byParentAndLabel.get(key);
    if (known) return known;
    const node = this.parent.push(parent) - 1;
    this.label.push(label);
    this.self.push(0);
    this.#firstChild.push(0);
    this.#nextSibling.push(this.#firstChild[parent]);
    this.#firstChild[parent] = node;
    this.#byParentAndLabel.set(key, node);
    return node;
  }
}
