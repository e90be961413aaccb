// A thread's spans on the timeline, nested in rows.

import { h, pen } from "../dom.js";
import { amount } from "../format.js";
import { palette } from "./colours.js";

/** @import { Range, SpanLane, SpanMark } from "../types.js" */

const ROW_HEIGHT = 15;
const COLOURS = ["tint-sky", "tint-orange", "tint-green", "tint-purple", "tint-yellow", "tint-red"];
const TEXT_PADDING = 3;

/**
 * @param {SpanLane} lane
 * @param {Range} shown
 * @param {number} width
 */
export function spanRow({ thread, marks }, shown, width) {
  const [canvas, colour, scale] = [h("canvas"), palette(), width / (shown.to - shown.from)];
  const context = pen(canvas, width, ROW_HEIGHT * (1 + marks.reduce((most, { depth }) => Math.max(most, depth), 0)));
  for (const { from, to, depth, name } of marks) {
    const [left, right] = [Math.max(0, (from - shown.from) * scale), Math.min(width, (to - shown.from) * scale)];
    const top = depth * ROW_HEIGHT;
    context.fillStyle = colour(colourOf(name));
    // The last pixel stays free, so that neighbours can be told apart.
    context.fillRect(left, top, Math.max(1, right - left - 1), ROW_HEIGHT - 1);
    if (right - left > 8 * TEXT_PADDING && context.measureText(name).width < right - left - 2 * TEXT_PADDING) {
      context.fillStyle = colour("on-tint");
      context.fillText(name, left + TEXT_PADDING, top + ROW_HEIGHT / 2);
    }
  }
  const count = marks.reduce((sum, mark) => sum + mark.count, 0);
  const head = h(
    "div",
    { title: `Spans of ${thread.name}, thread ${thread.tid}`, "data-spans": thread.name, "data-value": count },
    h("span", { class: "member" }, `↳ ${thread.name}`),
    h("span", { class: "faint" }, `${amount(count, "count")} spans`),
  );
  const describe = (/** @type {number} */ share) => {
    const time = shown.from + share * (shown.to - shown.from);
    const near = marks.filter(({ from, to }) => from <= time && time <= Math.max(to, from + 1 / scale));
    return [`${thread.name} (${thread.tid})`, ...near.map(describeMark)];
  };
  return { element: h("div", { class: "lane" }, head, canvas), describe };
}

/** @param {SpanMark} mark */
function describeMark({ name, count, longest }) {
  const others = count > 1 ? `, the longest of ${amount(count, "count")} spans` : "";
  return `${name}: ${amount(longest, "nanoseconds")}${others}`;
}

/**
 * The same in every lane and at every zoom.
 * @param {string} name
 */
function colourOf(name) {
  let hash = 0;
  for (let index = 0; index < name.length; index++) hash = (hash * 31 + name.charCodeAt(index)) % 65521;
  return COLOURS[hash % COLOURS.length];
}
