// A frame's source file, with the cost of each line.

import { h, message } from "../dom.js";
import { selfTitle } from "../parts/calls.js";
import { withFramePicker } from "../parts/frame-picker.js";
import { costCell } from "../parts/widgets.js";

/** @import { Answers, Scene, View } from "../types.js" */

/** Of a longer file, only the lines this near to the hottest are shown. */
const LINES_AROUND = 2000;
const SMALLEST_VARIABLE = 0.002;
const VARIABLE_ROWS = 5000;

/** @type {View} */
export const source = {
  id: "source",
  title: "Source",
  render(scene) {
    const query = { ...scene.query, by: ["code"] };
    return withFramePicker(
      scene,
      query,
      async ({ name: frame, file }) => {
        const source = await scene.ask("source", { frame, file: scene.state.get("file") ?? file }, query);
        const hottest = Number(scene.state.get("at")) || source.hottest;
        return listing(scene, { ...source, hottest }, await variablesByLine(scene, source.file));
      },
      ({ file }) => file !== "",
    );
  },
};

/**
 * The variables that each line of a file accesses itself, the costliest first.
 * @param {Scene} scene
 * @param {string} file
 */
async function variablesByLine({ about, ask, query, sums }, file) {
  /** @type {Map<number, string[]>} */
  const found = new Map();
  if (!about.axes.includes("variable")) return found;
  const metric = sums.metric === "cpu" && about.metrics.includes("memory") ? "memory" : sums.metric;
  const question = { direction: /** @type {const} */ ("up"), minShare: SMALLEST_VARIABLE, maxRows: VARIABLE_ROWS };
  const { rows, labels } = await ask("outline", question, { ...query, metric, by: ["line", "variable"] });
  /** @type {{ line: number, name: string, total: number }[]} */
  const uses = [];
  let name = "";
  for (const [depth, id, total] of rows) {
    if (depth === 1) name = labels[id].name;
    if (depth === 2 && labels[id].file === file && name !== "[unknown]")
      uses.push({ line: labels[id].line, name, total });
  }
  for (const use of uses.sort((a, b) => b.total - a.total))
    found.set(use.line, [...(found.get(use.line) ?? []), use.name]);
  return found;
}

/**
 * @param {Scene} scene
 * @param {Answers["source"]} source
 * @param {Map<number, string[]>} variables
 */
function listing(scene, { file, hottest, lines, found }, variables) {
  if (!found && lines.length === 0) {
    return message("The profile has no line numbers for this frame. Native code needs debug information (-g).");
  }
  const costs = new Map(lines.map(([line, total, self]) => [line, { total, self }]));
  const texts = found?.text.replace(/\r?\n$/, "").split(/\r?\n/) ?? [];
  const near = texts.map((_, index) => index + 1).filter((line) => Math.abs(line - hottest) <= LINES_AROUND);
  const numbers = [...new Set([...near, ...costs.keys()])].sort((a, b) => a - b);
  const [fullTotal, fullSelf] = [1, 2].map((column) => Math.max(...lines.map((cells) => cells[column])));
  const chip = (/** @type {string} */ variable) =>
    h("a", { class: "chip", href: scene.state.href({ view: "variables", variable }) }, variable);
  const row = (/** @type {number} */ line) => {
    const { self, total } = costs.get(line) ?? { self: 0, total: 0 };
    return h(
      "tr",
      { id: `line-${line}`, class: line === hottest && "hottest" },
      costCell(scene, self, fullSelf),
      costCell(scene, total, fullTotal),
      h("td", { class: "number" }, String(line)),
      h("td", { class: "code" }, texts[line - 1], variables.get(line)?.map(chip)),
    );
  };
  const headings = h(
    "tr",
    {},
    h("th", { class: "cost" }, selfTitle(scene)),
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
