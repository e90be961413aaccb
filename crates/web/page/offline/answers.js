// Answers the page's questions as src/api does.

import { labelText, searchTest } from "../format.js";
import { callsAndTime, hasComparablePaths, perCall, perContext } from "./calls.js";
import { branches, outline } from "./outline.js";
import { positions } from "./positions.js";
import { innermostLines, operatorLanes, planOf } from "./plans.js";
import { select } from "./select.js";
import { labelOf, labelOrder, labelTest } from "./snapshot.js";
import { activity, split, tracks } from "./timeline.js";
import { Tree } from "./tree.js";

/** @import { Answers, Ask, Query, Questions } from "../types.js" */
/** @import { Snapshot } from "./snapshot.js" */

/**
 * @param {Snapshot} snapshot
 * @returns {Ask}
 */
export function answerer(snapshot) {
  /** @type {{ key: string, tree: Tree }[]} The last two, since calls and time are asked for together. */
  let recent = [];
  const treeOf = (/** @type {Query} */ query, fold = false) => {
    const key = JSON.stringify([query, fold]);
    const known = recent.find((entry) => entry.key === key);
    const tree = known?.tree ?? new Tree(snapshot, select(snapshot, query), query.by ?? ["code"], fold);
    recent = [{ key, tree }, ...recent.filter((entry) => entry !== known)].slice(0, 2);
    return tree;
  };
  const counted = (/** @type {Query} */ query) =>
    hasComparablePaths(query.by ?? ["code"]) ? callsAndTime(snapshot, query) : undefined;
  const names = snapshot.symbols.map(([name]) => name);
  const searcher = (/** @type {string | undefined} */ text) => {
    const test = text ? searchTest(text, names) : undefined;
    return test && labelTest(snapshot, (label) => test(labelText(label)));
  };

  /** @type {{ [K in keyof Questions]: (question: Questions[K], query: Query) => Answers[K] }} */
  const answers = {
    about: () => snapshot.about,
    findings: () => ({ list: snapshot.findings, absence: snapshot.absence, fixed: true }),
    device: () => ({ summary: snapshot.device, fixed: true }),
    commands: () => snapshot.commands,
    spans: () => ({ list: snapshot.spans, fixed: true }),
    spanLanes: ({ range }) =>
      snapshot.spanLanes
        .map(({ thread, marks }) => ({
          thread,
          marks: marks.filter(({ from, to }) => from < range.to && to > range.from),
        }))
        .filter(({ marks }) => marks.length > 0),
    diff({ normalise }, { metric, by = ["code"] }) {
      const [name, basis] = [metric ?? snapshot.about.metrics[0], normalise ? "normalised" : "absolute"];
      const found = snapshot.diffs.find(
        ({ by: axes, answer: { summary } }) =>
          `${axes}` === `${by}` && summary.metric === name && summary.basis === basis,
      );
      if (!found) throw new Error(`this file holds no comparison of ${name} by ${by}: export again with that --by`);
      return { ...found.answer, fixed: true };
    },
    split: (_, query) => split(snapshot, query),
    activity: (chart, query) => activity(snapshot, chart, query),
    positions: (chart, query) => positions(snapshot, chart, query),
    tracks: (chart, query) => tracks(snapshot, chart, query),
    plan: ({ name }) => planOf(snapshot, name),
    operators: (question, query) => operatorLanes(snapshot, question, query),
    lines: ({ file }, query) => innermostLines(snapshot, file, query),
    source: (question, query) => source(snapshot, treeOf({ ...query, by: ["line"] }), question),
    sums(_, query) {
      const [{ metric, unit, window, sums }, { span }] = [select(snapshot, query), snapshot.about];
      const from = Math.max(window.from, span?.from ?? 0);
      return { metric, unit, range: span && { from, to: Math.max(from, Math.min(window.to, span.to)) }, ...sums };
    },
    metrics: (_, query) =>
      snapshot.about.metrics.map((name) => {
        const { unit, sums } = select(snapshot, { ...query, metric: name });
        return { name, unit, total: sums.total };
      }),
    outline(question, query) {
      const [matches, tree] = [searcher(question.search), treeOf(query, question.fold)];
      const { ancestors, rows } = outline(snapshot, tree, question, matches);
      const labels = [...ancestors, ...rows].map(([, id]) => [
        id,
        { ...labelOf(snapshot, id), matched: id !== 0 && matches?.(id) },
      ]);
      const [counting] = tree.metric === "calls" ? [] : (counted(query) ?? []);
      const counts = counting && treeOf(counting, question.fold);
      /** @type {import("../types.js").OutlineRow[]} */
      const below = rows.map(([depth, ...rest]) => [depth + ancestors.length, ...rest]);
      const calls =
        counts && perContext([...ancestors, ...below], branches(snapshot, counts, question), new Set(counts.label));
      const [, top, total, , matchedBelow = 0] = rows[0];
      const matched = matches ? (top !== 0 && matches(top) ? total : matchedBelow) : null;
      return { ancestors, rows, labels: Object.fromEntries(labels), matched, calls };
    },
    costs({ sort, reverse, limit, search }, query) {
      const [matches, tree] = [searcher(search), treeOf(query)];
      const costs = rankedCosts(snapshot, tree).filter(({ id }) => matches?.(id) ?? true);
      if (sort === "total") costs.sort((a, b) => b.total - a.total);
      if (sort === "name") costs.sort((a, b) => labelOrder(snapshot, a.id, b.id));
      if (reverse) costs.reverse();
      const [counts, times] = counted(query)?.map((each) => treeOf(each).costs((label) => label)) ?? [];
      const rows = costs.slice(0, limit).map(({ id, self, total }) => {
        const calls = counts && perCall(counts.get(id)?.self, times.get(id));
        return { label: labelOf(snapshot, id), self, total, calls };
      });
      return { rows, count: costs.length, matched: matches ? tree.matched(matches) : null };
    },
  };
  return async (ask, question, query) => answers[ask](question, query);
}

/**
 * @param {Snapshot} snapshot
 * @param {Tree} tree
 */
function rankedCosts(snapshot, tree) {
  const costs = [...tree.costs((label) => label)].map(([id, { self, total }]) => ({ id, self, total }));
  return costs.sort((a, b) => b.self - a.self || b.total - a.total || labelOrder(snapshot, a.id, b.id));
}

/**
 * @param {Snapshot} snapshot
 * @param {Tree} tree By line.
 * @param {Questions["source"]} question
 * @returns {Answers["source"]}
 */
function source(snapshot, tree, { frame, file: wanted }) {
  const named = rankedCosts(snapshot, tree)
    .sort((a, b) => b.total - a.total)
    .map(({ id }) => labelOf(snapshot, id))
    .filter(({ name, kind }) => kind && name === frame);
  const own = named.some(({ file }) => file === wanted) ? named.filter(({ file }) => file === wanted) : named;
  const { file, line: hottest } = own.find(({ line }) => line !== 0) ?? own[0] ?? { file: "", line: 0 };
  const costs = tree.costs((id) => {
    const place = labelOf(snapshot, id);
    return place.line !== 0 && place.file === file && (file || place.name === frame) ? place.line : undefined;
  });
  /** @type {Answers["source"]["lines"]} */
  const lines = [...costs].map(([line, { total, self }]) => [line, total, self]);
  return { file, hottest, lines, found: Object.hasOwn(snapshot.sources, file) ? snapshot.sources[file] : null };
}
