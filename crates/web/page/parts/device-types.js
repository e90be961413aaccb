// The answers on accelerators, as the query crate's `device` module defines them. Null is what was not measured.

/** @typedef {number | null} Measure */
/** @typedef {"kernel" | "dispatch" | "copy_in" | "copy_out" | "copy_on_device" | "compile"} Part */
/** @typedef {Record<Part, Measure>} Split */
/** @typedef {Record<"mean" | "geometric_mean" | "median" | "p99" | "min" | "max" | "deviation" | "variation", number>} Statistics */
/** @typedef {Record<"allocations" | "allocated" | "live" | "peak", number>} Usage */

/**
 * @typedef {object} DeviceSummary
 * @property {Split} split
 * @property {Measure} wait
 * @property {(Split & { name: string } & Record<"bytes_in" | "bytes_out" | "executions" | "elapsed", Measure>)[]} graphs
 * @property {({ device: string, graph: string | null, task: string | null, name: string, launches: number,
 *   statistics: Statistics | null, path: string[] } & Record<"time" | "queued" | "energy", Measure>)[]} kernels
 * @property {({ device: string, name: string } & Record<"count" | "bytes" | "time" | "queued" | "bandwidth", Measure>)[]} transfers
 * @property {({ name: string, path: string[], time: Measure }
 *   & Record<"size" | "transfers" | "bytes_in" | "bytes_out" | "unchanged", number>)[]} buffers
 * @property {(Usage & { is_timed: boolean, paths: (Usage & { path: string[] })[] }) | null} memory
 * @property {{ meter: string, energy: number, mean: number, max: number }[]} power
 */

/**
 * One event, or `count` that are too close to be drawn apart. `name` and `path` are indexes of texts.
 * @typedef {{ start: number, duration: number, busy: number, count: number, metric: string, name: number,
 *   path: number, from: [lane: number, time: number] | null }} Block
 */

/** @typedef {{ name: string, process: string, tid: number, is_device: boolean, blocks: Block[] }} CommandLane */
/** @typedef {{ lanes: CommandLane[], hidden_lanes: number, texts: string[] }} Commands */

export {};
