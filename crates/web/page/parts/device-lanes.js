// A lane for each queue beside the threads that feed it, with an arrow from each call to its command.

import { h, pen } from "../dom.js";
import { amount } from "../format.js";
import { brush } from "./brush.js";
import { drawTimeAxis, eachBucket, valueAt } from "./chart.js";
import { legend, palette } from "./colours.js";
import { csvButton } from "./csv.js";
import { curvesOf } from "./device-curves.js";
import { PARTS, timeText } from "./device-tables.js";

/** @import { Range, Scene } from "../types.js" */
/** @import { Block, Commands } from "./device-types.js" */

/** The width of `.lane > :first-child` and the height of `.device .lane` in style/. */
const [GUTTER, LANE] = [270, 30];
const [MARGIN, AXIS_HEIGHT, MOST_BLOCKS] = [6, 18, 4000];
/** With fewer pixels for each, arrows would hide the commands. */
const PIXELS_PER_ARROW = 8;
const [KERNEL, , COPY_IN, COPY_OUT, ON_DEVICE, COMPILE] = PARTS;
const WAIT = { title: "Host waits", colour: "tint-red" };
const CPU = { title: "Host on CPU", colour: "tint-grey" };

/**
 * @param {Block} block
 * @param {string[]} texts
 */
function meaningOf({ metric, name }, texts) {
  if (metric === "transfer-time") return { "copy in": COPY_IN, "copy out": COPY_OUT }[texts[name]] ?? ON_DEVICE;
  return { "compile-time": COMPILE, "device-wait": WAIT }[metric] ?? KERNEL;
}

/**
 * @param {Block} block
 * @param {Range} range
 */
function clipped(block, { from, to }) {
  const start = Math.max(block.start, from);
  const duration = Math.min(block.start + block.duration, to) - start;
  return { ...block, start, duration, busy: Math.round(block.busy * (duration / block.duration || 0)) };
}

/**
 * It shows the query's range, so dragging zooms in.
 * @param {Scene} scene
 * @param {Range} span
 */
export async function commandTimeline(scene, span) {
  const { ask, state, sums } = scene;
  const [shown, width] = [sums.range && sums.range.from < sums.range.to ? sums.range : span, scene.width - GUTTER];
  const query = { ...scene.query, metric: null, by: [], from: null, to: null };
  const [all, { curves, cpu }] = await Promise.all([
    ask("commands", { range: shown, limit: MOST_BLOCKS }, query),
    curvesOf(scene, shown, width),
  ]);
  const isShown = (/** @type {Block} */ { start, duration }) => start < shown.to && start + duration >= shown.from;
  const inside = (/** @type {Block[]} */ blocks) => blocks.filter(isShown).map((block) => clipped(block, shown));
  const commands = { ...all, lanes: all.lanes.map((lane) => ({ ...lane, blocks: inside(lane.blocks) })) };
  const { lanes, texts } = commands;
  const canvas = h("canvas", { role: "img", "aria-label": "Commands over time" });
  const height = (lanes.length + curves.length) * LANE;
  const [context, colour] = [pen(canvas, scene.width, height + AXIS_HEIGHT), palette()];
  const x = (/** @type {number} */ time) => GUTTER + (width * (time - shown.from)) / (shown.to - shown.from);
  drawTimeAxis(scene, context, shown, { top: height, gutter: GUTTER });
  context.rect(GUTTER, 0, width, height);
  context.clip();
  const area = (/** @type {number} */ row, /** @type {number[]} */ values, /** @type {number} */ full) =>
    eachBucket(values, width, (value, left, barWidth) => {
      const barHeight = value > 0 ? Math.max(1, (LANE - MARGIN) * Math.min(1, value / full)) : 0;
      context.fillRect(GUTTER + left, (row + 1) * LANE - 2 - barHeight, barWidth, barHeight);
    });
  context.fillStyle = colour(CPU.colour);
  lanes.forEach(({ tid }, row) => area(row, cpu.get(tid) ?? [], 1));
  context.fillStyle = colour("bar");
  curves.forEach(({ values, peak }, index) => area(lanes.length + index, values, peak));
  drawBlocks(context, commands, x);
  const arrows = drawArrows(context, commands, x, width);

  const describe = (/** @type {number} */ share, /** @type {PointerEvent} */ { clientY }) => {
    const row = Math.floor((clientY - canvas.getBoundingClientRect().top) / LANE);
    const curve = curves[row - lanes.length];
    if (curve) return [`${curve.title}: ${curve.text(valueAt(curve.values, share))}`];
    const pointer = GUTTER + share * width;
    const block = lanes[row]?.blocks.findLast(
      ({ start, duration }) => x(start) - 2 <= pointer && pointer <= x(start + duration) + 2,
    );
    if (!block) return [];
    const name = block.metric === "device-wait" ? WAIT.title : texts[block.name];
    return [
      `${name}${block.count > 1 ? ` and ${amount(block.count - 1, "count")} more` : ""}: ${timeText(scene, block.busy)}`,
      block.from
        ? `started ${timeText(scene, block.start - block.from[1])} after its call on ${lanes[block.from[0]].name}`
        : "",
      texts[block.path],
    ];
  };
  const label = (/** @type {string} */ name, /** @type {string} */ title, /** @type {string} */ note) =>
    h(
      "div",
      { class: "lane" },
      h("div", { title }, h("span", { class: "member" }, name), h("span", { class: "faint" }, note)),
    );
  const busy = (/** @type {Block[]} */ blocks) =>
    timeText(
      scene,
      blocks.reduce((sum, block) => sum + block.busy, 0),
    );
  const meanings = lanes.flatMap(({ blocks }) => blocks.map((block) => meaningOf(block, texts)));
  return h(
    "section",
    { id: "commands", "data-arrows": arrows },
    h(
      "div",
      { class: "bar wraps tools" },
      h("h2", {}, "Commands"),
      h(
        "span",
        { class: "faint" },
        arrows > 0 ? "Drag to zoom in" : "Drag to zoom in, until arrows lead from each call to its command",
      ),
      shown.to - shown.from < span.to - span.from &&
        h("a", { href: state.href({ from: null, to: null }) }, "Show all time"),
      legend(cpu.size > 0 ? [...meanings, CPU] : meanings),
      csvButton("commands", () => rowsOf(commands)),
    ),
    h(
      "div",
      { class: "chart" },
      lanes.map(({ name, process, is_device, blocks }) =>
        label(name, `${name} in ${process}`, is_device ? busy(blocks) : "host"),
      ),
      curves.map(({ title, text, peak }) => label(title, title, `to ${text(peak)}`)),
      canvas,
      brush({ ...scene, sums: { ...sums, range: null } }, shown, GUTTER, describe),
    ),
    all.hidden_lanes > 0 &&
      h("p", { class: "faint" }, `${amount(all.hidden_lanes, "count")} lanes with fewer commands are not shown.`),
  );
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Commands} commands
 * @param {(time: number) => number} x
 */
