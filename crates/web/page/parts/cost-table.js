// Names with their self and total.

import { h } from "../dom.js";
import { pickFrame } from "../state.js";
import { callCells, callHeadings, selfTitle } from "./calls.js";
import { costCell, frameName } from "./widgets.js";

/** @import { CostRow, Scene } from "../types.js" */

const MEANINGS = {
  self: "The cost of the frame's own code",
  total: "With all that it calls; recursion counts once",
  name: undefined,
};

/**
 * @param {Scene} scene
 * @param {CostRow[]} rows
 * @param {{ sort: string, reverse: boolean }} [order] With it, the headings sort.
 */
export function costTable(scene, rows, order) {
  const { state } = scene;
  const heading = (/** @type {keyof typeof MEANINGS} */ column) => {
    const isSorted = order?.sort === column;
    const isAscending = (column === "name") !== order?.reverse;
    const href = state.href({ sort: column, reverse: isSorted && !order.reverse });
    const attributes = {
      class: column === "name" ? "name" : "cost",
      title: MEANINGS[column],
      "aria-sort": isSorted && (isAscending ? "ascending" : "descending"),
    };
    const text = column === "self" ? selfTitle(scene) : column;
    return h("th", attributes, order ? h("a", { id: `sort-${column}`, href }, text) : text);
  };
  const row = (/** @type {CostRow} */ { label, self, total, calls }) =>
    h(
      "tr",
      {},
      costCell(scene, self),
      costCell(scene, total),
      calls && callCells(scene, calls),
      h(
        "td",
        { class: "name" },
        h("a", { href: state.href({ view: "callers", ...pickFrame(label) }) }, frameName(label)),
      ),
      h(
        "td",
        { class: "place" },
        label.file
          ? h(
              "a",
              { href: state.href({ view: "source", ...pickFrame(label) }), title: label.file },
              label.file.split("/").at(-1),
            )
          : label.module,
      ),
    );
  const headings = h(
    "tr",
    {},
    heading("self"),
    heading("total"),
    rows[0]?.calls && callHeadings(scene),
    heading("name"),
    h("th", { class: "place" }, "where"),
  );
  return h("table", { class: "costs" }, h("thead", {}, headings), h("tbody", {}, rows.map(row)));
}
