// What each colour means. The colours themselves, from the Okabe-Ito palette, are variables in style/colours.css.

import { h } from "../dom.js";
import { splitPackage } from "../format.js";

/** @import { Label } from "../types.js" */
/** @typedef {{ title: string, colour: string }} Meaning */

/** @type {Record<string, Meaning>} */
const LANES = {
  application: { title: "Application", colour: "blue" },
  kernel: { title: "Kernel", colour: "red" },
  gc: { title: "GC", colour: "purple" },
  compiler: { title: "JIT", colour: "orange" },
  vm: { title: "Other JVM", colour: "green" },
  device: { title: "Device", colour: "tint-sky" },
  "[gc pause]": { title: "GC pauses", colour: "purple" },
  "[safepoint]": { title: "Safepoints", colour: "green" },
  "[throttled]": { title: "Throttled", colour: "red" },
};

/**
 * In the order that the `tracks` answer numbers them.
 * @type {Meaning[]}
 */
export const STATES = [
  { title: "running", colour: "blue" },
  { title: "runnable", colour: "yellow" },
  { title: "blocked", colour: "red" },
  { title: "waiting", colour: "tint-purple" },
  { title: "sleeping", colour: "tint-sky" },
  { title: "io", colour: "green" },
  { title: "gil", colour: "orange" },
  { title: "pinned", colour: "purple" },
  { title: "idle", colour: "line" },
];

/** @type {Record<string, Meaning>} */
const KINDS = {
  java: { title: "Java", colour: "tint-sky" },
  python: { title: "Python", colour: "tint-sky" },
  jit: { title: "Other JIT", colour: "tint-yellow" },
  native: { title: "Native", colour: "tint-orange" },
  stub: { title: "JVM stub", colour: "tint-green" },
  kernel: { title: "Kernel", colour: "tint-red" },
  variable: { title: "Variable", colour: "tint-yellow" },
  operator: { title: "Operator", colour: "tint-green" },
  marker: { title: "Not attributed", colour: "tint-purple" },
  other: { title: "Frame", colour: "tint-orange" },
};

const GROUP = { title: "", colour: "tint-grey" };
const PACKAGE_COLOURS = ["sky", "orange", "green", "purple", "yellow", "red"].map((name) => `tint-${name}`);

/** @param {string} name A category or a cause of stops. */
export function laneMeaning(name) {
  return LANES[name];
}

/** @param {Label} label */
export function kindMeaning({ kind }) {
  return KINDS[kind ?? ""] ?? GROUP;
}

/**
 * The packages with the most area get a colour each, and the rest share grey, so that no colour has two meanings.
 * @param {{ label: Label, total: number }[]} frames
 * @returns {(label: Label) => Meaning}
 */
export function packageMeanings(frames) {
  /** @type {Map<Label, string>} */
  const packages = new Map();
  /** @type {Map<string, number>} */
  const areas = new Map();
  for (const { label, total } of frames) {
    const name = packages.get(label) ?? packageOf(label);
    packages.set(label, name);
    if (name) areas.set(name, (areas.get(name) ?? 0) + total);
  }
  const largest = [...areas].sort((a, b) => b[1] - a[1]).slice(0, PACKAGE_COLOURS.length);
  const meanings = new Map(largest.map(([title], rank) => [title, { title, colour: PACKAGE_COLOURS[rank] }]));
  const rest = { ...GROUP, title: "others" };
  return (label) => meanings.get(packages.get(label) ?? "") ?? rest;
}

/** @param {Label} label */
function packageOf(label) {
  if (label.kind === null || label.kind === "marker") return "";
  const unnamed = label.kind === "java" ? "default package" : kindMeaning(label).title;
  return splitPackage(label)[0].slice(0, -1) || label.module || unnamed;
}

/** Looks colours up in the current theme, for drawing on a canvas. */
export function palette() {
  const style = getComputedStyle(document.documentElement);
  /** @type {Record<string, string>} */
  const known = {};
  return (/** @type {string} */ name) => (known[name] ??= style.getPropertyValue(`--${name}`));
}

/** @param {Meaning} meaning */
export function swatch({ title, colour }) {
  return h("span", { class: "swatch", title, "--colour": `var(--${colour})` });
}

/** @param {Iterable<Meaning>} meanings */
export function legend(meanings) {
  const named = [...new Set(meanings)].filter(({ title }) => title);
  return h(
    "span",
    { class: "legend" },
    named.map((meaning) => h("span", {}, swatch(meaning), meaning.title)),
  );
}
