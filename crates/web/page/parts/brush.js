// Dragging over a chart picks the time range of the query.

import { h } from "../dom.js";
import { amount, offset } from "../format.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Range, Scene } from "../types.js" */

const SHORTEST_DRAG = 3;

/**
 * A layer for the plot area of a positioned parent. It veils the time outside the range; a click clears the range.
 * @param {Scene} scene
 * @param {Range} shown
 * @param {number} gutter The pixels left of the plot.
 * @param {(share: number, event: PointerEvent) => string[]} describe The tooltip at a share of the plot's width.
 */
export function brush({ state, sums, width: sceneWidth }, shown, gutter, describe) {
  const [width, length] = [sceneWidth - gutter, shown.to - shown.from];
  const clamp = (/** @type {number} */ share) => Math.min(1, Math.max(0, share));
  const shareAt = (/** @type {PointerEvent} */ event) =>
    clamp((event.clientX - layer.getBoundingClientRect().left) / width);
  // Round times keep the URL short, and fall on the slices of an exported file.
  const step = 10 ** Math.floor(Math.log10(Math.max(1, length / width)));
  const timeAt = (/** @type {PointerEvent} */ event) => {
    const share = shareAt(event);
    const round = { 0: Math.floor, 1: Math.ceil }[share] ?? Math.round;
    return Math.max(0, round((shown.from + share * length) / step) * step);
  };
  const mark = (/** @type {Range} */ { from, to }) => {
    layer.classList.add("picked");
    layer.style.setProperty("--from", `${100 * clamp((from - shown.from) / length)}%`);
    layer.style.setProperty("--to", `${100 * clamp((to - shown.from) / length)}%`);
  };
  /** @type {{ x: number, time: number } | undefined} */
  let anchor;
  const dragged = (/** @type {PointerEvent} */ event) => {
    if (!anchor || Math.abs(event.clientX - anchor.x) < SHORTEST_DRAG) return undefined;
    const time = timeAt(event);
    return time === anchor.time ? undefined : { from: Math.min(anchor.time, time), to: Math.max(anchor.time, time) };
  };
  const layer = h("div", {
    class: "brush",
    "--gutter": `${gutter}px`,
    "--width": `${width}px`,
    onpointerdown: (/** @type {PointerEvent} */ event) => {
      if (event.button !== 0) return;
      anchor = { x: event.clientX, time: timeAt(event) };
      layer.setPointerCapture(event.pointerId);
    },
    onpointermove: (/** @type {PointerEvent} */ event) => {
      const range = dragged(event);
      if (!range) return showTooltip(event, [`at ${offset(timeAt(event))}`, ...describe(shareAt(event), event)]);
      mark(range);
      showTooltip(event, [
        `${offset(range.from)} to ${offset(range.to)}`,
        amount(range.to - range.from, "nanoseconds"),
      ]);
    },
    onpointerup: (/** @type {PointerEvent} */ event) => {
      const range = dragged(event);
      if (anchor) state.go({ from: range && offset(range.from), to: range && offset(range.to) });
      anchor = undefined;
    },
    onpointercancel: () => (anchor = undefined),
    onpointerleave: hideTooltip,
  });
  if (sums.range && (state.has("from") || state.has("to"))) mark(sums.range);
  return layer;
}
