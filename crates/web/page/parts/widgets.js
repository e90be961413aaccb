// Small pieces that several views share.

import { h } from "../dom.js";
import { amount, exactly, labelText, percent, splitPackage } from "../format.js";
import { pickFrame } from "../state.js";
import { kindMeaning, swatch } from "./colours.js";

/** @import { Label, Scene } from "../types.js" */

/**
 * A checkbox for one key of the state.
 * @param {Scene} scene
 * @param {string} key
 * @param {string} text
 * @param {string} title
 */
export function toggle({ state }, key, text, title) {
  const box = h("input", {
    id: key,
    type: "checkbox",
    checked: state.has(key),
    onchange: () => state.go({ [key]: box.checked }),
  });
  return h("label", { title }, box, text);
}

/**
 * A name with its kind's colour. When space is short, its package gives way first.
 * @param {Label} label
 */
export function frameName(label) {
  const [prefix, rest] = splitPackage(label);
  const parts = [
    swatch(kindMeaning(label)),
    prefix && h("span", { class: "package" }, prefix),
    h("span", { class: "member" }, rest),
  ];
  return h("span", { class: label.matched ? "frame matched" : "frame", title: labelText(label) }, parts);
}

/**
 * A table cell with an amount, its share of the selection, and a bar.
 * @param {Scene} scene
 * @param {number} value
 * @param {number} [full] The value that fills the bar, if not the whole selection.
 */
export function costCell({ sums }, value, full = sums.total) {
  const share = percent(value, sums.total);
  const parts = value !== 0 && [h("span", { class: "faint" }, amount(value, sums.unit)), h("span", {}, share)];
  return h("td", { class: "cost", "data-value": value, "--share": percent(value, full) }, parts);
}

/**
 * @param {Scene} scene
 * @param {number} value
 */
export function costText({ sums }, value) {
  return `${amount(value, sums.unit)} (${percent(value, sums.total)})`;
}

/**
 * @param {Scene} scene
 * @param {number | null} matched
 * @param {import("./outline.js").Frame} [zoomed] Where the search looked, if not everywhere.
 */
export function matchedShare(scene, matched, zoomed) {
  if (matched === null) return false;
  const text = zoomed?.parent
    ? `${amount(matched, scene.sums.unit)} (${percent(matched, zoomed.total)} of the zoomed frame)`
    : costText(scene, matched);
  return h("strong", { id: "matched", "data-value": matched }, `Matched: ${text}`);
}

/**
 * Where one can go from a frame.
 * @param {Scene} scene
 * @param {Label} label
 */
export function frameLinks({ state }, label) {
  const link = (/** @type {string} */ text, /** @type {import("../state.js").Changes} */ changes) =>
    h("a", { href: state.href(changes) }, text);
  const ignore = [state.get("ignore"), exactly(label.name)].filter(Boolean).join("|");
  return h(
    "span",
    { class: "group" },
    label.kind && state.get("view") !== "callers" && link("Callers", { view: "callers", ...pickFrame(label) }),
    state.get("view") !== "source" && label.file && link("Source", { view: "source", ...pickFrame(label) }),
    label.kind && [link("Focus", { focus: exactly(label.name) }), link("Ignore", { ignore, zoom: null, frame: null })],
  );
}
