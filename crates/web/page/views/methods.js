// Every method, or every line, in a table that sorts.

import { h, message } from "../dom.js";
import { amount } from "../format.js";
import { costTable } from "../parts/cost-table.js";
import { matchedShare } from "../parts/widgets.js";

const FIRST_ROWS = 200;
const MAX_ROWS = 5000;

/** @type {import("../types.js").View} */
export const methods = {
  id: "methods",
  title: "Methods",
  async render(scene) {
    const { ask, state } = scene;
    const query = { ...scene.query, by: [state.query.by.includes("line") ? "line" : "code"] };
    const order = { sort: state.get("sort") ?? "self", reverse: state.has("reverse") };
    const limit = state.has("more") ? MAX_ROWS : FIRST_ROWS;
    const { rows, count, matched } = await ask("costs", { ...order, limit, search: state.get("search") }, query);
    if (count === 0) return message("No frame matches the search.");
    const shown = h("span", { class: "faint" }, `${amount(rows.length, "count")} of ${amount(count, "count")}`);
    const more = rows.length < count && limit < MAX_ROWS && h("a", { href: state.href({ more: true }) }, "Show more");
    return h(
      "div",
      {},
      h("div", { class: "bar tools" }, shown, more, matchedShare(scene, matched)),
      costTable(scene, rows, order),
    );
  },
};
