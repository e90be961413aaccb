// A track for each thread, under the stops of the whole program.

import { h, message, pen } from "../dom.js";
import { amount, percent } from "../format.js";
import { brush } from "../parts/brush.js";
import { activityCanvas, chartOf, describeActivity, eachBucket, rate, valueAt } from "../parts/chart.js";
import { STATES, laneMeaning, legend, palette } from "../parts/colours.js";
import { spanRow } from "../parts/span-lanes.js";
import { pickedThreads, withPick } from "../parts/thread-pick.js";

/** @import { Answers, Lane, Range, Scene, SpanLane, Thread, View } from "../types.js" */
/** @typedef {{ element: HTMLElement, describe: (share: number) => string[] }} Row */

/** The width of `.lane > :first-child` in style/charts.css. */
const GUTTER = 270;
const [BAR_HEIGHT, STATE_HEIGHT] = [17, 7];
const [TRACKS_AT_A_TIME, MOST_TRACKS] = [60, 1000];

/** @type {View} */
export const timeline = {
  id: "timeline",
  title: "Timeline",
  showsTime: true,
  async render(scene) {
    const { about, ask, state } = scene;
    if (!about.span) return message("This profile has no times, so it has no timeline.");
    const [from, to] = state.get("shown")?.split("_").map(Number) ?? [];
    const shown = from < to ? { from, to } : about.span;
    // The picks made here filter the other views. This one goes on showing what else could be picked.
    const query = { ...scene.query, by: [], from: null, to: null };
    const [chart, limit] = [
      chartOf(scene, shown, scene.width - GUTTER),
      Number(state.get("tracks")) || TRACKS_AT_A_TIME,
    ];
    const unpicked = { ...query, where: withPick(state.query.where, []) };
    // The totals are those of the picked range, like every other view's.
    const whole = { range: scene.sums.range ?? shown, buckets: 1 };
    const ranged = { from: scene.query.from, to: scene.query.to };
    const [stopTotals, threadTotals, activity, tracks, spans] = await Promise.all([
      ask("activity", whole, query),
      ask("tracks", { ...whole, limit: MOST_TRACKS }, { ...unpicked, ...ranged }),
      ask("activity", chart, query),
      ask("tracks", { ...chart, limit }, unpicked),
      about.metrics.includes("span") ? ask("spanLanes", chart, unpicked) : [],
    ]);
    const rows = [
      ...activity.stops.map((lane) => stopRow(scene, lane, activity.width, stopTotals.stops)),
      ...withSpans(threadRows(scene, tracks, threadTotals), tracks.threads, spans, (lane) =>
        spanRow(lane, shown, scene.width - GUTTER),
      ),
    ];
    const describeRow = (/** @type {number} */ share, /** @type {PointerEvent} */ { clientY }) =>
      rows.find(({ element }) => element.getBoundingClientRect().bottom > clientY)?.describe(share) ?? [];
    const hidden = tracks.count - tracks.lanes.length;
    const canGrow = hidden > 0 && tracks.lanes.length === limit;
    return h(
      "div",
      {},
      tools(scene, shown, tracks),
      h(
        "div",
        { class: "chart pinned" },
        legend(activity.lanes.map(({ name }) => laneMeaning(name))),
        activityCanvas(scene, activity, shown, { height: 70, gutter: GUTTER }),
        brush(scene, shown, GUTTER, (share) => describeActivity(scene, activity, share)),
      ),
      h(
        "div",
        { id: "lanes", class: "chart" },
        rows.map((row) => row.element),
        brush(scene, shown, GUTTER, describeRow),
      ),
      hidden > 0 &&
        h(
          "p",
          { class: "faint" },
          `${amount(hidden, "count")} threads with less ${scene.sums.metric} are not shown. `,
          canGrow && h("a", { id: "more", href: state.href({ tracks: limit * 3 }) }, "Show more"),
        ),
    );
  },
};

/**
 * @param {Scene} scene
 * @param {Range} shown
 * @param {Answers["tracks"]} tracks
 */
function tools({ state, sums }, shown, tracks) {
  const range = (state.has("from") || state.has("to")) && sums.range;
  const states = STATES.filter((_, index) => tracks.lanes.some((lane) => lane.states.includes(index)));
  return h(
    "div",
    { class: "bar wraps tools" },
    h("span", { class: "faint" }, "Drag a range, or tick threads, to filter every view"),
    range &&
      (range.from !== shown.from || range.to !== shown.to) &&
      h("a", { id: "magnify", href: state.href({ shown: `${range.from}_${range.to}` }) }, "Zoom to the range"),
    state.has("shown") && h("a", { href: state.href({ shown: null }) }, "Show all time"),

    states.length > 0 &&
      h("span", { id: "states", class: "group" }, h("span", { class: "faint" }, "Thread state"), legend(states)),
  );
}

