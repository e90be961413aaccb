// The profile inside an exported file, as src/snapshot.rs writes it.

/** @import { About, Finding, Label, Query, SpanLane, SpanStatistics, Thread, Unit } from "../types.js" */

/**
 * @typedef {{ name: string, unit: Unit } & Record<"step" | "duration" | "context" | "code"  | "value" | "samples", number[]>} Series
 */

/**
 * @typedef {object} Snapshot
 * @property {About} about
 * @property {number} origin
 * @property {Query} start
 * @property {Finding[]} findings
 * @property {Record<string, import("../types.js").Plan>} plans
 * @property {{ by: string[], answer: import("../types.js").Answers["diff"] }[]} diffs
 * @property {SpanStatistics[]} spans
 * @property {import("../parts/device-types.js").DeviceSummary | null} device
 * @property {import("../parts/device-types.js").Commands} commands
 * @property {SpanLane[]} spanLanes
 * @property {Thread[]} threads
 * @property {[name: string, kind: string | null, module: string, file: string][]} symbols
 * @property {Record<"symbol" | "line" | "name", number[]>} labels
 * @property {Record<"back" | "label", number[]>} nodes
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
 * By name and line.
 * @param {Snapshot} snapshot
 * @param {number} a
 * @param {number} b
 */
export function labelOrder({ labels, symbols }, a, b) {
  const [first, second] = [symbols[labels.symbol[a]][0], symbols[labels.symbol[b]][0]];
  return first === second ? labels.line[a] - labels.line[b] : first < second ? -1 : 1;
}
