// Draws frames as a flame graph. The canvas is only as tall as the screen, however deep the stacks are.

import { h, pen } from "../dom.js";
import { labelText, splitPackage } from "../format.js";
import { palette } from "./colours.js";
import { smallerOnes } from "./outline.js";

/** @import { Label } from "../types.js" */
/** @import { Frame } from "./outline.js" */

const ROW = 19;
const NARROWEST_NAMED = 34;
const SMALLER = "smaller ones";
/** How many of the zoomed frame's ancestors are in sight at first. */
const CONTEXT_ROWS = 3;

/**
 * @typedef {object} Options
 * @property {number} width
 * @property {boolean} icicle Whether the root is at the top.
 * @property {boolean} searching
 * @property {boolean} [showsSmaller] Whether the frames that were left out get one box under each parent.
 * @property {(label: Label) => import("./colours.js").Meaning} meaning
 */

export class FlameCanvas {
  canvas = h("canvas", {
    id: "flame",
    tabindex: 0,
    role: "application",
    "aria-label": "Flame graph: arrows move, Enter zooms",
  });
  /** @type {Frame[][]} */
  #levels = [];
  #zoomed;
  #options;
  /** @type {Frame | undefined} */
  #marked;

  /**
   * @param {Frame[]} frames In preorder.
   * @param {Frame} zoomed
   * @param {Options} options
   */
  constructor(frames, zoomed, options) {
    for (const frame of frames) (this.#levels[frame.depth] ??= []).push(frame);
    if (options.showsSmaller && this.#levels.at(-1)?.some(({ total, self }) => total !== self)) this.#levels.push([]);
    this.#zoomed = zoomed;
    this.#options = options;
    const spacer = h("div", { "--height": `${this.#levels.length * ROW}px` }, this.canvas);
    this.element = h("div", { class: "flame", onscroll: () => this.draw() }, spacer);
  }

  /** Call it once the element is in the document. */
  show() {
    const top = this.#top(Math.max(0, this.#zoomed.depth - CONTEXT_ROWS));
    this.element.scrollTop = this.#options.icicle ? top : top + ROW - this.element.clientHeight;
    this.draw();
    if (document.activeElement === document.body) this.canvas.focus({ preventScroll: true });
  }

  /** @param {MouseEvent} event */
  frameAt({ offsetX, offsetY }) {
    const row = Math.floor((offsetY + this.element.scrollTop) / ROW);
    const level = this.#levels[this.#options.icicle ? row : this.#levels.length - 1 - row];
    return level?.find((frame) => {
      const { x, width } = this.#extent(frame);
      return offsetX >= x && offsetX < x + width;
    });
  }

  /**
   * The frame that an arrow key leads to.
   * @param {Frame} frame
   * @param {string} key
   */
  neighbour(frame, key) {
    const level = this.#levels[frame.depth];
    const [toChild, toParent] = this.#options.icicle ? ["ArrowDown", "ArrowUp"] : ["ArrowUp", "ArrowDown"];
    const [left, right] = [-1, 1].map((step) => level[level.indexOf(frame) + step]);
    return { ArrowLeft: left, ArrowRight: right, [toChild]: frame.children[0], [toParent]: frame.parent }[key];
  }

  /**
   * Outlines a frame, and scrolls it into sight.
   * @param {Frame} frame
   */
  mark(frame) {
    const top = this.#top(frame.depth);
    this.#marked = frame;
    this.element.scrollTop = Math.min(top, Math.max(this.element.scrollTop, top + ROW - this.element.clientHeight));
    this.draw();
  }

  draw() {
    const { scrollTop, clientHeight } = this.element;
    const { searching, meaning } = this.#options;
    const [context, colour] = [pen(this.canvas, this.#options.width, clientHeight), palette()];
    this.#levels.forEach((level, depth) => {
      const y = this.#top(depth) - scrollTop;
      if (y <= -ROW || y >= clientHeight) return;
      if (this.#options.showsSmaller && depth > this.#zoomed.depth) this.#drawSmaller(context, colour, depth, y);
      for (const frame of level) {
        const { x, width } = this.#extent(frame);
        const isFaded = searching ? !frame.label.matched : depth < this.#zoomed.depth;
        context.globalAlpha = isFaded ? 0.3 : shade(frame.id);
        context.fillStyle = colour(meaning(frame.label).colour);
        context.fillRect(x, y, width > 2 ? width - 1 : width, ROW - 1);
        context.globalAlpha = 1;
        context.fillStyle = colour(isFaded ? "faint" : "on-tint");
        if (width >= NARROWEST_NAMED) context.fillText(fitted(context, frame.label, width - 8), x + 4, y + ROW / 2);
        if (frame !== this.#marked) continue;
        context.strokeStyle = colour("text");
        context.lineWidth = 2;
        context.strokeRect(x + 1, y + 1, Math.max(0, width - 3), ROW - 3);
      }
    });
  }

  /**
   * The search's matches among them are marked at least a pixel wide.
   * @param {CanvasRenderingContext2D} context
   * @param {(name: string) => string} colour
   * @param {number} depth
   * @param {number} y
   */
  #drawSmaller(context, colour, depth, y) {
    for (const rest of this.#levels[depth - 1].map(smallerOnes).filter(({ total }) => total > 0)) {
      const { x, width } = this.#extent(rest);
      context.fillStyle = colour("line");
      context.fillRect(x, y, width > 2 ? width - 1 : width, ROW - 1);
      context.fillStyle = colour("red");
      if (rest.matched > 0) context.fillRect(x, y, Math.max(1, (width * rest.matched) / rest.total), ROW - 1);
      context.fillStyle = colour("faint");
      if (context.measureText(SMALLER).width + 8 < width) context.fillText(SMALLER, x + 4, y + ROW / 2);
    }
  }

  /** @param {number} depth */
  #top(depth) {
    return ROW * (this.#options.icicle ? depth : this.#levels.length - 1 - depth);
  }

  /** @param {{ start: number, total: number }} frame */
  #extent({ start, total }) {
    const scale = this.#options.width / this.#zoomed.total;
    return { x: start * scale, width: Math.min(total, this.#zoomed.total) * scale };
  }
}

/**
 * Tells neighbours of one colour apart, and gives a name the same shade wherever it is.
 * @param {number} label
 */
function shade(label) {
  return 1 - ((label * 0.618) % 1) * 0.18;
}

/**
 * The whole name, or the name without its package, or the start of that.
 * @param {CanvasRenderingContext2D} context
 * @param {Label} label
 * @param {number} room
 */
function fitted(context, label, room) {
  const whole = labelText(label);
  if (context.measureText(whole).width <= room) return whole;
  let text = splitPackage(label)[1];
  for (let width; (width = context.measureText(text).width) > room && text.length > 1;) {
    text = `${text.slice(0, Math.max(0, Math.min(text.length - 2, Math.floor((text.length * room) / width) - 1)))}…`;
  }
  return text;
}
