// A query's generated source, with each line's operator and cost.

import { h } from "../dom.js";
import { amount, percent } from "../format.js";

/** @import { Listing, Scene } from "../types.js" */
/** @import { Picked } from "./plan-costs.js" */

/** Of a longer file, only the lines this near to the one in view are shown. */
const LINES_AROUND = 1500;

/**
 * @param {Listing} listing
 * @param {string | undefined} operator
 */
function linesOf({ regions }, operator) {
  return regions.reduce((sum, [first, last, name]) => sum + (name === operator ? last - first + 1 : 0), 0);
}

/**
 * Generated code comes without indentation.
 * @param {string[]} texts
 */
function depths(texts) {
  let depth = 0;
  return texts.map((text) => {
    const own = Math.max(0, depth - Number(text.startsWith("}")));
    depth += text.split("{").length - text.split("}").length;
    return own;
  });
}

/**
 * It shows the file that the URL names, or else the one with most of the selected operator.
 * @param {Scene} scene
 * @param {Picked} picked
 */
export async function generatedSource(scene, { plan, query, selected, total }) {
  const { state, sums } = scene;
  const ranked = plan.listings.toSorted((a, b) => linesOf(b, selected?.name) - linesOf(a, selected?.name));
  const listing = ranked.find(({ file }) => file === state.get("listing")) ?? ranked.at(0);
  if (!listing) return [h("h2", {}, "Generated source"), h("p", { class: "faint" }, "No sample ran generated code.")];

  const costs = new Map(await scene.ask("lines", { file: listing.file }, { ...query, by: [] }));
  const texts = listing.text.split("\n").map((text) => text.trim());
  /** @type {Map<number, { operator: string, expression: string }>} */
  const owners = new Map();
  for (const [first, last, operator, expression] of listing.regions)
    for (let line = Math.max(1, first); line <= Math.min(last, texts.length); line++)
      owners.set(line, { operator, expression });
  const own = [...owners.keys()].filter((line) => owners.get(line)?.operator === selected?.name);
  const hottest = own.sort((a, b) => (costs.get(b) ?? 0) - (costs.get(a) ?? 0))[0] ?? 1;
  const [centre, full, indents] = [Number(state.get("line") ?? hottest), Math.max(...costs.values()), depths(texts)];

  const row = (/** @type {number} */ line) => {
    const [cost, { operator, expression } = { operator: undefined }] = [costs.get(line) ?? 0, owners.get(line)];
    const attributes = {
      id: `line-${line}`,
      "data-operator": operator,
      "aria-current": operator !== undefined && operator === selected?.name && "true",
      onclick: () => operator && getSelection()?.isCollapsed && state.go({ operator, listing: listing.file, line }),
    };
    const whose = [operator, expression].filter(Boolean).join(" › ");
    const bar = { "data-value": cost, "--share": percent(cost, full), title: amount(cost, sums.unit) };
    return h(
      "tr",
      attributes,
      h("td", { class: "cost", ...bar }, cost !== 0 && percent(cost, total)),
      h("td", { class: "place", title: whose }, whose),
      h("td", { class: "number" }, String(line)),
      h("td", { class: "code", "--indent": indents[line - 1] }, texts[line - 1]),
    );
  };
  const near = [...texts.keys()].filter((index) => texts[index] && Math.abs(index - centre) <= LINES_AROUND);
  const titles = Object.entries({ cost: "cost", place: "operator", number: "line", code: "" });
  const headings = titles.map(([kind, title]) => h("th", { class: kind }, title));
  const rows = near.map((index) => row(index + 1));
  const table = h("table", { class: "costs" }, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows));
  const scroller = h("div", { id: "listing", class: "scrolls", tabindex: 0 }, table);
  scene.whenShown(() => {
    // After a click on a line, the place is kept.
    if (state.has("line") && scroller.scrollTop > 0) return;
    scroller.scrollTo({ top: (document.getElementById(`line-${centre}`)?.offsetTop ?? 0) - scroller.clientHeight / 3 });
  });
  const isElsewhere = selected && own.length === 0 && !state.has("listing");
  return [
    h("div", { class: "bar" }, h("h2", {}, "Generated source"), filePicker(scene, plan.listings, listing)),
    isElsewhere && h("p", { class: "faint" }, `No sample ran generated code of ${selected.name}.`),
    scroller,
  ];
}

/**
 * @param {Scene} scene
 * @param {Listing[]} listings
 * @param {Listing} shown
 */
function filePicker({ state }, listings, shown) {
  const option = (/** @type {Listing} */ listing) => {
    const operators = [...new Set(listing.regions.map(([, , operator]) => operator))];
    return h("option", { value: listing.file, selected: listing === shown }, operators.join(", "));
  };
  const onchange = () => state.go({ listing: picker.value, line: null });
  const picker = h("select", { id: "listing-file", "aria-label": "Generated class", onchange }, listings.map(option));
  return picker;
}
