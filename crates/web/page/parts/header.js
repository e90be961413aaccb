// The title, the quality line, the tabs, the search box, and the keys that work everywhere.

import { fill, h } from "../dom.js";
import { State } from "../state.js";

/** @import { About, View } from "../types.js" */

const TYPING_PAUSE = 200;

const KEYS = [
  ["1 to 9", "Switch the view"],
  ["/", "Search"],
  ["Arrows", "Move in the flame graph; move, open and close in a tree"],
  ["Enter", "Zoom to the frame; in a tree, show its callers"],
  ["Escape", "End the search, or else zoom out; leave a text field"],
  ["i", "Invert the flame graph or the call tree"],
  ["t", "Switch between light and dark"],
  ["Alt + Left", "Undo the last step"],
];

export class Header {
  #tabs = h("nav", { "aria-label": "Views" });
  #search = h("input", {
    id: "search",
    type: "search",
    placeholder: "Search: a text or a regex   /",
    "aria-label": "Search",
  });
  #typing = 0;
  #views;

  /**
   * @param {About} about
   * @param {View[]} views
   */
  constructor(about, views) {
    this.#views = views;
    const help = helpDialog(about);
    this.element = h(
      "header",
      {},
      h(
        "div",
        { class: "bar" },
        h("strong", { class: "brand" }, "ascribe"),
        h("h1", { title: about.title }, about.title),
        h("span", { id: "quality", class: about.complete ? "faint" : "warning" }, about.quality),
        h("button", { onclick: switchTheme, title: "Light or dark (t)", "aria-label": "Light or dark" }, "◐"),
        h(
          "button",
          { onclick: () => help.showModal(), title: "Keys and notes (?)", "aria-label": "Keys and notes" },
          "?",
        ),
      ),
      h("div", { class: "bar" }, this.#tabs, this.#search),
      help,
    );
    this.#search.addEventListener("input", () => {
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => {
        const state = new State();
        this.#typing = 0;
        state.go({ search: this.#search.value }, { replace: state.has("search") });
      }, TYPING_PAUSE);
    });
    addEventListener("keydown", (event) => this.#onKey(event, help));
  }

  /**
   * @param {State} state
   * @param {View} current
   */
  update(state, current) {
    const tab = (/** @type {View} */ { id, title }) =>
      h("a", { id: `tab-${id}`, href: state.href({ view: id }), "aria-current": id === current.id && "page" }, title);
    fill(this.#tabs, this.#views.map(tab));
    if (!this.#typing) this.#search.value = state.get("search") ?? "";
  }

  /**
   * @param {KeyboardEvent} event
   * @param {HTMLDialogElement} help
   */
  #onKey(event, help) {
    const [state, target] = [new State(), /** @type {HTMLElement} */ (event.target)];
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || help.open) return;
    if (target.matches("input:not([type=checkbox]), select")) {
      if (event.key === "Escape" && target === this.#search) this.#endSearch();
      if (event.key === "Escape") target.blur();
      return;
    }
    const view = this.#views[Number(event.key) - 1];
    if (view) state.go({ view: view.id });
    else if (event.key === "/") this.#search.select();
    else if (event.key === "?") help.showModal();
    else if (event.key === "t") switchTheme();
    else if (event.key === "i") state.go({ invert: !state.has("invert") });
    else if (event.key === "Escape" && state.has("search")) this.#endSearch();
    else if (event.key === "Escape") state.go({ zoom: null, within: null });
    else return;
    event.preventDefault();
  }

  #endSearch() {
    clearTimeout(this.#typing);
    [this.#typing, this.#search.value] = [0, ""];
    new State().go({ search: null });
  }
}

function switchTheme() {
  const isDark = document.documentElement.dataset.theme === "dark";
  new State().go({ theme: isDark ? "light" : "dark" }, { replace: true });
}

/** @param {About} about */
function helpDialog({ notes }) {
  return h(
    "dialog",
    { "aria-label": "Keys and notes" },
    h("h2", {}, "Keys"),
    h(
      "dl",
      {},
      KEYS.flatMap(([key, action]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, action)]),
    ),
    notes.length > 0 && [h("h2", {}, "How this profile was made"), ...notes.map((note) => h("p", {}, note))],
    h("form", { method: "dialog" }, h("button", {}, "Close")),
  );
}
