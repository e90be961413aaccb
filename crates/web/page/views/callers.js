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
    const query = { ...scene.query, by: ["code"] };
    return withFramePicker(scene, query, async (label) => {
      const sides = await Promise.all([side(scene, query, label, "up"), side(scene, query, label, "down")]);
      return h("div", { class: "sides" }, sides);
    });
  },
};

/**
 * @param {Scene} scene
 * @param {Query} query
 * @param {import("../types.js").Label} label
 * @param {"up" | "down"} direction
 */
async function side(scene, query, { name: around, file }, direction) {
  const outline = await scene.ask(
    "outline",
    { direction, around, file, fold: scene.state.has("fold"), minShare: 0.002, maxRows: 600 },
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
