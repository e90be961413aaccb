// What the accelerators did: the split of their time, advice, a timeline of commands, and the tables.

import { h } from "../dom.js";
import { amount, percent } from "../format.js";
import { swatch } from "../parts/colours.js";
import { commandTimeline } from "../parts/device-lanes.js";
import { NOT_MEASURED, PARTS, TIME_UNITS, deviceTables, timeText } from "../parts/device-tables.js";
import { findingItem } from "../parts/findings.js";

/** @import { Scene, View } from "../types.js" */
/** @import { DeviceSummary } from "../parts/device-types.js" */

const METRICS = ["kernel-time", "launches", "transfer-bytes", "compile-time", "device-alloc", "energy"];
const RULES = /upload$|^(round-trip|recompile|launch-bound|wait-after-launch|idle-device)$/;

/** @type {View} */
export const device = {
  id: "device",
  title: "Device",
  showsTime: true,
  suits: (about) => about.metrics.some((metric) => METRICS.includes(metric)),
  async render(scene) {
    const { about, ask, query, state } = scene;
    const [{ summary, fixed }, findings, timeline] = await Promise.all([
      ask("device", {}, { ...query, metric: null, by: [] }),
      ask("findings", {}, { from: query.from, to: query.to }),
      about.span && commandTimeline(scene, about.span),
    ]);
    if (!summary) return h("p", { class: "message" }, "This profile has no command of a device.");
    const advice = findings.list.filter(({ rule }) => RULES.test(rule));
    const unit = h(
      "select",
      { id: "unit", onchange: () => state.go({ unit: unit.value }) },
      ["", ...Object.keys(TIME_UNITS)].map((name) =>
        h("option", { value: name, selected: name === (state.get("unit") ?? "") }, name || "automatic"),
      ),
    );
    return h(
      "div",
      { class: "device" },
      h(
        "section",
        {},
        h(
          "div",
          { class: "bar tools" },
          h("h2", {}, "Where the time went"),
          fixed && h("span", { class: "faint" }, "In an exported file, this view's tables cover the whole profile"),
          h("label", { class: "faint last" }, "Times in", unit),
        ),
        split(scene, summary),
      ),
      timeline,
      advice.length > 0 &&
        h(
          "section",
          {},
          h("h2", {}, "Findings"),
          h(
            "ul",
            { id: "findings" },
            advice.map((finding) => findingItem(scene, finding)),
          ),
        ),
      deviceTables(scene, summary),
    );
  },
};

/**
 * @param {Scene} scene
 * @param {DeviceSummary} summary
 */
function split(scene, { split: times, wait, power }) {
  const parts = PARTS.map((part) => ({ ...part, time: times[part.key] })).filter(({ time }) => time !== 0);
  const whole = parts.reduce((sum, { time }) => sum + (time ?? 0), 0);
  const segments = parts.map(
    ({ time, colour }) => time !== null && h("span", { "--colour": `var(--${colour})`, "--grow": time / whole }),
  );
  const items = parts.map((part) =>
    h(
      "span",
      { "data-name": part.key, "data-value": part.time ?? undefined, title: part.meaning },
      swatch(part),
      `${part.title} `,
      part.time === null ? h("span", { class: "faint" }, NOT_MEASURED) : h("strong", {}, timeText(scene, part.time)),
      part.time !== null && h("span", { class: "faint" }, ` ${percent(part.time, whole)}`),
    ),
  );
  const energy = power.length > 0 ? `${amount(power[0].energy, "microjoules")} on ${power[0].meter}` : NOT_MEASURED;
  return h(
    "div",
    { id: "device-split" },
    h("div", { class: "segments" }, segments),
    h(
      "div",
      { class: "legend" },
      items,
      wait !== null && h("span", { class: "faint" }, `The host waited ${timeText(scene, wait)}`),
      power.length < 2 && h("span", { id: "energy", class: "faint" }, `Energy: ${energy}`),
    ),
  );
}
