// The layout of the views about one frame: a list to pick it from, and the view beside it.

import { h, message } from "../dom.js";
import { exactly, percent } from "../format.js";
import { costText, frameLinks, frameName } from "./widgets.js";

/** @import { CostRow, Label, Query, Scene } from "../types.js" */

const LISTED = 100;

/**
 * Without a frame in the URL, it is the hottest one that `suits` the view.
 * @param {Scene} scene
 * @param {Query} query
 * @param {(name: string) => Promise<HTMLElement>} render
 * @param {(label: Label) => boolean} [suits]
 */
export async function withFramePicker(scene, query, render, suits = () => true) {
  const { ask, state, sums } = scene;
  const { rows } = await ask("costs", { sort: "self", limit: LISTED, search: state.get("search") }, query);
  const name = state.get("frame") ?? (rows.find(({ label }) => suits(label)) ?? rows[0])?.label.name;
  if (name === undefined) return message("No frame matches the search.");
  const lookUp = async () => (await ask("costs", { sort: "self", limit: 1, search: exactly(name) }, query)).rows.at(0);
  const picked = rows.find(({ label }) => label.name === name) ?? (await lookUp());
  const item = (/** @type {CostRow} */ { label, self }, /** @type {number} */ index) =>
    h(
      "a",
      { id: `pick-${index}`, href: state.href({ frame: label.name }), "aria-current": label.name === name && "true" },
      h("span", { class: "faint" }, percent(self, sums.total)),
      frameName(label),
    );
  const detail = picked
    ? [
        h("h2", { id: "frame" }, frameName(picked.label)),
        h(
          "div",
          { class: "bar wraps" },
          h("span", {}, `self ${costText(scene, picked.self)}`),
          h("span", {}, `total ${costText(scene, picked.total)}`),
          frameLinks(scene, picked.label),
        ),
        await render(name),
      ]
    : message(`${name} has no cost under this query. Pick another frame.`);
  const list = h(
    "nav",
    { id: "frames", class: "scrolls", "aria-label": "Frames" },
    h("div", { class: "faint" }, "By self; search to find others"),
    rows.map(item),
  );
  return h("div", { class: "picker" }, list, h("div", { class: "detail" }, detail));
}
