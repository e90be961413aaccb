// The profile inside an exported file, as src/snapshot.rs writes it.

/** @import { About, Finding, Label, Query, SpanLane, SpanStatistics, Thread, Unit } from "../types.js" */

/**
 * @typedef {{ name: string, unit: Unit } & Record<"step" | "duration" | "context" | "code"  | "value" | "samples", number[]>} Series
 */

/**
 * @typedef {object} Snapshot
 * @property {About} about
 * @property {Query} start
 * @property {Finding[]} findings
 * @property {string} absence
 * @property {Record<string, import("../types.js").Plan>} plans
 * @property {{ by: string[], answer: import("../types.js").Answers["diff"] }[]} diffs
 * @property {SpanStatistics[]} spans
 * @property {import("../parts/device-types.js").DeviceSummary | null} device
 * @property {import("../parts/device-types.js").Commands} commands
 * @property {SpanLane[]} spanLanes
 * @property {Thread[]} threads
 * @property {[name: string, kind: string | null, module: string, file: string][]} symbols
 * @property {Record<"symbol" | "line" | "name", number[]>} labels
 * @property {Record<"back" | "label" | "own", number[]> & { noJava: number }} nodes
 * @property {{ thread: number[], category: number[], keys: Record<string, number[]> }} contexts
 * @property {Series[]} series
 * @property {Record<string, { path: string, text: string }>} sources
 */

/**
 * @param {string} base64
 * @returns {Promise<Snapshot>}
 */
export function readSnapshot(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/**
 * @param {Snapshot} snapshot
 * @param {number} id
 * @returns {Label}
 */
export function labelOf({ labels, symbols }, id) {
  const [name, kind, module, file] = symbols[labels.symbol[id]];
  return { name, kind, module, file, line: labels.line[id] };
}

/**
 * @param {Snapshot} snapshot
 * @param {number} node
 * @param {string} axis
 */
export function nodeLabel({ labels, nodes }, node, axis) {
  return axis === "line" ? nodes.label[node] : labels.name[nodes.label[node]];
}

/**
 * Remembers what `test` said of each label.
 * @param {Snapshot} snapshot
 * @param {(label: Label) => boolean} test
 */
export function labelTest(snapshot, test) {
  /** @type {(boolean | undefined)[]} */
  const known = new Array(snapshot.labels.line.length);
  return (/** @type {number} */ id) => (known[id] ??= test(labelOf(snapshot, id)));
}

/**
 * Whether `--java` hides a node.
 * @param {Snapshot} snapshot
 * @param {number} node
 */
export function isNative({ labels, nodes, symbols }, node) {
  return ["native", "kernel", "stub", "jit"].includes(symbols[labels.symbol[labels.name[nodes.label[node]]]][1] ?? "");
}

/**
 * By name, line and file.
 * @param {Snapshot} snapshot
 * @param {number} a
 * @param {number} b
 */
export function labelOrder({ labels, symbols }, a, b) {
  const [first, second] = [symbols[labels.symbol[a]], symbols[labels.symbol[b]]];
  const order = (/** @type {string} */ one, /** @type {string} */ other) => (one === other ? 0 : one < other ? -1 : 1);
  return order(first[0], second[0]) || labels.line[a] - labels.line[b] || order(first[3], second[3]);
}
