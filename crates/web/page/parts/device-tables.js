// The device view's tables. Each is a list of columns, from which its CSV file is made too.

import { h } from "../dom.js";
import { amount, exactly, percent, searchTest } from "../format.js";
import { csvButton } from "./csv.js";

/** @import { Child } from "../dom.js" */
/** @import { Scene } from "../types.js" */
/** @import { DeviceSummary, Measure, Part, Split, Statistics } from "./device-types.js" */
/** @typedef {keyof typeof NUMBERS} Kind */

/**
 * A column of numbers has a kind. A `bar` shows each value's share of the largest. One that `fills` takes the room
 * that the others leave.
 * @template Row
 * @typedef {{ title: string, of: (row: Row) => string | Measure, kind?: Kind, bar?: boolean, fills?: boolean,
 *   show?: (row: Row) => Child }} Column
 */

export const NOT_MEASURED = "not measured";
/** @type {Record<string, number>} */
export const TIME_UNITS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 };
const [SHOWN_ROWS, SHOWN_FRAMES] = [50, 8];

/** @type {{ key: Part, title: string, colour: string, meaning?: string }[]} */
export const PARTS = [
  { key: "kernel", title: "Kernel", colour: "blue" },
  {
    key: "dispatch",
    title: "Dispatch",
    colour: "tint-grey",
    meaning: "From each call until its command started, while no earlier command kept the queue busy",
  },
  { key: "copy_in", title: "Copy in", colour: "green" },
  { key: "copy_out", title: "Copy out", colour: "purple" },
  { key: "copy_on_device", title: "Copy on device", colour: "yellow", meaning: "With fills" },
  { key: "compile", title: "Compile", colour: "orange" },
];

/**
 * @param {Scene} scene
 * @param {number} nanoseconds
 */
export function timeText({ state }, nanoseconds) {
  const unit = Object.entries(TIME_UNITS).find(([name]) => name === state.get("unit"));
  if (!unit) return amount(nanoseconds, "nanoseconds");
  return `${(nanoseconds / unit[1]).toLocaleString("en-US", { maximumFractionDigits: 3 })} ${unit[0]}`;
}

/** By the unit that a CSV file names. */
const NUMBERS = {
  ns: (/** @type {number} */ value, /** @type {Scene} */ scene) => timeText(scene, value),
  count: (/** @type {number} */ value) => amount(value, "count"),
  bytes: (/** @type {number} */ value) => amount(value, "bytes"),
  "bytes/s": (/** @type {number} */ value) => `${amount(value, "bytes")}/s`,
  µJ: (/** @type {number} */ value) => amount(value, "microjoules"),
  W: (/** @type {number} */ value) => `${value.toFixed(1)} W`,
  ratio: (/** @type {number} */ value) => percent(value, 1),
};

/**
 * Columns without any value are left out, and those of numbers are named below.
 * @template Row
 * @param {Scene} scene
 * @param {{ id: string, title: string, note?: Child }} about
 * @param {Row[]} everyRow
 * @param {Column<Row>[]} all
 */
