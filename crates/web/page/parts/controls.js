// The QUERY as pickers and fields, and what it selects.

import { fill, h } from "../dom.js";
import { amount, clockRange, percent } from "../format.js";
import { NO_FILTERS, State } from "../state.js";
import { describePick } from "./thread-pick.js";

/** @import { About, Sums } from "../types.js" */

const FIELDS = [
  { key: "focus", hint: "regex", title: "Keep only stacks with a matching frame" },
  { key: "ignore", hint: "regex", title: "Drop stacks with a matching frame" },
  { key: "thread", hint: "regex", title: "Keep only threads with a matching name" },
  { key: "where", hint: "axis=regex", title: "Keep only events that match on an axis, such as role=gc" },
  { key: "from", hint: "start", title: "An offset such as 1.5s or -2m, or a time such as 17:44:48", isTime: true },
  { key: "to", hint: "end", title: "An offset such as 2m30s or -1m, or a time such as 17:46", isTime: true },
];

export class Controls {
  #about;
  #pickers = h("span", { class: "group" });
  #scope = h("div", { class: "scope" });
  /** They outlive each change, so that typing is never interrupted. */
  #inputs;

  /** @param {About} about */
  constructor(about) {
    const fields = FIELDS.filter(({ isTime }) => about.span || !isTime);
    this.#about = about;
    this.#inputs = fields.map(({ key, hint, isTime }) =>
      h("input", { id: key, placeholder: hint, class: isTime && "short", spellcheck: "false", onchange: applyField }),
    );
    const labels = fields.map(({ key, title }, index) => h("label", { title }, key, this.#inputs[index]));
    this.element = h(
      "section",
      { class: "controls", "aria-label": "Query" },
      h("div", { class: "bar wraps" }, this.#pickers, labels),
      this.#scope,
    );
  }

  /** @param {State} state */
  update(state) {
    const { metrics, axes } = this.#about;
    const { metric, by } = state.query;
    const axisPicker = (/** @type {string} */ axis, /** @type {number} */ level) => {
      const others = axes.filter((other) => !by.includes(other));
      const choices = axis ? [axis, ...others, ...(by.length > 1 ? [""] : [])] : ["", ...others];
      const pick = (/** @type {string} */ value) =>
        state.go({ by: by.toSpliced(level, 1, value).filter(Boolean).join(",") });
      return picker(`by-${level}`, choices, axis, pick, axis ? "(remove)" : "+ nest");
    };
    fill(
      this.#pickers,
      h(
        "label",
        {},
        "metric",
        picker("metric", metrics, metric ?? metrics[0], (value) => state.go({ metric: value })),
      ),
      h("span", { class: "group tight" }, "by", [...by, ""].map(axisPicker)),
    );
    for (const input of this.#inputs) {
      const value = input.id === "where" ? "" : (state.get(input.id) ?? "");
      if (input.defaultValue !== value || input !== document.activeElement) input.value = input.defaultValue = value;
    }
  }

  /**
   * @param {State} state
   * @param {Sums} [sums] Missing when the query could not be answered.
   */
  showSums(state, sums) {
    const { where, idle, java } = state.query;
    const chip = (/** @type {string} */ condition) =>
      h(
        "a",
        {
          class: "chip",
          title: "Remove this filter",
          href: state.href({ where: where.filter((other) => other !== condition) }),
        },
        describePick(condition) ?? condition,
        " ×",
      );
    fill(
      this.#scope,
      sums &&
        h("strong", { id: "total", "data-value": sums.total }, `${sums.metric}: ${amount(sums.total, sums.unit)}`),
      sums &&
        sums.total !== sums.unfiltered &&
        h("span", {}, `${percent(sums.total, sums.unfiltered)} of the profile's ${amount(sums.unfiltered, sums.unit)}`),
      sums?.range && h("span", {}, `in ${amount(sums.range.to - sums.range.from, "nanoseconds")} elapsed`),
      sums?.range && h("span", { id: "clock" }, clockRange(this.#about.origin, sums.range)),
      where.map(chip),
      spanChip(state),
      Object.keys(NO_FILTERS).some((key) => state.has(key)) &&
        h("a", { id: "clear", href: state.href(NO_FILTERS) }, "Clear filters"),
      sums &&
        sums.idle !== 0 &&
        h(
          "a",
          { id: "idle", href: state.href({ idle: true }) },
          `Include ${amount(sums.idle, sums.unit)} of idle threads`,
        ),
      idle && h("a", { id: "idle", href: state.href({ idle: false }) }, "Fold idle threads away"),
      (java || this.#about.java) &&
        h("a", { id: "java", href: state.href({ java: !java }) }, `${java ? "Show" : "Hide"} native frames`),
    );
  }
}

/** @param {State} state */
function spanChip(state) {
  const { span, "slower-than": threshold } = state.query;
  const href = state.href({ span: null, "slower-than": null });
  const text = `inside ${span ?? "spans"}${threshold ? ` slower than ${threshold}` : ""} ×`;
  return (span || threshold) && h("a", { id: "span", class: "chip", title: "Remove this filter", href }, text);
}

/** @param {{ target: HTMLInputElement }} event */
function applyField({ target: input }) {
  const [state, { id, value }] = [new State(), input];
  if (id === "where") input.value = "";
  state.go(id === "where" ? { where: [...state.query.where, value] } : { [id]: value });
}

/**
 * @param {string} id
 * @param {string[]} choices
 * @param {string} chosen
 * @param {(value: string) => void} pick
 * @param {string} [blank] What the empty choice shows.
 */
function picker(id, choices, chosen, pick, blank) {
  const options = choices.map((value) => h("option", { value, selected: value === chosen }, value || blank));
  return h(
    "select",
    { id, "aria-label": id.replace("-", " level "), onchange: (event) => pick(event.target.value) },
    options,
  );
}
