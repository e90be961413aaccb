// The flame graph, and the icicle that is the same upside down.

import { fill, h } from "../dom.js";
import { labelText } from "../format.js";
import { kindMeaning, legend, packageMeanings } from "../parts/colours.js";
import { FlameCanvas } from "../parts/flame-canvas.js";
import { askOutline, framesOf, pathOf, shapeToggles } from "../parts/outline.js";
import { hideTooltip, showTooltip } from "../parts/tooltip.js";
import { costText, frameLinks, frameName, matchedShare, toggle } from "../parts/widgets.js";
import { zoomTo } from "../state.js";

/** @import { Frame } from "../parts/outline.js" */
/** @import { Scene, View } from "../types.js" */

const NARROWEST_PIXELS = 2;
const MAX_FRAMES = 15_000;

/** @type {View} */
export const flame = {
  id: "flame",
  title: "Flame graph",
  async render(scene) {
    const { state, width } = scene;
    const outline = await askOutline(scene, { minShare: NARROWEST_PIXELS / width, maxRows: MAX_FRAMES });
    const { frames, zoomed } = framesOf(outline);
    const meaning = state.has("packages") ? packageMeanings(frames.slice(zoomed.depth)) : kindMeaning;
    const graph = new FlameCanvas(frames, zoomed, {
      width,
      icicle: state.has("icicle"),
      searching: state.has("search"),
      meaning,
    });
    const details = h("div", { id: "details", class: "bar", "aria-live": "polite" });
    listen(scene, graph, zoomed, details);
    scene.whenShown(() => {
      graph.show();
      if (document.activeElement === document.body) graph.canvas.focus({ preventScroll: true });
    });
    const tools = h(
      "div",
      { class: "bar wraps tools" },
      toggle(scene, "icicle", "Icicle", "Put the root at the top"),
      shapeToggles(scene),
      toggle(scene, "packages", "Colour by package", "Instead of by the kind of code"),
      zoomed.parent && h("a", { id: "unzoom", href: state.href({ zoom: null }) }, "Zoom out"),
      matchedShare(scene, outline.matched),
      legend(Object.values(outline.labels).map(meaning)),
    );
    return h("div", { class: "column" }, tools, graph.element, details);
  },
};

/**
 * @param {Scene} scene
 * @param {FlameCanvas} graph
 * @param {Frame} zoomed
 * @param {HTMLElement} details
 */
function listen(scene, graph, zoomed, details) {
  const { canvas } = graph;
  let current = zoomed;
  const zoom = (/** @type {Frame} */ frame) => scene.state.go(zoomTo(pathOf(frame)));
  const describe = () => {
    const cost = h("span", { "data-value": current.total }, costsOf(scene, current));
    const next = current.parent
      ? frameLinks(scene, current.label)
      : h("span", { class: "faint" }, "Click a frame to zoom to it");
    fill(details, frameName(current.label), cost, next);
  };
  describe();
  canvas.addEventListener("mousemove", (event) => {
    const frame = graph.frameAt(event);
    canvas.style.cursor = frame ? "pointer" : "";
    if (!frame) return hideTooltip();
    const { label } = frame;
    showTooltip(event, [
      h("strong", {}, labelText(label)),
      costsOf(scene, frame),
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
    describe();
  });
}

/**
 * @param {Scene} scene
 * @param {Frame} frame
 */
function costsOf(scene, { total, self }) {
  return scene.state.has("invert")
    ? costText(scene, total)
    : `total ${costText(scene, total)}, self ${costText(scene, self)}`;
}