function table(scene, { id, title, note }, everyRow, all) {
  const textsOf = (/** @type {Row} */ row) => all.flatMap(({ of, kind }) => (kind ? [] : String(of(row) ?? "")));
  const matches = searchTest(scene.state.get("search") ?? "", everyRow.flatMap(textsOf));
  const rows = everyRow.filter((row) => textsOf(row).some(matches));
  const columns = all.filter(({ of }) => rows.some((row) => of(row) !== null));
  const absent = all.filter((column) => column.kind && !columns.includes(column)).map((column) => column.title);
  const largest = columns.map(({ of, bar }) => bar && rows.reduce((most, row) => Math.max(most, Number(of(row))), 0));
  const cell = (
    /** @type {Row} */ row,
    /** @type {Column<Row>} */ { of, kind, show, fills },
    /** @type {number} */ index,
  ) => {
    const [value, most] = [of(row), largest[index]];
    if (!kind)
      return h(
        "td",
        { class: fills ? "text fills" : "text", title: value ?? undefined },
        show ? show(row) : String(value ?? ""),
      );
    if (typeof value !== "number") return h("td", { class: "faint" }, NOT_MEASURED);
    const bar = most ? { class: "cost", "--share": percent(value, most) } : {};
    return h("td", { "data-value": value, ...bar }, NUMBERS[kind](value, scene));
  };
  const csv = () => [
    all.map(({ title, kind }) => (kind && kind !== "count" ? `${title} (${kind})` : title)),
    ...rows.map((row) => all.map(({ of }) => of(row))),
  ];
  const titles = columns.map(({ title, kind }) => h("th", { class: !kind && "text" }, title));
  const line = (/** @type {Row} */ row) =>
    h(
      "tr",
      {},
      columns.map((column, index) => cell(row, column, index)),
    );
  const below = [
    rows.length < everyRow.length && `${rows.length} of ${everyRow.length} rows match the search. `,
    rows.length > 0 && absent.length > 0 && `${absent.join(", ")}: ${NOT_MEASURED}. `,
    rows.length > SHOWN_ROWS && `The CSV file has ${amount(rows.length - SHOWN_ROWS, "count")} more rows.`,
  ];
  return (
    everyRow.length > 0 &&
    h(
      "section",
      { id },
      h("div", { class: "bar" }, h("h2", {}, title), h("span", { class: "faint" }, note), csvButton(id, csv)),
      h(
        "div",
        { class: "sideways" },
        h(
          "table",
          { class: "costs" },
          h("thead", {}, h("tr", {}, titles)),
          h("tbody", {}, rows.slice(0, SHOWN_ROWS).map(line)),
        ),
      ),
      h("p", { class: "faint" }, below),
    )
  );
}

/**
 * @param {string} title
 * @returns {Column<{ path: string[] }>}
 */
function pathColumn(title) {
  return {
    title,
    fills: true,
    of: ({ path }) => path.join(" > "),
    show: ({ path }) => path.slice(-SHOWN_FRAMES).reverse().join(" ← "),
  };
}

/** @param {Split} split */
function stackedBar(split) {
  const whole = PARTS.reduce((sum, { key }) => sum + (split[key] ?? 0), 0);
  const segment = (/** @type {(typeof PARTS)[number]} */ { key, title, colour }) =>
    !!split[key] && h("span", { title, "--colour": `var(--${colour})`, "--grow": split[key] / whole });
  return h("div", { class: "segments" }, PARTS.map(segment));
}

/**
 * @param {Scene} scene
 * @param {DeviceSummary["kernels"]} kernels
 */
function kernelTable(scene, kernels) {
  const flame = (/** @type {import("../state.js").Changes} */ changes) =>
    scene.state.href({
      view: "flame",
      metric: scene.about.metrics.includes("kernel-time") ? "kernel-time" : "launches",
      ...changes,
    });
  const statistic = (
    /** @type {string} */ title,
    /** @type {keyof Statistics} */ key,
    /** @type {Kind} */ kind = "ns",
  ) => ({
    title,
    kind,
    of: (/** @type {(typeof kernels)[number]} */ { statistics }) => statistics?.[key] ?? null,
  });
  const hasDevices = kernels.some(({ device }) => device !== kernels[0].device);
  const note = h("a", { href: flame({ by: "kernel,code" }) }, "As a flame graph");
  return table(scene, { id: "kernels", title: "Kernels", note }, kernels, [
    {
      title: "kernel",
      of: (row) => row.name,
      show: ({ name, task }) =>
        h(
          "a",
          { href: flame({ by: null, where: [task, name].flatMap((it) => (it ? `kernel=${exactly(it)}` : [])) }) },
          name,
        ),
    },
    { title: "task", of: (row) => row.task },
    ...(hasDevices ? [{ title: "device", of: (/** @type {(typeof kernels)[number]} */ row) => row.device }] : []),
    { title: "time", kind: "ns", bar: true, of: (row) => row.time },
    { title: "launches", kind: "count", of: (row) => row.launches },
    statistic("mean", "mean"),
    statistic("geomean", "geometric_mean"),
    statistic("median", "median"),
    statistic("p99", "p99"),
    statistic("min", "min"),
    statistic("max", "max"),
    statistic("deviation", "deviation"),
    statistic("CV", "variation", "ratio"),
    { title: "queued", kind: "ns", of: (row) => row.queued },
    { title: "estimated energy", kind: "µJ", of: (row) => row.energy },
    pathColumn("launched from"),
  ]);
}

