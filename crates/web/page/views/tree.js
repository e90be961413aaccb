// The call tree, or whichever tree the axes make.

import { h } from "../dom.js";
import { askOutline, framesOf, pathOf, shapeToggles } from "../parts/outline.js";
import { treeTable } from "../parts/tree-table.js";
import { matchedShare } from "../parts/widgets.js";
import { hasSelf, zoomTo } from "../state.js";

/** @type {import("../types.js").View} */
export const tree = {
  id: "tree",
  title: "Call tree",
  async render(scene) {
    const { state } = scene;
    const outline = await askOutline(scene, { minShare: 0.0002, maxRows: 3000 });
    const { zoomed } = framesOf(outline);
    const tools = h(
      "div",
      { class: "bar wraps tools" },
      shapeToggles(scene),
      zoomed.parent && [
        h("a", { href: state.href(zoomTo(pathOf(zoomed.parent))) }, "Up one level"),
        h("a", { href: state.href({ zoom: null }) }, "Whole tree"),
      ],
      matchedShare(scene, outline.matched, zoomed),
    );
    const showsSelf = !state.has("invert") && hasSelf(scene.query);
    return h("div", {}, tools, treeTable(scene, zoomed, { id: "tree", showsSelf, zooms: true }));
  },
};
