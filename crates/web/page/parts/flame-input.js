// The pointer and the keys on a flame graph.

import { h } from "../dom.js";
import { labelText } from "../format.js";
import { kindMeaning } from "./colours.js";
import { hideTooltip, showTooltip } from "./tooltip.js";

/** @import { Frame } from "./outline.js" */

/**
 * @param {import("./flame-canvas.js").FlameCanvas} graph
 * @param {Frame} zoomed
 * @param {object} actions
 * @param {(frame: Frame) => void} actions.zoom
 * @param {(frame: Frame) => unknown} actions.describe Shows the frame that the keys are on.
 * @param {(frame: Frame) => string[]} actions.tooltip The lines under a frame's name.
 */
export function steer(graph, zoomed, { zoom, describe, tooltip }) {
  const { canvas } = graph;
  let current = zoomed;
  describe(current);
  canvas.addEventListener("mousemove", (event) => {
    const frame = graph.frameAt(event);
    canvas.style.cursor = frame ? "pointer" : "";
    if (!frame) return hideTooltip();
    const { label } = frame;
    showTooltip(event, [
      h("strong", {}, labelText(label)),
      ...tooltip(frame),
      [kindMeaning(label).title, label.module, label.file].filter(Boolean).join(" · "),
    ]);
  });
  canvas.addEventListener("mouseleave", hideTooltip);
  canvas.addEventListener("click", (event) => {
    const frame = graph.frameAt(event);
    if (frame) zoom(frame);
  });
  canvas.addEventListener("keydown", (event) => {
    if (event.altKey || !/^(Arrow|Enter$)/.test(event.key)) return;
    event.preventDefault();
    if (event.key === "Enter") return zoom(current);
    current = graph.neighbour(current, event.key) ?? current;
    graph.mark(current);
    describe(current);
  });
}
