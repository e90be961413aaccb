// The layout of the views about one frame: a list to pick it from, and the view beside it.

import { h, message } from "../dom.js";
import { exactly, percent } from "../format.js";
import { pickFrame } from "../state.js";
import { costText, frameLinks, frameName } from "./widgets.js";

/** @import { CostRow, Label, Query, Scene } from "../types.js" */

const LISTED = 100;

/**
 * Without a frame in the URL, it is the hottest one that `suits` the view.
 * @param {Scene} scene
 * @param {Query} query
 * @param {(label: Label) => Promise<HTMLElement>} render
 * @param {(label: Label) => boolean} [suits]
 */
export async function withFramePicker(scene, query, render, suits = () => true) {
  const { ask, state, sums } = scene;
  const { rows } = await ask("costs", { sort: "self", limit: LISTED, search: state.get("search") }, query);
  const first = (rows.find(({ label }) => suits(label)) ?? rows.at(0))?.label;
  const [name, file] = state.has("frame") ? [state.get("frame"), state.get("file")] : [first?.name, first?.file];
  if (name === undefined) return message("No frame matches the search.");
  const isPicked = (/** @type {CostRow} */ { label }) => label.name === name && (!file || label.file === file);
  const lookUp = async () => {
    const named = await ask("costs", { sort: "self", limit: LISTED, search: exactly(name) }, query);
    return named.rows.find(isPicked) ?? named.rows.at(0);
  };
  const picked = rows.find(isPicked) ?? (await lookUp());
  const item = (/** @type {CostRow} */ { label, self }, /** @type {number} */ index) =>
    h(
      "a",
      { id: `pick-${index}`, href: state.href(pickFrame(label)), "aria-current": label === picked?.label && "true" },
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
        await render(picked.label),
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