/**
 * Puts each thread's spans below its row, and those of threads without a row at the end.
 * @param {Row[]} rows
 * @param {Thread[]} threads
 * @param {SpanLane[]} lanes
 * @param {(lane: SpanLane) => Row} draw
 */
function withSpans(rows, threads, lanes, draw) {
  const below = Map.groupBy(lanes, ({ thread }) =>
    threads.findIndex(({ tid, process }) => tid === thread.tid && process === thread.process),
  );
  const drawn = (/** @type {number} */ index) => below.get(index)?.map(draw) ?? [];
  return [...rows.flatMap((row, index) => [row, ...drawn(index)]), ...drawn(-1)];
}

/**
 * @param {Scene} scene
 * @param {Lane} lane
 * @param {number} bucketWidth
 * @param {Lane[]} totals
 * @returns {Row}
 */
function stopRow(scene, { name, values }, bucketWidth, totals) {
  const [canvas, width, { title, colour }] = [h("canvas"), scene.width - GUTTER, laneMeaning(name)];
  const context = pen(canvas, width, BAR_HEIGHT);
  context.fillStyle = palette()(colour);
  eachBucket(values, width, (value, x, barWidth) => {
    // Even the shortest stop must be seen.
    context.globalAlpha = value > 0 ? Math.min(1, 0.25 + value / bucketWidth) : 0;
    context.fillRect(x, 2, barWidth, BAR_HEIGHT - 4);
  });
  const total = totals.find((lane) => lane.name === name)?.values[0] ?? 0;
  const head = h(
    "div",
    { "data-name": name, "data-value": total },
    h("strong", {}, title),
    h("span", { class: "faint" }, amount(total, "nanoseconds")),
  );
  const describe = (/** @type {number} */ share) => [
    `${title}: ${percent(valueAt(values, share), bucketWidth)} of the time`,
  ];
  return { element: h("div", { class: "lane stop" }, head, canvas), describe };
}

/**
 * @param {Scene} scene
 * @param {Answers["tracks"]} tracks
 * @param {Answers["tracks"]} inRange
 * @returns {Row[]}
 */
function threadRows(scene, { lanes, threads, width: bucketWidth }, inRange) {
  const totals = new Map(inRange.threads.map((thread, index) => [JSON.stringify(thread), inRange.lanes[index].total]));
  const { state, sums } = scene;
  const [picked, width, colour] = [pickedThreads(state.query.where), scene.width - GUTTER, palette()];
  const largest = () => Math.max(1, ...lanes.map(({ values }) => Math.max(...values)));
  const full = sums.unit === "nanoseconds" ? bucketWidth : largest();
  return lanes.map(({ values, states, waits }, index) => {
    const total = totals.get(JSON.stringify(threads[index])) ?? 0;
    const [{ name, tid, process }, canvas] = [threads[index], h("canvas")];
    const context = pen(canvas, width, BAR_HEIGHT + (states.length > 0 ? STATE_HEIGHT : 0));
    context.fillStyle = colour("bar");
    eachBucket(values, width, (value, x, barWidth) => {
      const height = value > 0 ? Math.max(1, (BAR_HEIGHT - 2) * Math.min(1, value / full)) : 0;
      context.fillRect(x, BAR_HEIGHT - height, barWidth, height);
    });
    eachBucket(states, width, (number, x, barWidth) => {
      if (number === null) return;
      context.fillStyle = colour(STATES[number].colour);
      context.fillRect(x, BAR_HEIGHT + 1, barWidth, STATE_HEIGHT - 1);
    });
    const isPicked = picked.includes(tid);
    const flip = () =>
      state.go({
        where: withPick(state.query.where, isPicked ? picked.filter((other) => other !== tid) : [...picked, tid]),
      });
    const head = h(
      "label",
      { title: `${name}, thread ${tid} of ${process}`, "data-tid": tid, "data-value": total },
      h("input", { id: `thread-${index}`, type: "checkbox", checked: isPicked, onchange: flip }),
      h("span", { class: "member" }, name),
      h("span", { class: "faint" }, amount(total, sums.unit)),
    );
    const describe = (/** @type {number} */ share) => [
      `${name} (${tid})`,
      `${sums.metric}: ${rate(scene, valueAt(values, share), bucketWidth)}`,
      stateText(STATES[valueAt(states, share) ?? -1]?.title, waits, Math.floor(share * values.length)),
    ];
    return {
      element: h("div", { class: picked.length > 0 && !isPicked ? "lane unpicked" : "lane" }, head, canvas),
      describe,
    };
  });
}

/**
 * @param {string | undefined} state Missing without wall time.
 * @param {import("../types.js").Wait[]} waits
 * @param {number} bucket
 */
function stateText(state, waits, bucket) {
  const [, lock, frame] = waits.findLast(([first]) => first <= bucket) ?? [];
  if (state === "running" || state === "runnable" || !frame) return state ?? "";
  return `${state ?? "blocked"}${lock ? ` on ${lock}` : ""} in ${frame}`;
}
