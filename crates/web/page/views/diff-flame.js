// A flame graph whose colours say what changed against the base.

import { fill, h, message } from "../dom.js";
import { labelText, searchTest } from "../format.js";
import { CHANGES, askDiff, changeHeading, changeMeaning, changeText } from "../parts/changes.js";
import { legend } from "../parts/colours.js";
import { FlameCanvas } from "../parts/flame-canvas.js";
import { steer } from "../parts/flame-input.js";
import { framesOf } from "../parts/outline.js";
import { frameLinks, frameName, toggle } from "../parts/widgets.js";
import { hasSelf } from "../state.js";

/** @import { Frame } from "../parts/outline.js" */
/** @import { DiffRow, OutlineRow, View } from "../types.js" */

/** @type {View} */
export const diffFlame = {
  id: "diff",
  title: "Diff graph",
  compares: true,
  suits: ({ base }) => base !== null,
  async render(scene) {
    const { state, width } = scene;
    const answer = await askDiff(scene);
    const [search, isGone] = [state.get("search"), answer.tree[0]?.total.after === 0];
    const side = state.has("before") || isGone ? "before" : "after";
    const matches = search ? searchTest(search, answer.tree.map(labelText)) : undefined;
    const rows = answer.tree.filter(({ total }) => total[side] > 0);
    const labels = rows.map((row) => ({ ...row, matched: matches?.(labelText(row)) }));
    const sides = toggle(scene, "before", "Widths of the base", "Show the frames that have gone");
    if (rows[0]?.depth !== 0) return message("This side is empty. ", sides);
    const keys = pathKeys(rows);
    const { frames, zoomed } = framesOf({
      ...around(rows, Math.max(0, keys.indexOf(state.get("within") ?? "")), side),
      labels,
    });
    const graph = new FlameCanvas(frames, zoomed, {
      width,
      icicle: state.has("icicle"),
      searching: search !== undefined,
      meaning: (label) => changeMeaning(/** @type {DiffRow} */ (label).total),
    });
    const textOf = (/** @type {Frame} */ { id }, /** @type {"total" | "self"} */ cost) =>
      `${cost} ${changeText(answer.summary, rows[id][cost])}`;
    const details = h("div", { id: "details", class: "bar", "aria-live": "polite" });
    steer(graph, zoomed, {
      zoom: ({ id }) => state.go({ within: id > 0 && keys[id] }),
      tooltip: (frame) => [textOf(frame, "total"), hasSelf(scene.query) ? textOf(frame, "self") : ""],
      describe: (frame) =>
        fill(
          details,
          frameName(frame.label),
          h("span", { "data-value": rows[frame.id].total.delta }, textOf(frame, "total")),
          frame.parent ? frameLinks(scene, frame.label) : h("span", { class: "faint" }, "Click a frame to zoom to it"),
        ),
    });
    scene.whenShown(() => graph.show());
    const tools = h(
      "div",
      { class: "bar wraps tools" },
      toggle(scene, "icicle", "Icicle", "Put the root at the top"),
      sides,
      zoomed.parent && h("a", { id: "unzoom", href: state.href({ within: null }) }, "Zoom out"),
      legend(Object.values(CHANGES)),
    );
    return h("div", { class: "column" }, changeHeading(scene, answer), tools, graph.element, details);
  },
};

/**
 * A hash of each row's path, which stays the same when filters or the side change.
 * @param {DiffRow[]} rows
 */
function pathKeys(rows) {
  const path = [0];
  return rows.map((row) => {
    const mix = (/** @type {number} */ hash, /** @type {string} */ letter) =>
      Math.imul(hash ^ letter.charCodeAt(0), 0x01000193) >>> 0;
    path[row.depth + 1] = [...`;${labelText(row)}`].reduce(mix, path[row.depth]);
    return path[row.depth + 1].toString(36);
  });
}

/**
 * The ancestors and the subtree of one row, as an outline whose labels are the rows' indexes.
 * @param {DiffRow[]} rows
 * @param {number} zoomed
 * @param {"before" | "after"} side
 */
function around(rows, zoomed, side) {
  const level = rows[zoomed].depth;
  /** @type {(id: number, depth: number) => OutlineRow} */
  const outlineRow = (id, depth) => [depth, id, rows[id].total[side], rows[id].self[side]];
  /** @type {OutlineRow[]} */
  const ancestors = [];
  rows.slice(0, zoomed).forEach(({ depth }, id) => depth < level && (ancestors[depth] = outlineRow(id, depth)));
  const end = rows.findIndex(({ depth }, id) => id > zoomed && depth <= level);
  const inside = rows.slice(zoomed, end < 0 ? undefined : end);
  return {
    ancestors,
    rows: inside.map(({ depth }, offset) => outlineRow(zoomed + offset, depth - level)),
    matched: null,
  };
}
