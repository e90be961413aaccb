// Turns the rows of an `outline` answer into linked frames.

import { toggle } from "./widgets.js";

/** @import { Answers, Label, PerCall, Scene } from "../types.js" */

/**
 * @typedef {object} Frame
 * @property {number} id Its label's.
 * @property {Label} label
 * @property {number} depth
 * @property {number} total
 * @property {number} self
 * @property {number} matchedBelow What its children, shown or not, hold of the search's matches.
 * @property {number} start The total of what lies left of it, within the zoomed frame.
 * @property {PerCall} [calls]
 * @property {Frame} [parent]
 * @property {Frame[]} children
 */

/**
 * All frames in preorder, the ancestors of the zoomed one included.
 * @param {Answers["outline"]} outline
 */
export function framesOf({ ancestors, rows, labels, calls }) {
  /** @type {Frame[]} */
  const path = [];
  const frames = [...ancestors, ...rows].map(([level, id, total, self, matchedBelow = 0], index) => {
    const depth = index < ancestors.length ? level : level + ancestors.length;
    const parent = path[depth - 1];
    const before = parent?.children.at(-1);
    const start = before ? before.start + before.total : (parent?.start ?? 0);
    const costs = { total, self, matchedBelow, calls: calls?.[index] };
    path[depth] = { id, label: labels[id], depth, ...costs, start, parent, children: [] };
    parent?.children.push(path[depth]);
    return path[depth];
  });
  return { frames, zoomed: frames[ancestors.length] };
}

/**
 * The children of a frame that are too small to be listed, taken together.
 * @param {Frame} frame
 */
export function smallerOnes({ start, total, self, matchedBelow, children }) {
  const rest = { start, total: total - self, matched: matchedBelow };
  for (const child of children) {
    rest.start += child.total;
    rest.total -= child.total;
    rest.matched -= child.label.matched ? child.total : child.matchedBelow;
  }
  return rest;
}

/**
 * The labels from the root to a frame.
 * @param {Frame} frame
 */
export function pathOf(frame) {
  const path = [];
  for (let step = frame; step.parent; step = step.parent) path.push(step.id);
  return path.reverse();
}

/**
 * The tree that the flame graph and the call tree both show.
 * @param {Scene} scene
 * @param {{ minShare: number, maxRows: number }} limits
 */
export function askOutline({ ask, state, query }, limits) {
  const direction = state.has("invert") ? "up" : "down";
  return ask(
    "outline",
    { direction, fold: state.has("fold"), zoom: state.zoom, search: state.get("search"), ...limits },
    query,
  );
}

/** @param {Scene} scene */
export function foldToggle(scene) {
  return toggle(scene, "fold", "Fold recursion", "Show a repeating cycle of calls once");
}

/** @param {Scene} scene */
export function shapeToggles(scene) {
  return [
    toggle(scene, "invert", "Invert", "Start from the frames that were running, and go on to their callers (i)"),
    foldToggle(scene),
  ];
}
