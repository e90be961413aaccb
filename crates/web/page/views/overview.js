// Where did the time go?

import { h } from "../dom.js";
import { amount, percent } from "../format.js";
import { activityChart } from "../parts/chart.js";
import { laneMeaning, swatch } from "../parts/colours.js";
import { costTable } from "../parts/cost-table.js";
import { findingItem } from "../parts/findings.js";

/** @import { Child } from "../dom.js" */
/** @import { Answers, Scene, View } from "../types.js" */

const TOP_METHODS = 10;

/** @type {View} */
export const overview = {
  id: "overview",
  title: "Overview",
  showsTime: true,
  async render(scene) {
    const { about, ask, state, sums } = scene;
    const query = { ...scene.query, by: ["code"] };
    const [costs, chart, split, findings, metrics] = await Promise.all([
      ask("costs", { sort: "self", limit: TOP_METHODS, search: state.get("search") }, query),
      about.span && activityChart(scene, about.span, { height: 110, gutter: 84 }),
      ask("split", {}, query),
      ask("findings", {}, { from: query.from, to: query.to }),
      ask("metrics", {}, { ...query, metric: null }),
    ]);
    const hint = "Drag to pick a range for every view; click to clear it";
    const title = sums.metric === "cpu" ? "CPU" : sums.metric;
    return h(
      "div",
      { class: "overview" },
      about.warnings.map((warning) => h("p", { class: "warning wide" }, `Warning: ${warning}`)),
      h(
        "section",
        { class: "wide" },
        chart ? [heading(`${title} over time`, hint), chart] : heading("Whose work it is"),
        splitBar(scene, split),
      ),
      h(
        "section",
        {},
        heading("Top methods", h("a", { href: state.href({ view: "methods" }) }, "All methods")),
        costTable(scene, costs.rows),
      ),
      h("section", {}, findingList(scene, findings), metrics.length > 1 && metricList(scene, metrics)),
    );
  },
};

/**
 * @param {string} title
 * @param {Child} [note]
 */
function heading(title, note) {
  return h("div", { class: "bar" }, h("h2", {}, title), note && h("span", { class: "faint" }, note));
}

/**
 * @param {Scene} scene
 * @param {Answers["split"]} lanes
 */
function splitBar({ sums }, lanes) {
  const parts = lanes.map(({ name, values: [value] }) => ({ name, value, meaning: laneMeaning(name) }));
  const segments = parts.map(({ value, meaning }) =>
    h("span", { "--colour": `var(--${meaning.colour})`, "--grow": value / sums.total }),
  );
  const items = parts.map(({ name, value, meaning }) =>
    h(
      "span",
      { "data-name": name, "data-value": value },
      swatch(meaning),
      `${meaning.title} `,
      h("strong", {}, percent(value, sums.total)),
      h("span", { class: "faint" }, ` ${amount(value, sums.unit)}`),
    ),
  );
  return h("div", { id: "split" }, h("div", { class: "segments" }, segments), h("div", { class: "legend" }, items));
}

/**
 * @param {Scene} scene
 * @param {Answers["findings"]} findings
 */
function findingList(scene, { list, absence, fixed }) {
  const { state } = scene;
  const note = fixed && (state.has("from") || state.has("to")) && "for the whole profile";
  const none = note ? "An exported file has no findings for a range: open the profile with ascribe view." : absence;
  return h(
    "div",
    {},
    heading("Findings", note),
    list.length > 0
      ? h(
          "ul",
          { id: "findings" },
          list.map((finding) => findingItem(scene, finding)),
        )
      : h("p", { class: "faint" }, none),
  );
}

/**
 * @param {Scene} scene
 * @param {Answers["metrics"]} metrics
 */
function metricList({ state }, metrics) {
  const links = metrics.map(({ name, unit, total }) =>
    h(
      "a",
      { class: "chip", href: state.href({ metric: name }), "data-name": name, "data-value": total },
      `${name} ${amount(total, unit)}`,
    ),
  );
  return h("div", {}, heading("Metrics"), h("div", { id: "metrics", class: "bar wraps" }, links));
}
