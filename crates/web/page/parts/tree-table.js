// A tree as a table whose rows open and close. Only a fork indents, so deep stacks stay on the screen.

import { h } from "../dom.js";
import { pickFrame, zoomTo } from "../state.js";
import { callCells, callHeadings, selfTitle } from "./calls.js";
import { pathOf } from "./outline.js";
import { costCell, frameName } from "./widgets.js";

/** @import { Scene } from "../types.js" */
/** @import { Frame } from "./outline.js" */

/** A frame with this share of the tree starts open. */
const OPEN_SHARE = 0.1;

/**
 * @param {Scene} scene
 * @param {Frame} root
 * @param {{ id: string, showsSelf: boolean, zooms?: boolean }} options
 */
export function treeTable(scene, root, { id, showsSelf, zooms = false }) {
  const { state } = scene;
  const toggled = new Set(state.get("toggled")?.split("."));
  const leadsToMatch = ancestorsOfMatches(root);
  const body = h("tbody", { onkeydown: onKey });
  const pending = [{ frame: root, key: hash(0, id.length), indent: 0, isOnlyChild: false }];
  for (let next; (next = pending.pop());) {
    const { frame, key, indent, isOnlyChild } = next;
    const name = key.toString(36);
    const startsOpen = frame.total >= OPEN_SHARE * root.total || leadsToMatch.has(frame);
    const isOpen = startsOpen !== toggled.has(name);
    const hasMore = frame.children.length === 0 && frame.total !== frame.self;
    const flip = () =>
      state.go({ toggled: [...toggled.symmetricDifference(new Set([name]))].join(".") }, { replace: true });
    const zoom = () => state.go(zoomTo(pathOf(frame)));
    const opener = frame.children.length > 0 ? flip : hasMore && zooms && frame !== root && zoom;
    const href = state.href({ view: "callers", ...pickFrame(frame.label) });
    const link = frame.label.kind ? h("a", { href, tabindex: -1 }, frameName(frame.label)) : frameName(frame.label);
    const isExpanded = isOpen && frame.children.length > 0;
    body.append(
      h(
        "tr",
        {
          id: `${id}-${name}`,
          tabindex: frame === root ? 0 : -1,
          "aria-level": frame.depth - root.depth + 1,
          "aria-expanded": opener && String(isExpanded),
        },
        costCell(scene, frame.total),
        showsSelf && costCell(scene, frame.self),
        frame.calls && callCells(scene, frame.calls),
        h(
          "td",
          { class: "name" },
          h(
            "div",
            { class: "branch", "--indent": indent },
            h("span", { class: "opener", onclick: opener }, opener && (isExpanded ? (isOnlyChild ? "↓" : "▾") : "▸")),
            link,
            zooms && frame !== root && h("button", { class: "zoom", tabindex: -1, onclick: zoom }, "Start here"),
          ),
        ),
      ),
    );
    if (!isOpen) continue;
    const isChain = frame.children.length === 1;
    for (const child of frame.children.toReversed()) {
      pending.push({ frame: child, key: hash(key, child.id), indent: indent + Number(!isChain), isOnlyChild: isChain });
    }
  }
  const headings = h(
    "tr",
    {},
    h("th", { class: "cost" }, "total"),
    showsSelf && h("th", { class: "cost" }, selfTitle(scene)),
    root.calls && callHeadings(scene),
    h("th", {}, "name"),
  );
  return h("table", { id, class: "costs", role: "treegrid" }, h("thead", {}, headings), body);
}

/** @param {Frame} root */
function ancestorsOfMatches(root) {
  /** @type {Set<Frame>} */
  const found = new Set();
  const pending = [root];
  for (let frame; (frame = pending.pop());) {
    if (!frame.label.matched) pending.push(...frame.children);
    else for (let step = frame.parent; step && !found.has(step); step = step.parent) found.add(step);
  }
  return found;
}

/**
 * A short name for a path, so that the URL can list the rows that were toggled.
 * @param {number} parent
 * @param {number} label
 */
function hash(parent, label) {
  const mixed = Math.imul(parent + label + 1, 0x9e3779b1);
  return (mixed ^ (mixed >>> 15)) >>> 0;
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const row = /** @type {HTMLElement} */ (event.target).closest("tr");
  if (!row || event.altKey) return;
  const [opener, link] = [".opener", "a"].map(
    (selector) => /** @type {HTMLElement | null} */ (row.querySelector(selector)),
  );
  const [next, previous] = /** @type {(HTMLElement | null)[]} */ ([row.nextElementSibling, row.previousElementSibling]);
  /** @type {Record<string, () => void>} */
  const actions = {
    ArrowDown: () => next?.focus(),
    ArrowUp: () => previous?.focus(),
    ArrowRight: () => (row.ariaExpanded === "false" ? opener?.click() : next?.focus()),
    ArrowLeft: () => (row.ariaExpanded === "true" ? opener?.click() : parentRow(row)?.focus()),
    Enter: () => link?.click(),
  };
  if (!actions[event.key]) return;
  event.preventDefault();
  actions[event.key]();
}

/** @param {Element} row */
function parentRow(row) {
  let above = row.previousElementSibling;
  while (above && Number(above.ariaLevel) >= Number(row.ariaLevel)) above = above.previousElementSibling;
  return /** @type {HTMLElement | null} */ (above);
}
