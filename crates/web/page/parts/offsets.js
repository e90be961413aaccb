// Where in a variable its cost lies: offset against time, and offset against thread.

import { h, pen } from "../dom.js";
import { amount, offset, percent } from "../format.js";
import { eachBucket } from "./chart.js";
import { palette } from "./colours.js";
import { hideTooltip, showTooltip } from "./tooltip.js";
import { costText } from "./widgets.js";

/** @import { Answers, Range, Scene } from "../types.js" */
/** @typedef {{ id: string, title: string, columns: number[][], name: (column: number) => string }} Plot */

const [HEIGHT, GUTTER, AXIS_HEIGHT, TOP, GAP] = [128, 56, 18, 7, 18];
/** The samples whose address survives are no fair pick of the others. */
const LEAST_KNOWN = 0.5;
const TIME_SHARE = 0.62;
/** A cell with any cost stays visible beside the costliest. */
const FAINTEST = 0.18;

/**
 * @param {Scene} scene Its sums are the variable's.
 * @param {Answers["positions"]} positions
 * @param {Range} range
 * @param {number} [size]
 */
export function offsetPlots(scene, { overTime, threads }, range, size) {
  const placed = threads.filter(({ parts }) => parts.length > 0);
  if (placed.length === 0) return h("p", { class: "faint" }, "No offset into it is known.");
  const known = overTime.flat().reduce((sum, value) => sum + value, 0);
  const share = `The offset is known for ${percent(known, scene.sums.total)} of its cost`;
  if (known < LEAST_KNOWN * scene.sums.total)
    return h("p", { class: "faint" }, `${share}, which is too little to draw.`);
  const buckets = overTime[0].length;
  const time = (/** @type {number} */ bucket) =>
    offset(Number((range.from + ((range.to - range.from) * bucket) / buckets).toPrecision(3)));
  const thread = (/** @type {number} */ column) => {
    const { tid, rank } = placed[column];
    return rank === null ? `${tid}` : `${tid}, rank ${rank}`;
  };
  const columns = overTime[0].map((_, bucket) => overTime.map((part) => part[bucket]));
  const plots = [
    { id: "over-time", title: "Offset against time", columns, name: time },
    { id: "by-thread", title: "Offset against thread", columns: placed.map(({ parts }) => parts), name: thread },
  ];
  const widths = [TIME_SHARE, 1 - TIME_SHARE].map((share) => Math.floor((scene.width - GAP) * share));
  return h(
    "div",
    { class: "offsets" },
    plots.map((plot, index) =>
      h(
        "section",
        { id: plot.id },
        h("h3", {}, plot.title),
        heatMap(scene, plot, widths[index], size),
        index === 0 && h("p", { class: "faint" }, `${share}.`),
      ),
    ),
  );
}

/**
 * Each column runs from the variable's start, at the bottom, to its end.
 * @param {Scene} scene
 * @param {Plot} plot
 * @param {number} fullWidth
 * @param {number} [size]
 */
function heatMap(scene, { title, columns, name }, fullWidth, size) {
  const [width, parts] = [fullWidth - GUTTER, columns[0].length];
  const place = (/** @type {number} */ part) =>
    size ? amount(Math.round((size * part) / parts), "bytes") : percent(part, parts);
  const describe = (/** @type {MouseEvent} */ event) => {
    const column = Math.floor(((event.offsetX - GUTTER) / width) * columns.length);
    const part = Math.floor(((TOP + HEIGHT - event.offsetY) / HEIGHT) * parts);
    const value = columns[column]?.[part];
    if (value === undefined) return hideTooltip();
    showTooltip(event, [name(column), `${place(part)} to ${place(part + 1)}`, costText(scene, value)]);
  };
  const cells = columns.flat();
  const canvas = h("canvas", {
    role: "img",
    "aria-label": title,
    "data-value": cells.reduce((sum, value) => sum + value, 0),
    onpointermove: describe,
    onpointerleave: hideTooltip,
  });
  const [context, colour] = [pen(canvas, fullWidth, TOP + HEIGHT + AXIS_HEIGHT), palette()];
  const peak = cells.reduce((most, value) => Math.max(most, value), 1);
  const y = (/** @type {number} */ part) => TOP + HEIGHT - Math.round((HEIGHT * part) / parts);
  context.fillStyle = colour("panel");
  context.fillRect(GUTTER, TOP, width, HEIGHT);
  let labelledTo = 0;
  eachBucket(columns, width, (values, x, columnWidth, column) => {
    const gap = columnWidth > 12 ? 2 : 0;
    context.fillStyle = colour("blue");
    values.forEach((value, part) => {
      context.globalAlpha = value === 0 ? 0 : FAINTEST + ((1 - FAINTEST) * value) / peak;
      context.fillRect(GUTTER + x, y(part + 1), columnWidth - gap, y(part) - y(part + 1));
    });
    context.globalAlpha = 1;
    const end = x + context.measureText(name(column)).width + 4;
    if (x < labelledTo || end > width) return;
    context.fillStyle = colour("faint");
    context.fillRect(GUTTER + x, TOP + HEIGHT, 1, 5);
    context.fillText(name(column), GUTTER + x + 4, TOP + HEIGHT + 11);
    labelledTo = end + 24;
  });
  context.fillStyle = colour("faint");
  context.textAlign = "right";
  for (const part of [0, parts / 2, parts]) context.fillText(place(part), GUTTER - 6, y(part));
  return canvas;
}
