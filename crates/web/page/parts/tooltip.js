// One tooltip, which follows the pointer over canvases.

import { fill, h } from "../dom.js";

const GAP = 14;
const tooltip = h("div", { class: "tooltip", role: "tooltip" });

/**
 * @param {MouseEvent} event
 * @param {(import("../dom.js").Child)[]} lines
 */
export function showTooltip({ clientX, clientY }, lines) {
  document.body.append(
    fill(
      tooltip,
      lines.map((line) => line && h("div", {}, line)),
    ),
  );
  const { offsetWidth, offsetHeight } = tooltip;
  const fitsBelow = clientY + GAP + offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(clientX + GAP, innerWidth - offsetWidth - GAP))}px`;
  tooltip.style.top = `${fitsBelow ? clientY + GAP : clientY - GAP - offsetHeight}px`;
}

export function hideTooltip() {
  tooltip.remove();
}
