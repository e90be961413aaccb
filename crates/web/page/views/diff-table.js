// Every name with its change against the base, in a table that sorts.

import { h, message } from "../dom.js";
import { amount, exactly, labelText, searchTest } from "../format.js";
import { askDiff, changeCell, changeHeading } from "../parts/changes.js";
import { frameName, toggle } from "../parts/widgets.js";
import { isCallStack } from "../state.js";

/** @import { DiffRow, View } from "../types.js" */

const COSTS = /** @type {const} */ (["self", "total"]);

/** @type {View} */
export const diffTable = {
  id: "changes",
  title: "Changes",
  compares: true,
  suits: ({ base }) => base !== null,
  async render(scene) {
    const { state } = scene;
    // An axis below the code would take all of its self time.
    const { by } = state.query;
    const answer = await askDiff(scene, {
      ...scene.query,
      by: by.slice(0, by.findIndex(isCallStack) + 1 || undefined),
    });
    const [{ summary }, search] = [answer, state.get("search")];
    const sort = state.get("sort") === "total" ? "total" : "self";
    const matches = searchTest(search ?? "", answer.names.map(labelText));
    const size = (/** @type {DiffRow} */ row) => row[/** @type {typeof COSTS[number]} */ (sort)];
    const rows = answer.names
      .filter((row) => matches(labelText(row)) && (size(row).significant || !state.has("significant")))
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
    // What is gone has no callers here, and the graph shows those that it had.
    const hrefOf = (/** @type {DiffRow} */ { name, kind, total }) => {
      if (!kind || !by.some(isCallStack)) return undefined;
      return state.href(total.after === 0 ? { view: "diff", focus: exactly(name) } : { view: "callers", frame: name });
    };
    const line = (/** @type {DiffRow} */ row) =>
      h(
        "tr",
        {},
        COSTS.flatMap((cost) => [figure(row[cost].before), figure(row[cost].after), changeCell(summary, row[cost])]),
        h("td", { class: "name" }, h("a", { href: hrefOf(row) }, frameName(row))),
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
