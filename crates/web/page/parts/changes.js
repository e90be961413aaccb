// How a change against the base is written and coloured.

import { h } from "../dom.js";
import { amount, percent } from "../format.js";
import { pickedThreads } from "./thread-pick.js";
import { toggle } from "./widgets.js";

/** @import { Change, DiffSummary, Scene } from "../types.js" */
/** @import { Meaning } from "./colours.js" */

/** From this ratio on, a change has the strong colour. */
const LARGE = 1.5;

/** @type {Record<string, Meaning>} */
export const CHANGES = {
  muchLess: { title: "Much less", colour: "much-less" },
  less: { title: "Less", colour: "less" },
  noise: { title: "Within noise", colour: "tint-grey" },
  more: { title: "More", colour: "more" },
  muchMore: { title: "Much more", colour: "much-more" },
};

/**
 * The comparison under a query, which defaults to the scene's.
 * @param {Scene} scene
 */
export function askDiff({ ask, state, query: own }, query = own) {
  return ask("diff", { normalise: state.has("normalise") }, query);
}

/** @param {Change} change */
export function changeMeaning({ before, after, delta, significant }) {
  if (!significant) return CHANGES.noise;
  if (delta > 0) return after >= LARGE * before ? CHANGES.muchMore : CHANGES.more;
  return before >= LARGE * after ? CHANGES.muchLess : CHANGES.less;
}

/**
 * The signed amount, and its share of the denominator.
 * @param {DiffSummary} summary
 * @param {Change} change
 */
export function changeParts({ unit, denominator }, { delta }) {
  const sign = delta > 0 ? "+" : "";
  const share = denominator === 0 && delta !== 0 ? "new" : sign + percent(delta, Math.abs(denominator));
  return [sign + amount(delta, unit), share];
}

/**
 * @param {DiffSummary} summary
 * @param {Change} change
 */
export function changeText(summary, change) {
  const [delta, share] = changeParts(summary, change);
  const [before, after, noise] = [change.before, change.after, change.noise].map((it) => amount(it, summary.unit));
  const verdict = change.noise === 0 ? "" : `, ${change.significant ? "beyond" : "within"} the noise of ±${noise}`;
  return `${before} → ${after}: ${delta} (${share})${verdict}`;
}

/**
 * The lines that open a view of changes: what is compared, and what percentages are of.
 * @param {Scene} scene
 * @param {{ summary: DiffSummary, fixed: boolean }} answer
 */
export function changeHeading(scene, { summary, fixed }) {
  const { before, after, change, denominator, unit, basis } = summary;
  const runs = before.runs + after.runs > 2 ? `Means of ${before.runs} and ${after.runs} runs. ` : "";
  const whole = `Percentages are of the total of ${scene.about.base}, ${amount(denominator, unit)}.`;
  const byName = !fixed && pickedThreads(scene.state.query.where).length > 0 && " Threads are compared by name.";
  const total = basis === "absolute" ? changeText(summary, change) : "Every run is scaled to the same total";
  return h(
    "div",
    { id: "change-heading" },
    h(
      "div",
      { class: "bar wraps" },
      h("strong", { id: "change", "data-value": change.delta }, total),
      toggle(scene, "normalise", "Normalise", "Compare shares of each run's total"),
      h(
        "span",
        { class: "faint" },
        runs,
        whole,
        byName,
        fixed && " This was made at the export, and follows no filter.",
      ),
    ),
    before.warnings.map((warning) => h("p", { class: "warning" }, `In the base: ${warning}`)),
  );
}

/**
 * @param {DiffSummary} summary
 * @param {Change} change
 */
export function changeCell(summary, change) {
  const [delta, share] = changeParts(summary, change);
  const attributes = {
    class: change.significant ? "cost changed" : "cost faint",
    title: changeText(summary, change),
    "data-value": change.delta,
    "--colour": `var(--${changeMeaning(change).colour})`,
  };
  return h("td", attributes, change.delta !== 0 && [h("span", {}, delta), h("span", {}, share)]);
}
