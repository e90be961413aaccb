// One piece of advice, with a link to what shows it.

import { h } from "../dom.js";
import { asChanges } from "../state.js";

/** @import { Finding, Scene } from "../types.js" */

/**
 * @param {Scene} scene
 * @param {Finding} finding
 */
export function findingItem({ state }, { rule, sentence, advice, view, query }) {
  const range = { from: query.from ?? state.get("from"), to: query.to ?? state.get("to") };
  const href = state.href({ ...asChanges({ ...query, ...range }), view });
  return h(
    "li",
    { "data-rule": rule },
    h("p", {}, sentence),
    h("p", { class: "faint" }, `${advice} `, h("a", { href }, "Show me")),
  );
}
