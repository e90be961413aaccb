// Every name with its change against the base, in a table that sorts.

import { h, message } from "../dom.js";
import { amount, labelText, pattern } from "../format.js";
import { askDiff, changeCell, changeHeading } from "../parts/changes.js";
import { frameName, toggle } from "../parts/widgets.js";

/** @import { DiffRow, View } from "../types.js" */

const COSTS = /** @type {const} */ (["self", "total"]);

/** @type {View} */
export const diffTable = {
  id: "changes",
  title: "Changes",
  suits: ({ base }) => base !== null,
  async render(scene) {
    const { state } = scene;
    const answer = await askDiff(scene);
    const [{ summary }, search] = [answer, state.get("search")];
    const [sort, matches] = [state.get("sort") === "total" ? "total" : "self", pattern("the search", search ?? "")];
    const size = (/** @type {DiffRow} */ row) => row[/** @type {typeof COSTS[number]} */ (sort)];
    const rows = answer.names
      .filter((row) => matches.test(labelText(row)) && (size(row).significant || !state.has("significant")))
      .sort((a, b) => +size(b).significant - +size(a).significant || Math.abs(size(b).delta) - Math.abs(size(a).delta));
    const headings = COSTS.flatMap((cost) => [
      h("th", { class: "figure" }, `${cost} before`),
      h("th", { class: "figure" }, "after"),
      h(
        "th",
        { class: "cost", "aria-sort": sort === cost && "descending" },
        h("a", { id: `sort-${cost}`, href: state.href({ sort: cost }) }, `change in ${cost}`),
      ),
    ]);
    const figure = (/** @type {number} */ value) => h("td", { class: "figure faint" }, amount(value, summary.unit));
    const line = (/** @type {DiffRow} */ row) =>
      h(
        "tr",
        {},
        COSTS.flatMap((cost) => [figure(row[cost].before), figure(row[cost].after), changeCell(summary, row[cost])]),
        h("td", { class: "name" }, h("a", { href: state.href({ view: "callers", frame: row.name }) }, frameName(row))),
      );
    const table = h(
      "table",
      { id: "changes", class: "costs" },
      h("thead", {}, h("tr", {}, headings, h("th", { class: "name" }, "name"))),
      h("tbody", {}, rows.map(line)),
    );
    return h(
      "div",
      {},
      changeHeading(scene, answer),
      h("div", { class: "bar tools" }, toggle(scene, "significant", "Only beyond noise", "Hide what chance explains")),
      rows.length > 0 ? table : message(search ? "No frame matches the search." : "Nothing changed beyond noise."),
    );
  },
};
