// All that the page shows follows from the URL's fragment, so Back, reload and links just work.

/** @import { Query } from "./types.js" */
/** @typedef {Record<string, string | number | boolean | string[] | null | undefined>} Changes Empty values remove a key. */

/** @type {Changes} */
export const NO_FILTERS = {
  focus: null,
  ignore: null,
  thread: null,
  where: null,
  from: null,
  to: null,
  span: null,
  "slower-than": null,
};

const CHANGED = "statechange";

export class State {
  #parameters = new URLSearchParams(location.hash.slice(1));

  /** @param {() => void} listener */
  static onChange(listener) {
    addEventListener("hashchange", listener);
    addEventListener(CHANGED, listener);
  }

  /** @param {string} key */
  get(key) {
    return this.#parameters.get(key) || undefined;
  }

  /** @param {string} key */
  has(key) {
    return this.#parameters.has(key);
  }

  /** @returns {Query & { by: string[], where: string[] }} */
  get query() {
    const [metric, focus, ignore, thread, from, to] = ["metric", "focus", "ignore", "thread", "from", "to"].map((key) =>
      this.get(key),
    );
    const by = this.get("by")?.split(",") ?? ["code"];
    return {
      metric,
      by,
      focus,
      ignore,
      thread,
      where: this.#parameters.getAll("where"),
      from,
      to,
      span: this.get("span"),
      "slower-than": this.get("slower-than"),
      idle: this.has("idle"),
      java: this.has("java"),
    };
  }

  /** The labels on the way to the frame that the flame graph and the call tree start at. */
  get zoom() {
    const labels = this.get("zoom")?.split(".") ?? [];
    return labels.map((label) => parseInt(label, 36)).filter((label) => label >= 0 && label < 2 ** 32);
  }

  /** @param {Changes} changes */
  href(changes) {
    const parameters = new URLSearchParams(this.#parameters);
    // A path of labels means nothing in another shape of tree.
    if (["by", "invert", "fold"].some((key) => key in changes))
      ["zoom", "toggled"].forEach((key) => parameters.delete(key));
    if ("frame" in changes) ["file", "at"].forEach((key) => parameters.delete(key));
    for (const [key, value] of Object.entries(changes)) {
      parameters.delete(key);
      for (const item of [value].flat()) if (item) parameters.append(key, item === true ? "1" : String(item));
    }
    return `#${parameters}`;
  }

  /**
   * @param {Changes} changes
   * @param {{ replace?: boolean }} [options] With `replace`, Back skips the state before.
   */
  go(changes, { replace = false } = {}) {
    const href = new State().href(changes);
    if (href === (location.hash || "#")) return;
    history[replace ? "replaceState" : "pushState"](null, "", href);
    dispatchEvent(new Event(CHANGED));
  }
}

/**
 * @param {number[]} labels
 * @returns {Changes}
 */
export function zoomTo(labels) {
  return { zoom: labels.map((label) => label.toString(36)).join(".") };
}

/**
 * @param {Query} query
 * @returns {Changes}
 */
export function asChanges(query) {
  return { ...query, by: query.by?.join(",") };
}

/**
 * Picks a function for the views that are about one, and its line if the label has one.
 * @param {Pick<import("./types.js").Label, "name" | "file" | "line">} label
 * @returns {Changes}
 */
export function pickFrame({ name, file, line }) {
  return { frame: name, file, at: line };
}

/** @param {string} axis */
export function isCallStack(axis) {
  return axis === "code" || axis === "line";
}

/**
 * Whether a frame's own cost is in none of its children. Under `code,thread` it is divided among threads.
 * @param {Query} query
 */
export function hasSelf({ by = [] }) {
  return !by.slice(0, -1).some(isCallStack);
}