/**
 * @param {Scene} scene
 * @param {DeviceSummary} summary
 */
export function deviceTables(scene, { graphs, kernels, transfers, buffers, memory, power }) {
  const bytes = (/** @type {number} */ value) => amount(value, "bytes");
  const note = memory?.is_timed
    ? `${bytes(memory.peak)} at its peak, ${bytes(memory.live)} live at the end`
    : memory && `at least ${bytes(memory.peak)} at its peak`;
  const times = PARTS.filter(({ key }) => key !== "copy_on_device" || graphs.some((graph) => graph[key]));
  return [
    table(scene, { id: "graphs", title: "Task graphs" }, graphs, [
      { title: "graph", of: (row) => row.name },
      { title: "split", of: () => "", show: stackedBar },
      ...times.map(({ key, title }) => ({
        title: title.toLowerCase(),
        kind: /** @type {Kind} */ ("ns"),
        of: (/** @type {Split} */ row) => row[key],
      })),
      { title: "bytes in", kind: "bytes", of: (row) => row.bytes_in },
      { title: "bytes out", kind: "bytes", of: (row) => row.bytes_out },
      { title: "executions", kind: "count", of: (row) => row.executions },
      { title: "elapsed", kind: "ns", of: (row) => row.elapsed },
    ]),
    kernelTable(scene, kernels),
    table(scene, { id: "transfers", title: "Transfers" }, transfers, [
      { title: "kind", of: (row) => row.name },
      { title: "device", of: (row) => row.device },
      { title: "time", kind: "ns", bar: true, of: (row) => row.time },
      { title: "count", kind: "count", of: (row) => row.count },
      { title: "bytes", kind: "bytes", bar: true, of: (row) => row.bytes },
      {
        title: "mean size",
        kind: "bytes",
        of: ({ bytes, count }) => (bytes && count ? Math.round(bytes / count) : null),
      },
      { title: "bandwidth", kind: "bytes/s", of: (row) => row.bandwidth },
      { title: "queued", kind: "ns", of: (row) => row.queued },
    ]),
    table(scene, { id: "buffers", title: "Buffers" }, buffers, [
      { title: "buffer", of: (row) => row.name },
      { title: "in", kind: "bytes", bar: true, of: (row) => row.bytes_in },
      { title: "unchanged", kind: "bytes", of: (row) => row.unchanged },
      { title: "out", kind: "bytes", bar: true, of: (row) => row.bytes_out },
      { title: "time", kind: "ns", of: (row) => row.time },
      { title: "count", kind: "count", of: (row) => row.transfers },
      { title: "size", kind: "bytes", of: (row) => row.size },
      pathColumn("allocated by"),
    ]),
    table(scene, { id: "memory", title: "Device memory", note }, memory?.paths ?? [], [
      pathColumn("allocated by"),
      { title: "peak", kind: "bytes", bar: true, of: (row) => row.peak },
      { title: "live", kind: "bytes", of: (row) => row.live },
      { title: "allocations", kind: "count", of: (row) => row.allocations },
      { title: "allocated", kind: "bytes", of: (row) => row.allocated },
    ]),
    table(scene, { id: "power", title: "Energy and power" }, power, [
      { title: "meter", of: (row) => row.meter },
      { title: "energy", kind: "µJ", bar: true, of: (row) => row.energy },
      { title: "mean", kind: "W", of: (row) => row.mean },
      { title: "max", kind: "W", of: (row) => row.max },
    ]),
  ];
}
