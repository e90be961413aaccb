// A frame's source file, with the cost of each line.

import { h, message } from "../dom.js";
import { withFramePicker } from "../parts/frame-picker.js";
import { costCell } from "../parts/widgets.js";

/** @import { Answers, Scene, View } from "../types.js" */

/** Of a longer file, only the lines this near to the hottest are shown. */
const LINES_AROUND = 2000;

/** @type {View} */
export const source = {
  id: "source",
  title: "Source",
  render(scene) {
    const query = { ...scene.query, by: ["code"] };
    return withFramePicker(
      scene,
      query,
      async (frame) => listing(scene, await scene.ask("source", { frame }, query)),
      ({ file }) => file !== "",
    );
  },
};

/**
 * @param {Scene} scene
 * @param {Answers["source"]} source
 */
function listing(scene, { file, hottest, lines, found }) {
  if (!found && lines.length === 0) {
    return message("The profile has no line numbers for this frame. Native code needs debug information (-g).");
  }
  const costs = new Map(lines.map(([line, total, self]) => [line, { total, self }]));
  const texts = found?.text.replace(/\r?\n$/, "").split(/\r?\n/) ?? [];
  const near = texts.map((_, index) => index + 1).filter((line) => Math.abs(line - hottest) <= LINES_AROUND);
  const numbers = [...new Set([...near, ...costs.keys()])].sort((a, b) => a - b);
  const [fullTotal, fullSelf] = [1, 2].map((column) => Math.max(...lines.map((cells) => cells[column])));
  const row = (/** @type {number} */ line) => {
    const { self, total } = costs.get(line) ?? { self: 0, total: 0 };
    return h(
      "tr",
      { id: `line-${line}`, class: line === hottest && "hottest" },
      costCell(scene, self, fullSelf),
      costCell(scene, total, fullTotal),
      h("td", { class: "number" }, String(line)),
      h("td", { class: "code" }, texts[line - 1]),
    );
  };
  const headings = h(
    "tr",
    {},
    h("th", { class: "cost" }, "self"),
    h("th", { class: "cost" }, "total"),
    h("th", { class: "number" }, "line"),
    h("th", { class: "code" }, found?.path ?? file),
  );
  const table = h(
    "table",
    { id: "source", class: "costs" },
    h("thead", {}, headings),
    h("tbody", {}, numbers.map(row)),
  );
  const scroller = h("div", { class: "scrolls", tabindex: 0 }, table);
  scene.whenShown(() =>
    scroller.scrollTo({
      top: (document.getElementById(`line-${hottest}`)?.offsetTop ?? 0) - scroller.clientHeight / 3,
    }),
  );
  const missing = `${file || "The source"} was not found. To see it here, give ascribe --source with its directory or source jar.`;
  return h("div", { class: "column" }, !found && h("p", { class: "warning" }, missing), scroller);
}
