// The flame graph, and the icicle that is the same upside down.

import { fill, h } from "../dom.js";
import { callText, selfTitle } from "../parts/calls.js";
import { kindMeaning, legend, packageMeanings } from "../parts/colours.js";
import { FlameCanvas } from "../parts/flame-canvas.js";
import { steer } from "../parts/flame-input.js";
import { askOutline, framesOf, pathOf, shapeToggles } from "../parts/outline.js";
import { costText, frameLinks, frameName, matchedShare, toggle } from "../parts/widgets.js";
import { hasSelf, zoomTo } from "../state.js";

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
      showsSmaller: true,
      meaning,
    });
    const details = h("div", { id: "details", class: "bar", "aria-live": "polite" });
    listen(scene, graph, zoomed, details);
    scene.whenShown(() => graph.show());
    const tools = h(
      "div",
      { class: "bar wraps tools" },
      toggle(scene, "icicle", "Icicle", "Put the root at the top"),
      shapeToggles(scene),
      toggle(scene, "packages", "Colour by package", "Instead of by the kind of code"),
      zoomed.parent && h("a", { id: "unzoom", href: state.href({ zoom: null }) }, "Zoom out"),
      matchedShare(scene, outline.matched, zoomed),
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
  steer(graph, zoomed, {
    zoom: (frame) => scene.state.go(zoomTo(pathOf(frame))),
    tooltip: (frame) => [costsOf(scene, frame)],
    describe(frame) {
      const cost = h("span", { "data-value": frame.total }, costsOf(scene, frame));
      const next = frame.parent
        ? frameLinks(scene, frame.label)
        : h("span", { class: "faint" }, "Click a frame to zoom to it");
      fill(details, frameName(frame.label), cost, next);
    },
  });
}

/**
 * @param {Scene} scene
 * @param {Frame} frame
 */
function costsOf(scene, { total, self, calls }) {
  const costs =
    scene.state.has("invert") || !hasSelf(scene.query)
      ? costText(scene, total)
      : `total ${costText(scene, total)}, ${selfTitle(scene)} ${costText(scene, self)}`;
  return costs + callText(calls);
}
