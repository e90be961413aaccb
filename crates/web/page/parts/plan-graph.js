// A plan as a graph. Rows flow upwards, and a thicker edge carries more of them.

import { h, pen } from "../dom.js";
import { amount, percent } from "../format.js";
import { changeMeaning, changeParts } from "./changes.js";
import { palette } from "./colours.js";

/** @import { Scene } from "../types.js" */
/** @import { changesOf, Operator, Picked } from "./plan-costs.js" */
/** @typedef {Awaited<ReturnType<typeof changesOf>>} Changes */

const [WIDTH, HEIGHT, ACROSS, DOWN] = [200, 38, 214, 52];
const THICKEST = 7;
/** Browsers draw nothing on a canvas with a longer side. */
const LONGEST_CANVAS = 8000;

/**
 * An operator lies above its first input, and its other inputs lie to the right.
 * @param {Operator[]} operators In preorder.
 * @param {number} planned The rest are in no plan, and are stacked in a column of their own.
 */
function layOut(operators, planned) {
  /** @type {{ x: number, y: number }[]} */
  const places = [];
  let column = -1;
  operators.forEach(({ parent }, index) => {
    const isStacked = index > planned;
    if (parent !== index - 1 && !isStacked) column++;
    const above = isStacked ? places[index - 1] : parent === null ? undefined : places[parent];
    places.push({ x: column * ACROSS, y: above ? above.y + DOWN : 0 });
  });
  return places;
}

/**
 * Nothing where rows were not counted, or the time range cuts the query.
 * @param {Scene} scene
 * @param {Picked} picked
 * @param {Operator} operator
 */
export function perRow({ state, sums }, { plan }, { cost, rows_in, rows }) {
  const count = rows_in ?? rows;
  const isCut = sums.range && plan.range && (sums.range.from > plan.range.from || sums.range.to < plan.range.to);
  if (!count || cost === 0 || (isCut && (state.has("from") || state.has("to")))) return undefined;
  return `${amount(cost / count, sums.unit).replace(/^0 /, "<1 ")}/row`;
}

/**
 * @param {Scene} scene
 * @param {Picked} picked
 * @param {Changes} [diff]
 */
export function planGraph(scene, picked, diff) {
  const { operators, plan, selected, total } = picked;
  const places = layOut(operators, plan.steps.length);
  const hottest = Math.max(1, ...operators.map(({ cost }) => cost));
  const box = (/** @type {Operator} */ operator, /** @type {number} */ index) => {
    const { name, cost, rows, detail, fell_back } = operator;
    const change = diff?.changes.get(name);
    const heat = `color-mix(in srgb, var(--red) ${Math.round((70 * (diff ? 0 : cost)) / hottest)}%, var(--page))`;
    const attributes = {
      id: `step-${index}`,
      class: ["step", change && "tinted", fell_back && "unfused"].filter(Boolean).join(" "),
      href: scene.state.href({ operator: name, listing: null, line: null }),
      title: `${name} ${detail}`,
      "aria-current": operator === selected && "true",
      "data-name": name,
      "data-value": cost,
      "data-change": change && changeMeaning(change).title,
      "--colour": change ? `var(--${changeMeaning(change).colour})` : heat,
      "--x": `${places[index].x}px`,
      "--y": `${places[index].y}px`,
    };
    const last = diff && change ? changeParts(diff.answer.summary, change)[0] : perRow(scene, picked, operator);
    return h(
      "a",
      attributes,
      h("span", {}, h("strong", { class: "member" }, name), cost !== 0 && percent(cost, total)),
      h(
        "span",
        {},
        h("span", { class: "member" }, rows !== null && `${amount(rows, "count")} row${rows === 1 ? "" : "s"}`),
        last,
      ),
    );
  };
  const size = { "--width": `${WIDTH}px`, "--height": `${HEIGHT}px` };
  return h("div", { class: "graph", ...size }, edges(operators, places), operators.map(box));
}

/**
 * @param {Operator[]} operators
 * @param {ReturnType<typeof layOut>} places
 */
function edges(operators, places) {
  const [width, height] = [Math.max(0, ...places.map(({ x }) => x)), Math.max(0, ...places.map(({ y }) => y))];
  const canvas = h("canvas", { "aria-hidden": "true" });
  const context = pen(canvas, Math.min(width + WIDTH, LONGEST_CANVAS), Math.min(height + HEIGHT, LONGEST_CANVAS));
  const most = Math.max(1, ...operators.map(({ rows }) => rows ?? 0));
  context.strokeStyle = palette()("bar");
  operators.forEach(({ parent, rows }, index) => {
    if (parent === null) return;
    const [from, to] = [places[index], places[parent]];
    context.lineWidth = 1 + (THICKEST - 1) * Math.sqrt((rows ?? 0) / most);
    context.beginPath();
    context.moveTo(from.x + WIDTH / 2, from.y);
    context.arcTo(from.x + WIDTH / 2, to.y + HEIGHT / 2, to.x, to.y + HEIGHT / 2, from.x === to.x ? 0 : 12);
    context.lineTo(to.x + WIDTH / 2, to.y + HEIGHT / 2);
    context.stroke();
  });
  return canvas;
}
