// Small pieces that several views share.

import { h } from "../dom.js";
import { amount, exactly, labelText, percent, splitPackage } from "../format.js";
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
 */
export function matchedShare(scene, matched) {
  return (
    matched !== null && h("strong", { id: "matched", "data-value": matched }, `Matched: ${costText(scene, matched)}`)
  );
}

/**
 * Where one can go from a frame.
 * @param {Scene} scene
 * @param {Label} label
 */
export function frameLinks({ state }, { name, kind, file }) {
  const link = (/** @type {string} */ text, /** @type {import("../state.js").Changes} */ changes) =>
    h("a", { href: state.href(changes) }, text);
  return h(
    "span",
    { class: "group" },
    state.get("view") !== "callers" && link("Callers", { view: "callers", frame: name }),
    state.get("view") !== "source" && file && link("Source", { view: "source", frame: name }),
    kind && [
      link("Focus", { focus: exactly(name) }),
      link("Ignore", { ignore: exactly(name), zoom: null, frame: null }),
    ],
  );
}
