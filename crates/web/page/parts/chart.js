// The metric over time, stacked by whose work it is.

import { h, pen } from "../dom.js";
import { amount, offset } from "../format.js";
import { brush } from "./brush.js";
import { laneMeaning, palette } from "./colours.js";

/** @import { Answers, Range, Scene } from "../types.js" */

const PIXELS_PER_BUCKET = 4;
/** With fewer samples in a bucket, a chart shows mostly their rounding. */
const SAMPLES_PER_BUCKET = 10;
const AXIS_HEIGHT = 18;
const PIXELS_PER_TICK = 90;

/**
 * @param {Scene} scene
 * @param {Range} range
 * @param {number} width
 */
export function chartOf({ about }, range, width) {
  const buckets = Math.min(
    width / PIXELS_PER_BUCKET,
    (range.to - range.from) / (SAMPLES_PER_BUCKET * about.resolution),
  );
  return { range, buckets: Math.max(1, Math.floor(buckets)) };
}

/**
 * It shows all of `shown`, with the query's own range marked on it.
 * @param {Scene} scene
 * @param {Range} shown
 * @param {{ height: number, gutter: number }} size Without a gutter it has no scale.
 */
export async function activityChart(scene, shown, { height, gutter }) {
  const query = { ...scene.query, by: [], from: null, to: null };
  const activity = await scene.ask("activity", chartOf(scene, shown, scene.width - gutter), query);
  const describe = (/** @type {number} */ share) => describeActivity(scene, activity, share);
  return h(
    "div",
    { class: "chart" },
    activityCanvas(scene, activity, shown, { height, gutter }),
    brush(scene, shown, gutter, describe),
  );
}

/**
 * @param {Scene} scene
 * @param {Answers["activity"]} activity
 * @param {Range} shown
 * @param {{ height: number, gutter: number }} size
 */
export function activityCanvas(scene, { lanes, width: bucketWidth }, shown, { height, gutter }) {
  const canvas = h("canvas", { role: "img", "aria-label": `${scene.sums.metric} over time` });
  const [context, colour, width] = [pen(canvas, scene.width, height + AXIS_HEIGHT), palette(), scene.width - gutter];
  const totals = lanes[0]?.values.map((_, bucket) => lanes.reduce((sum, lane) => sum + lane.values[bucket], 0)) ?? [];
  const [peak, top] = [Math.max(1, ...totals), gutter ? 8 : 0];
  const y = (/** @type {number} */ value) => height - ((height - top) * value) / peak;
  if (gutter && height) {
    const perRate = scene.sums.unit === "nanoseconds" ? bucketWidth : bucketWidth / 1e9;
    const step = roundStep(peak / perRate / 4) * perRate;
    context.textAlign = "right";
    for (let value = step; value <= peak * 1.001; value += step) {
      context.fillStyle = colour("line");
      context.fillRect(gutter, Math.round(y(value)), width, 1);
      context.fillStyle = colour("faint");
      context.fillText(rate(scene, value, bucketWidth), gutter - 8, y(value));
    }
  }
  const bases = totals.map(() => 0);
  for (const { name, values } of lanes) {
    context.fillStyle = colour(laneMeaning(name).colour);
    eachBucket(values, width, (value, x, barWidth, bucket) => {
      const base = bases[bucket];
      bases[bucket] += value;
      context.fillRect(gutter + x, y(base + value), barWidth, y(base) - y(base + value));
    });
  }
  drawTimeAxis(scene, context, shown, { top: height, gutter });
  return canvas;
}

/**
 * @param {Scene} scene
 * @param {CanvasRenderingContext2D} context
 * @param {Range} shown
 * @param {{ top: number, gutter: number }} place
 */
export function drawTimeAxis(scene, context, shown, { top, gutter }) {
  const width = scene.width - gutter;
  const [length, tick] = [shown.to - shown.from, roundStep(((shown.to - shown.from) * PIXELS_PER_TICK) / width)];
  context.textAlign = "left";
  context.fillStyle = palette()("faint");
  context.fillRect(gutter, top, width, 0.5);
  for (let time = Math.ceil(shown.from / tick) * tick; time < shown.to; time += tick) {
    const [x, text] = [Math.round(gutter + (width * (time - shown.from)) / length), offset(time)];
    context.fillRect(x, top, 1, 5);
    if (x + 4 + context.measureText(text).width < scene.width) context.fillText(text, x + 4, top + 11);
  }
}

/**
 * @param {Scene} scene
 * @param {Answers["activity"]} activity
 * @param {number} share Of the chart's width.
 */
export function describeActivity(scene, { lanes, width }, share) {
  const present = lanes.filter(({ values }) => valueAt(values, share) !== 0);
  return present.map(({ name, values }) => `${laneMeaning(name).title}: ${rate(scene, valueAt(values, share), width)}`);
}

/**
 * A bucket's value as a rate. Time per time is a number of cores or threads.
 * @param {Scene} scene
 * @param {number} value
 * @param {number} bucketWidth
 */
export function rate({ about, sums }, value, bucketWidth) {
  if (about.levels.includes(sums.metric)) return amount(value, sums.unit);
  if (sums.unit !== "nanoseconds") return `${amount((value * 1e9) / bucketWidth, sums.unit)}/s`;
  const count = Number((value / bucketWidth).toPrecision(3));
  return `${count} ${sums.metric === "cpu" ? "core" : "thread"}${count === 1 ? "" : "s"}`;
}

/**
 * @template T
 * @param {T[]} values
 * @param {number} share
 */
export function valueAt(values, share) {
  return values[Math.min(values.length - 1, Math.floor(share * values.length))];
}

/**
 * Gives each bucket whole pixels, so that no seams show between them.
 * @template T
 * @param {T[]} values
 * @param {number} width
 * @param {(value: T, x: number, width: number, bucket: number) => void} draw
 */
export function eachBucket(values, width, draw) {
  const edge = (/** @type {number} */ bucket) => Math.round((bucket * width) / values.length);
  values.forEach((value, bucket) => draw(value, edge(bucket), edge(bucket + 1) - edge(bucket), bucket));
}

/**
 * The smallest of 1, 2, 5, 10, .. that is at least `size`.
 * @param {number} size
 */
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * ([1, 2, 5].find((factor) => factor * power >= size) ?? 10);
}
