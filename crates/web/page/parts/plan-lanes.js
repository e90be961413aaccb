// When each operator of a query was at work.

import { h, pen } from "../dom.js";
import { percent } from "../format.js";
import { brush } from "./brush.js";
import { activityCanvas, chartOf, eachBucket, rate, valueAt } from "./chart.js";
import { palette } from "./colours.js";

/** @import { Range, Scene } from "../types.js" */
/** @import { Operator, Picked } from "./plan-costs.js" */

/** The width of a lane's first child in style/charts.css. */
const GUTTER = 270;
const HEIGHT = 15;
const MOST_LANES = 6;

/**
 * The costliest operators, and the selected one.
 * @param {Scene} scene Its width is this part's.
 * @param {Picked} picked
 * @param {Range} range
 */
export async function operatorLanes(scene, { name, query, operators, selected, total }, range) {
  const question = { ...chartOf(scene, range, scene.width - GUTTER), name };
  const { lanes, width } = await scene.ask("operators", question, { ...query, by: [], from: null, to: null });
  const valuesOf = (/** @type {Operator} */ operator) =>
    lanes.find((lane) => lane.name === operator.name)?.values ?? [];
  const ranked = operators.filter(({ cost }) => cost !== 0).sort((a, b) => b.cost - a.cost);
  const kept = [...new Set([selected, ...ranked])].slice(0, MOST_LANES);
  const shown = operators.filter((operator) => kept.includes(operator));
  const [peak, colour] = [Math.max(1, ...shown.flatMap(valuesOf)), palette()];
  const lane = (/** @type {Operator} */ operator) => {
    const canvas = h("canvas", { role: "img", "aria-label": `${operator.name} over time` });
    const context = pen(canvas, scene.width - GUTTER, HEIGHT);
    context.fillStyle = colour(operator === selected ? "blue" : "bar");
    eachBucket(valuesOf(operator), scene.width - GUTTER, (value, x, barWidth) => {
      const height = Math.ceil(((HEIGHT - 1) * value) / peak);
      context.fillRect(x, HEIGHT - height, barWidth, height);
    });
    const link = h(
      "a",
      { href: scene.state.href({ operator: operator.name, listing: null, line: null }) },
      h("span", { class: "member" }, operator.name),
      h("span", { class: "faint" }, percent(operator.cost, total)),
    );
    const sum = valuesOf(operator).reduce((all, value) => all + value, 0);
    const attributes = {
      "data-name": operator.name,
      "data-value": sum,
      "aria-current": operator === selected && "true",
    };
    return h("div", { class: "lane", ...attributes }, link, canvas);
  };
  const describe = (/** @type {number} */ share) =>
    lanes
      .filter(({ values }) => valueAt(values, share) !== 0)
      .map((busy) => `${busy.name}: ${rate(scene, valueAt(busy.values, share), width)}`);
  return h(
    "div",
    { id: "operator-lanes", class: "chart" },
    shown.map(lane),
    activityCanvas(scene, { lanes: [], stops: [], width }, range, { height: 0, gutter: GUTTER }),
    brush(scene, range, GUTTER, describe),
  );
}
