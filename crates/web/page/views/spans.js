// How long each kind of span took, and the way into the slow ones.

import { h, message } from "../dom.js";
import { amount } from "../format.js";

/** @import { Scene, SpanStatistics, View } from "../types.js" */

const DURATIONS = /** @type {const} */ (["p50", "p99", "max", "total"]);

/** @type {View} */
export const spans = {
  id: "spans",
  title: "Spans",
  suits: ({ metrics }) => metrics.includes("span"),
  async render(scene) {
    const { list, fixed } = await scene.ask("spans", {}, scene.query);
    if (list.length === 0) return message("No span passes these filters.");
    const headings = [
      ...["count", ...DURATIONS].map((column) => h("th", { class: "figure" }, column)),
      h("th", {}, "span"),
      !fixed && h("th", { class: "inside" }, "What happened inside"),
    ];
    const rows = list.map((span) => row(scene, span, fixed));
    return h(
      "div",
      {},
      h("table", { id: "spans", class: "costs" }, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows)),
      fixed &&
        h(
          "p",
          { class: "faint" },
          "This table was made at the export, and does not follow the filters. " +
            "To look inside the slow spans, export again with --span NAME --slower-than p99.",
        ),
    );
  },
};

/**
 * @param {Scene} scene
 * @param {SpanStatistics} span
 * @param {boolean} fixed
 */
function row({ state }, span, fixed) {
  const cell = (/** @type {string} */ column, /** @type {number} */ value, /** @type {string} */ text) =>
    h("td", { class: "figure", "data-column": column, "data-value": value }, text);
  const link = (/** @type {string} */ text, /** @type {string | null} */ threshold) =>
    h("a", { href: state.href({ view: "flame", span: span.name, "slower-than": threshold, zoom: null }) }, text);
  return h(
    "tr",
    { "data-span": span.name },
    cell("count", span.count, amount(span.count, "count")),
    DURATIONS.map((column) => cell(column, span[column], amount(span[column], "nanoseconds"))),
    h("td", { title: span.name }, span.name),
    !fixed && h("td", {}, h("span", { class: "group" }, link("All", null), link("Slower than p99", "p99"))),
  );
}
