// One query: its plan, its operators over time and its generated source. The URL's `operator` is selected in all three.

import { h, message } from "../dom.js";
import { amount, exactly, percent, searchTest } from "../format.js";
import { CHANGES, changeText } from "../parts/changes.js";
import { legend } from "../parts/colours.js";
import { changesOf, costsOf } from "../parts/plan-costs.js";
import { perRow, planGraph } from "../parts/plan-graph.js";
import { operatorLanes } from "../parts/plan-lanes.js";
import { generatedSource } from "../parts/plan-listing.js";
import { costText } from "../parts/widgets.js";

/** @import { Operator, Picked } from "../parts/plan-costs.js" */
/** @import { Changes } from "../parts/plan-graph.js" */
/** @import { Scene, Stage, View } from "../types.js" */

const LISTED = 200;
const OUTLINE = /** @type {const} */ ({ direction: "down", minShare: 0, maxRows: 10_000 });
const SHOWN_EXPRESSIONS = 4;
const LEAST_EXPRESSION = 0.01;

/** @type {View} */
export const plan = {
  id: "plan",
  title: "Plan",
  showsTime: true,
  suits: ({ axes }) => axes.includes("operator"),
  async render(scene) {
    const queries = await queriesOf(scene);
    const name = (queries.find((query) => query.name === scene.state.get("plan")) ?? queries.at(0))?.name;
    if (name === undefined)
      return message(
        `No operator ${scene.state.has("search") ? "matches the search" : "has a cost under this query"}.`,
      );
    const item = (/** @type {(typeof queries)[number]} */ query, /** @type {number} */ index) =>
      h(
        "a",
        {
          id: `pick-${index}`,
          href: scene.state.href({ plan: query.name, operator: null, listing: null, line: null }),
          title: query.name,
          "aria-current": query.name === name && "true",
        },
        h("span", { class: "faint" }, percent(query.total, scene.sums.total)),
        h("span", { class: "frame" }, h("span", { class: "member" }, query.name)),
      );
    const list = h(
      "nav",
      { id: "queries", class: "scrolls", "aria-label": "Queries" },
      queries.slice(0, LISTED).map(item),
    );
    // As `#view-plan .picker` in style/plan.css divides it.
    const width = Math.floor(scene.width - Math.max(180, 0.18 * scene.width) - 18);
    return h("div", { class: "picker" }, list, await detail({ ...scene, width }, await pick(scene, name)));
  },
};

/**
 * Those that pass the search, the costliest first. A query stays in the list while a range holds none of its cost.
 * @param {Scene} scene
 */
async function queriesOf({ ask, state, query }) {
  const [ranged, whole] = await Promise.all([
    ask("outline", OUTLINE, { ...query, by: ["operator"] }),
    ask("outline", { ...OUTLINE, search: state.get("search") }, { ...query, by: ["operator"], from: null, to: null }),
  ]);
  const totals = new Map(ranged.rows.flatMap(([depth, label, total]) => (depth === 1 ? [[label, total]] : [])));
  const roots = whole.rows.filter(([depth, label]) => depth === 1 && whole.labels[label].kind !== "marker");
  return roots
    .filter(([, label, , , below]) => !state.has("search") || whole.labels[label].matched || below)
    .map(([, label]) => ({ name: whole.labels[label].name, total: totals.get(label) ?? 0 }))
    .sort((a, b) => b.total - a.total);
}

/**
 * Without an operator in the URL, the costliest is selected. One that matches the search comes before both.
 * @param {Scene} scene
 * @param {string} name
 * @returns {Promise<Picked>}
 */
async function pick({ ask, state, query: own }, name) {
  const query = { ...own, by: ["operator"], where: [...(own.where ?? []), `operator=${exactly(name)}`] };
  const [described, outline] = await Promise.all([ask("plan", { name }, {}), ask("outline", OUTLINE, query)]);
  const costs = costsOf(described.steps, outline);
  const named = costs.operators.find((operator) => operator.name === state.get("operator"));
  const namesOf = (/** @type {Operator} */ operator) => [operator.name, ...operator.expressions.keys()];
  const matches = searchTest(state.get("search") ?? "", costs.operators.flatMap(namesOf));
  const ranked = [...(named ? [named] : []), ...costs.operators.toSorted((a, b) => b.cost - a.cost)];
  return {
    name,
    query,
    plan: described,
    ...costs,
    selected: ranked.find((operator) => namesOf(operator).some(matches)) ?? ranked[0],
  };
}

/**
 * @param {Scene} scene
 * @param {Picked} picked
 */