function drawBlocks(context, { lanes, texts }, x) {
  const colour = palette();
  lanes.forEach(({ blocks, is_device }, row) => {
    // A thread's lane also shows its CPU time, behind and below these.
    const [top, height] = [row * LANE + MARGIN, is_device ? LANE - 2 * MARGIN : LANE / 3];
    for (const block of blocks) {
      const left = Math.max(x(block.start), GUTTER - 1);
      const width = x(block.start + block.duration) - left;
      context.globalAlpha = block.count > 1 ? Math.min(1, 0.35 + block.busy / block.duration) : 1;
      context.fillStyle = colour(meaningOf(block, texts).colour);
      context.fillRect(left, top, Math.max(1, width > 4 ? width - 1 : width), height);
      if (is_device && block.count === 1 && context.measureText(texts[block.name]).width + 8 < width) {
        context.fillStyle = "white";
        context.fillText(texts[block.name], left + 4, top + height / 2 + 1);
      }
    }
  });
  context.globalAlpha = 1;
}

/**
 * Returns how many it drew.
 * @param {CanvasRenderingContext2D} context
 * @param {Commands} commands
 * @param {(time: number) => number} x
 * @param {number} width
 */
function drawArrows(context, { lanes }, x, width) {
  const arrows = lanes.flatMap(({ blocks }, row) =>
    blocks.flatMap(({ from, start }) => (from ? { from, start, row } : [])),
  );
  if (arrows.length * PIXELS_PER_ARROW > width) return 0;
  context.strokeStyle = context.fillStyle = palette()("faint");
  for (const { from, start, row } of arrows) {
    const [tail, head] = [
      { x: x(from[1]), y: (from[0] + 0.6) * LANE },
      { x: x(start), y: row * LANE + MARGIN },
    ];
    const angle = Math.atan2(tail.y - head.y, tail.x - head.x);
    context.beginPath();
    context.moveTo(tail.x, tail.y);
    context.lineTo(head.x, head.y);
    context.stroke();
    context.beginPath();
    context.moveTo(head.x, head.y);
    for (const turn of [-0.45, 0.45])
      context.lineTo(head.x + 6 * Math.cos(angle + turn), head.y + 6 * Math.sin(angle + turn));
    context.fill();
  }
  return arrows.length;
}

/** @param {Commands} commands */
function rowsOf({ lanes, texts }) {
  const rows = lanes.flatMap(({ name: lane, blocks }) =>
    blocks.map(({ start, busy, count, metric, name, path }) => [
      lane,
      start,
      busy,
      count,
      metric,
      texts[name],
      texts[path],
    ]),
  );
  return [["lane", "start (ns)", "time (ns)", "count", "metric", "name", "call path"], ...rows];
}
