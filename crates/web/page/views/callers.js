// Who calls one frame, and what it calls.

import { h } from "../dom.js";
import { withFramePicker } from "../parts/frame-picker.js";
import { foldToggle, framesOf } from "../parts/outline.js";
import { treeTable } from "../parts/tree-table.js";

/** @import { Query, Scene, View } from "../types.js" */

/** @type {View} */
export const callers = {
  id: "callers",
  title: "Callers and callees",
  render(scene) {
    // The lines of one method would be as many frames.
    const by = new Set(scene.state.query.by.map((axis) => (axis === "line" ? "code" : axis)));
    const query = { ...scene.query, by: [...by] };
    return withFramePicker(scene, query, async (name) => {
      const sides = await Promise.all([side(scene, query, name, "up"), side(scene, query, name, "down")]);
      return h("div", { class: "sides" }, sides);
    });
  },
};

/**
 * @param {Scene} scene
 * @param {Query} query
 * @param {string} around
 * @param {"up" | "down"} direction
 */
async function side(scene, query, around, direction) {
  const outline = await scene.ask(
    "outline",
    { direction, around, fold: scene.state.has("fold"), minShare: 0.002, maxRows: 600 },
    query,
  );
  const [frame] = framesOf(outline).zoomed.children;
  const showsSelf = direction === "down" && scene.sums.metric === "calls";
  const [id, title] = direction === "up" ? ["callers", "Called by"] : ["callees", "Calls"];
  return h(
    "section",
    {},
    h("div", { class: "bar" }, h("h3", {}, title), direction === "down" && foldToggle(scene)),
    h("div", { id: `${id}-side`, class: "scrolls" }, treeTable(scene, frame, { id, showsSelf })),
  );
}
