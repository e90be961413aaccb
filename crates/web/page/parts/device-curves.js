// What goes with the commands over time: bytes moved, live memory, power, and the threads' CPU time.

import { amount, offset } from "../format.js";
import { chartOf } from "./chart.js";

/** @import { Query, Range, Scene } from "../types.js" */
/** @typedef {{ title: string, values: number[], peak: number, text: (value: number) => string }} Curve */

const MOST_TRACKS = 64;

/**
 * `cpu` has each thread's share of a core.
 * @param {Scene} scene
 * @param {Range} range
 * @param {number} width
 */
export async function curvesOf(scene, range, width) {
  const { about, ask } = scene;
  const [chart, has] = [chartOf(scene, range, width), (/** @type {string} */ metric) => about.metrics.includes(metric)];
  const of = (/** @type {string} */ metric, /** @type {Query} */ times = { from: null, to: null }) => ({
    ...scene.query,
    by: [],
    metric,
    ...times,
  });
  const tracks = (/** @type {string} */ metric) =>
    has(metric) && ask("tracks", { ...chart, limit: MOST_TRACKS }, of(metric));
  // These are exact, and so can be cut finer than samples.
  const fine = { range, buckets: Math.floor(width / 4) };
  const sums = async (/** @type {string} */ metric) => {
    const { lanes } = has(metric) ? await ask("activity", fine, of(metric)) : { lanes: [] };
    return Array.from({ length: fine.buckets }, (_, bucket) =>
      lanes.reduce((sum, lane) => sum + lane.values[bucket], 0),
    );
  };
  const before = async (/** @type {string} */ metric) =>
    has(metric) && range.from > 0
      ? (await ask("sums", {}, of(metric, { from: null, to: offset(range.from) }))).total
      : 0;
  const [cpu, energy, moved, allocated, freed, allocatedBefore, freedBefore] = await Promise.all([
    tracks("cpu"),
    tracks("energy"),
    sums("transfer-bytes"),
    sums("device-alloc"),
    sums("device-freed"),
    before("device-alloc"),
    before("device-freed"),
  ]);
  let live = allocatedBefore - freedBefore;
  const bytes = (/** @type {number} */ value) => amount(value, "bytes");
  const seconds = (range.to - range.from) / fine.buckets / 1e9;
  const curves = [
    {
      title: "Bandwidth",
      values: moved.map((value) => value / seconds),
      text: (/** @type {number} */ value) => `${bytes(value)}/s`,
    },
    { title: "Device memory", values: allocated.map((value, bucket) => (live += value - freed[bucket])), text: bytes },
    ...(energy
      ? energy.lanes.map(({ values }, index) => ({
          title: energy.threads[index].name,
          values: values.map((value) => (1000 * value) / energy.width),
          text: (/** @type {number} */ watts) => `${watts.toFixed(1)} W`,
        }))
      : []),
  ];
  return {
    /** @type {Curve[]} */
    curves: curves.map((curve) => ({ ...curve, peak: Math.max(...curve.values) })).filter(({ peak }) => peak > 0),
    cpu: new Map(
      cpu
        ? cpu.lanes.map(({ values }, index) => [cpu.threads[index].tid, values.map((value) => value / cpu.width)])
        : [],
    ),
  };
}