async function detail(scene, picked) {
  const { range, elapsed, steps } = picked.plan;
  const shown = range && range.from < range.to ? range : scene.about.span;
  const [lanes, source, diff] = await Promise.all([
    shown && operatorLanes(scene, picked, shown),
    generatedSource(scene, picked),
    scene.about.base === null ? undefined : changesOf(scene, picked),
  ]);
  const graph = h("div", { id: "graph", class: "scrolls" }, planGraph(scene, picked, diff), stageTable(scene, picked));
  scene.whenShown(() => graph.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" }));
  const note = steps.length === 0 ? "Its plan is not in the profile" : "Redder costs more; rows flow upwards";
  return h(
    "div",
    { class: "detail" },
    h(
      "div",
      { class: "bar" },
      h("h2", { id: "query", class: "member" }, picked.name),
      h("span", { id: "query-total", "data-value": picked.total }, costText(scene, picked.total)),
      elapsed !== null && h("span", { class: "faint" }, `${amount(elapsed, "nanoseconds")} elapsed`),
    ),
    lanes,
    picked.selected && selection(scene, picked, picked.selected, diff),
    h(
      "div",
      { class: "sides" },
      h(
        "section",
        {},
        h(
          "div",
          { class: "bar" },
          h("h2", {}, "Plan"),
          diff ? legend(Object.values(CHANGES)) : h("span", { class: "faint" }, note),
        ),
        graph,
      ),
      h("section", {}, source),
    ),
  );
}

/**
 * The selected operator's figures, and the ways to the levels around it.
 * @param {Scene} scene
 * @param {Picked} picked
 * @param {Operator} operator
 * @param {Changes} [diff]
 */
function selection(scene, picked, operator, diff) {
  const { name, cost, rows_in, expressions } = operator;
  const where = [...(picked.query.where ?? []), `operator=${exactly(name)}`];
  const link = (/** @type {string} */ text, /** @type {string} */ view, /** @type {string} */ by) =>
    cost !== 0 && h("a", { href: scene.state.href({ view, by, where }) }, text);
  const notable = [...expressions].filter(([, part]) => part >= LEAST_EXPRESSION * cost);
  const costliest = notable.sort((a, b) => b[1] - a[1]).slice(0, SHOWN_EXPRESSIONS);
  const [change, each] = [diff?.changes.get(name), perRow(scene, picked, operator)];
  return h(
    "div",
    { id: "operator" },
    h(
      "div",
      { class: "bar wraps" },
      h("strong", {}, name),
      h("span", {}, diff && change ? changeText(diff.answer.summary, change) : amount(cost, scene.sums.unit)),
      rows_in !== null && h("span", {}, `${amount(rows_in, "count")} rows in`),
      each && h("span", {}, each),
      operator.fell_back && h("span", { class: "warning" }, "not fused"),
      costliest.map(([expression, part]) => h("span", { class: "chip" }, `${expression} ${percent(part, cost)}`)),
    ),
    h(
      "div",
      { class: "bar" },
      h("span", { class: "faint member", title: operator.detail }, operator.detail),
      link("Flame graph", "flame", "code"),
      link("Methods", "methods", "code"),
      scene.about.axes.includes("task") && link("Tasks", "tree", "task"),
    ),
  );
}

/**
 * @param {Scene} scene
 * @param {Picked} picked
 */
function stageTable({ sums }, { plan: { stages }, stages: costs }) {
  const [time, bytes] = /** @type {const} */ (["nanoseconds", "bytes"]);
  /** @type {Record<string, (stage: Stage) => string>} */
  const columns = {
    stage: ({ name }) => name.replace(/^stage /, ""),
    [sums.metric]: ({ name }) => amount(costs.get(name) ?? 0, sums.unit),
    elapsed: ({ elapsed }) => amount(elapsed, time),
    tasks: ({ tasks }) => amount(tasks, "count"),
    spill: ({ spilled }) => amount(spilled, bytes),
    "shuffle in": ({ shuffle_read }) => amount(shuffle_read, bytes),
    "shuffle out": ({ shuffle_written }) => amount(shuffle_written, bytes),
    "fetch wait": ({ fetch_wait }) => amount(fetch_wait, time),
    GC: ({ gc }) => amount(gc, time),
  };
  const headings = Object.keys(columns).map((title) => h("th", {}, title));
  const cells = (/** @type {Stage} */ stage) => Object.values(columns).map((text) => h("td", {}, text(stage)));
  const rows = stages.map((stage) => h("tr", {}, cells(stage)));
  const table = h(
    "table",
    { id: "stages", class: "costs" },
    h("thead", {}, h("tr", {}, headings)),
    h("tbody", {}, rows),
  );
  return stages.length > 0 && table;
}
