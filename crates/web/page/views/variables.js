// Each variable: where it is allocated, its fields, the lines that access it, and which part of it who touches when.

import { h, message } from "../dom.js";
import { amount, exactly, labelText, percent } from "../format.js";
import { chartOf } from "../parts/chart.js";
import { offsetPlots } from "../parts/offsets.js";
import { costCell, costText, frameName } from "../parts/widgets.js";
import { pickFrame } from "../state.js";

/** @import { Child } from "../dom.js" */
/** @import { Answers, CostRow, Query, Scene, View } from "../types.js" */

const LISTED = 100;
const ROWS = 8;
const UNKNOWN = "[unknown]";
const METRICS = ["memory", "latency", "first-touch", "peak", "alloc", "live"];
const CERTAIN = ["reported", "exact", "slice"];
/** The list's share of the width in style/picker.css, its least width, and the gap beside it. */
const [LIST_SHARE, LIST_WIDTH, GAP] = [0.22, 200, 18];

/** @type {View} */
export const variables = {
  id: "variables",
  title: "Variables",
  suits: ({ axes, metrics }) => axes.includes("variable") && metrics.some((metric) => METRICS.includes(metric)),
  async render(whole) {
    const { about, ask, state } = whole;
    const metric = [whole.sums.metric, ...METRICS].find(
      (name) => METRICS.includes(name) && about.metrics.includes(name),
    );
    const query = { ...whole.query, metric, by: ["variable"] };
    const width = whole.width - Math.max(LIST_WIDTH, whole.width * LIST_SHARE) - 2 * GAP;
    const scene = { ...whole, query, width, sums: await ask("sums", {}, query) };
    const { rows } = await ask("costs", { sort: "self", limit: LISTED, search: state.get("search") }, query);
    if (rows.length === 0) return message("No variable matches the search.");
    const picked = rows.find(({ label }) => label.name === state.get("variable")) ?? rows[0];
    const item = (/** @type {CostRow} */ row) =>
      h(
        "a",
        {
          href: state.href({ variable: row.label.name }),
          "aria-current": row === picked && "true",
          "data-name": row.label.name,
          "data-value": row.total,
        },
        h("span", { class: "faint" }, percent(row.total, scene.sums.total)),
        frameName({ ...row.label, kind: row.label.name === UNKNOWN ? "marker" : "variable" }),
      );
    const list = h(
      "nav",
      { id: "variables", class: "scrolls", "aria-label": "Variables" },
      h("div", { class: "faint" }, metric === "memory" ? "By time stalled" : `By ${metric}`),
      rows.map(item),
    );
    return h("div", { class: "picker" }, list, await detail(scene, picked));
  },
};

/**
 * @param {Scene} scene
 * @param {CostRow} picked
 */
async function detail(scene, { label, total }) {
  const { about, ask, state, sums } = scene;
  const where = [...(scene.query.where ?? []), `variable=${exactly(label.name)}`];
  /** The costliest values on an axis. */
  const by = async (/** @type {string} */ axis, /** @type {Query} */ changes = {}, limit = ROWS) => {
    const query = { ...scene.query, where, by: [axis], ...changes };
    if (!about.axes.includes(axis) || !about.metrics.includes(query.metric ?? "")) return [];
    const { rows } = await ask("costs", { sort: "self", limit }, query);
    return rows.filter((row) => row.self !== 0 && row.label.name !== UNKNOWN);
  };
  const touches = { metric: "first-touch", where: where.slice(-1), focus: null, ignore: null, from: null, to: null };
  const range = sums.range ?? { from: 0, to: 1 };
  const [positions, [storage], [size], recoveries, localities, fields, lines, levels, ranks, touchLines, touchThreads] =
    await Promise.all([
      ask("positions", chartOf(scene, range, scene.width / 2), { ...scene.query, where }),
      ...["storage", "size", "recovery", "locality", "field", "line", "level", "rank"].map((axis) => by(axis)),
      by("line", touches),
      by("tid", touches, LISTED),
    ]);
  const sum = (/** @type {CostRow[]} */ rows) => rows.reduce((all, row) => all + row.self, 0);
  const certain = sum(recoveries.filter((row) => CERTAIN.includes(row.label.name)));
  const facts = [
    costText(scene, total),
    storage?.label.name,
    size && amount(Number(size.label.name), "bytes"),
    recoveries.length > 0 && `${percent(certain, total)} exact, ${percent(total - certain, total)} inferred`,
    ...localities.map((row) => `${percent(row.self, sum(localities))} ${row.label.name}`),
  ];
  const own = { ...scene, sums: { ...sums, total } };
  const faults = { ...scene, sums: { ...sums, unit: /** @type {const} */ ("count"), total: sum(touchThreads) } };
  const paths = (/** @type {string | null | undefined} */ metric) =>
    h("a", { href: state.href({ view: "flame", by: null, metric, where }) }, "Call paths");
  const touchedBy = `by ${touchThreads.length} thread${touchThreads.length === 1 ? "" : "s"}`;
  return h(
    "div",
    { id: "variable", class: "detail scrolls" },
    h("h2", {}, label.name),
    h(
      "div",
      { class: "bar wraps" },
      facts.map((fact) => fact && h("span", {}, fact)),
    ),
    label.name !== UNKNOWN && origin(positions),
    offsetPlots(own, positions, range, size && Number(size.label.name)),
    h(
      "div",
      { class: "facets" },
      table(own, "lines", "Accessing lines", lines, paths(sums.metric)),
      table(own, "fields", "Fields", fields),
      table(faults, "touches", `First touch, ${touchedBy}`, touchLines, paths("first-touch")),
      table(own, "levels", "Memory levels", levels),
      table(own, "ranks", "Costliest ranks", ranks),
    ),
  );
}

/**
 * The line that declares or allocates it, and the calls that lead there.
 * @param {Answers["positions"]} positions
 */
function origin({ path, statement }) {
  const [named, ...callers] = path.toReversed();
  const main = callers.findIndex(({ name }) => name === "main");
  const calls = callers
    .slice(0, main < 0 ? undefined : main + 1)
    .map(({ name, line }) => (line ? `${name}:${line}` : name));
  const place = named?.line > 0 && `${named.file.split("/").at(-1)}:${named.line}`;
  return h(
    "div",
    { id: "origin" },
    place && h("p", {}, h("span", { class: "faint", title: named.file }, `${place}  `), h("code", {}, statement)),
    calls.length > 0 && h("p", { class: "faint" }, `in ${calls.join(" ‹ ")}`),
  );
}

/**
 * @param {Scene} scene
 * @param {string} id
 * @param {string} title
 * @param {CostRow[]} rows
 * @param {Child} [link]
 */
function table(scene, id, title, rows, link) {
  const name = (/** @type {CostRow} */ { label }) => {
    const frame = label.kind ? frameName(label) : h("span", { class: "frame" }, labelText(label));
    const metric = id === "touches" ? "first-touch" : scene.sums.metric;
    return label.file
      ? h("a", { href: scene.state.href({ view: "source", ...pickFrame(label), metric }) }, frame)
      : frame;
  };
  const body = rows.map((row) => h("tr", {}, costCell(scene, row.self), h("td", { class: "name" }, name(row))));
  return (
    rows.length > 0 &&
    h(
      "section",
      { id },
      h("div", { class: "bar" }, h("h3", {}, title), link),
      h("table", { class: "costs" }, h("tbody", {}, body)),
    )
  );
}
