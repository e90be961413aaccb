// The views, in the order of their tabs. A new view is one module and one entry here.

import { callers } from "./callers.js";
import { device } from "./device.js";
import { diffFlame } from "./diff-flame.js";
import { diffTable } from "./diff-table.js";
import { flame } from "./flame.js";
import { methods } from "./methods.js";
import { overview } from "./overview.js";
import { plan } from "./plan.js";
import { source } from "./source.js";
import { spans } from "./spans.js";
import { timeline } from "./timeline.js";
import { tree } from "./tree.js";
import { variables } from "./variables.js";

const VIEWS = [
  diffFlame,
  diffTable,
  overview,
  variables,
  device,
  flame,
  tree,
  methods,
  callers,
  source,
  timeline,
  plan,
  spans,
];

/** @param {import("../types.js").About} about */
export function viewsOf(about) {
  return VIEWS.filter((view) => view.suits?.(about) ?? true);
}
