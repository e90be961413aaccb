// Exact counts of calls beside a sampled time.

import { h } from "../dom.js";
import { amount } from "../format.js";

/** @import { PerCall, Scene } from "../types.js" */

/** @param {number} nanoseconds */
function eachCall(nanoseconds) {
  return nanoseconds < 99.95 ? `${nanoseconds.toFixed(1)} ns` : amount(Math.round(nanoseconds), "nanoseconds");
}

/**
 * The headings of `callCells`.
 * @param {Scene} scene
 */
export function callHeadings({ sums }) {
  return [
    sums.metric !== "calls" && h("th", { class: "figure calls", title: "Counted exactly, in another run" }, "calls"),
    h("th", { class: "figure", title: "The sampled time, divided by the calls" }, "per call"),
  ];
}

/**
 * @param {Scene} scene
 * @param {PerCall} figures
 */
export function callCells({ sums }, { calls, self_per_call: self, total_per_call: total }) {
  const title = self !== undefined && `${eachCall(self)} in its own code`;
  return [
    sums.metric !== "calls" &&
      h("td", { class: "figure calls", "data-calls": calls }, calls !== undefined && amount(calls, "count")),
    h("td", { class: "figure", "data-per-call": total, title }, total !== undefined && eachCall(total)),
  ];
}

/** @param {PerCall} [figures] */
export function callText({ calls, total_per_call: total } = {}) {
  if (calls === undefined) return "";
  return `, ${amount(calls, "count")} ${calls === 1 ? "call" : "calls"}${total === undefined ? "" : ` of ${eachCall(total)}`}`;
}

/**
 * What a table calls its column of self. Of calls, that is how often the frame itself was called.
 * @param {Scene} scene
 */
export function selfTitle({ sums }) {
  return sums.metric === "calls" ? "calls" : "self";
}
