// Draws queries at random, and holds every figure of the general views, served and exported, to `report --json`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ascribe, forEachBackend, goTo, java, openPage, reportOf, scratch, served, settled, setUp } from "./harness.js";
import { parameter, tableRows, valueOf, valuesBy } from "./page.js";

const QUERIES = 14;
const [profile, base] = [scratch("profile"), scratch("base")];

setUp(() => {
  const shop = java("crates/web/tests/programs/Shop.java", "-Xmx64m", "-XX:+UseG1GC");
  ascribe("record", "-q", "-e", "cpu,wall,alloc,lock", "-o", profile, "--", ...shop);
  ascribe("record", "-q", "-e", "cpu", "-o", base, "--", ...shop);
});

/** The same ones in every run, as far as the recording allows. */
function drawQueries() {
  let seed = 1;
  const below = (limit) => (seed = (seed * 48271) % 0x7fffffff) % limit;
  const pick = (choices) => choices[below(choices.length)];
  const { elapsed, methods } = reportOf(profile, "--java");
  const tids = reportOf(profile, "--by", "tid").tree.map(({ name }) => name);
  return Array.from({ length: QUERIES }, (_, index) => {
    // On the edges of an exported file's slices.
    const [from, length] = [1, 2].map(() => 10 + 10 * below(Math.floor(elapsed / 2e7)));
    const options = [
      ["metric", ["cpu", "wall", "alloc", "lock", "live"][index % 5]],
      ["by", pick(["code", "code,thread", "thread,code", "role", "state,code"])],
      ...pick([[], [["from", `${from}ms`]], Object.entries({ from: `${from}ms`, to: `${from + length}ms` })]),
      ...pick([[], [["where", `tid=^(${pick(tids)}|${pick(tids)})$`]]]),
      ...pick([[], [], [[pick(["focus", "ignore"]), methods[below(3)].name.replace(/\W/g, ".")]]]),
    ];
    return { options, flags: ["java", "idle"].filter(() => below(3) === 0) };
  });
}

/** An event that lies partly in a range is rounded, and an exported file may have merged it with others. */
function assertClose(actual, expected, what) {
  assert.ok(Math.abs(actual - expected) <= 1e3 + 1e-6 * expected, `${what}: ${actual} is not ${expected}`);
}

forEachBackend((backend) => {
  test("every view has the report's figures under any query", async (context) => {
    const page = await openPage(context, backend(profile));
    for (const { options, flags } of drawQueries()) {
      const words = [...options.map(([key, value]) => `--${key}=${value}`), ...flags.map((flag) => `--${flag}`)];
      const expected = reportOf(profile, ...words, "--min-share", "0");
      const check = (actual, value, what) => assertClose(actual, value, `${what} under ${words.join(" ")}`);
      const show = async (view, more = []) => {
        await goTo(page, [...options, ...flags.map((flag) => [flag, "1"]), ["view", view], ...more]);
        check(await valueOf(page, "#total"), expected.total, `the total of ${view}`);
      };
      await show("timeline");
      const picked = new RegExp(options.find(([key]) => key === "where")?.[1].slice(4) ?? "");
      const lanes = Object.entries(await valuesBy(page, "#lanes", "tid")).filter(([tid]) => picked.test(tid));
      const sum = (values) => values.reduce((all, value) => all + value, 0);
      check(sum(lanes.map(([, value]) => value)), expected.total, "the threads");
      if (expected.total === 0) continue;
      if (expected.total !== expected.keepable) {
        const [, share] = /([\d.]+)% of the profile/.exec(await page.textContent(".scope"));
        assert.ok(Math.abs(share - (100 * expected.total) / expected.keepable) < 0.06, `${share} ${words}`);
      }
      await show("overview");
      check(sum(Object.values(await valuesBy(page, "#split", "name"))), expected.total, "the split");
      await show("flame");
      check(await valueOf(page, "#details [data-value]"), expected.total, "the root");
      await show("tree");
      const roots = await page.$$eval("#tree [aria-level='2'] .cost:first-child", (all) =>
        all.map((it) => it.dataset.value),
      );
      check(Number(roots[0]), expected.tree[0].total, "the first root");
      await show("methods");
      const [hottest] = expected.methods;
      const [, self, total] = (await tableRows(page, "main")).find(([name]) => name === hottest.name);
      check(self, hottest.self, "a method's self");
      check(total, hottest.total, "a method's total");
      await show("callers", [["frame", hottest.name]]);
      check((await tableRows(page, "#callers"))[0][1], hottest.total, "the callers");
    }
  });

  test("a search takes a name as it is, follows the zoom, and ends with Escape", async (context) => {
    const { methods, tree } = reportOf(profile, "--min-share", "0");
    const { name } = methods.find((method) => method.name.includes("$"));
    const page = await openPage(context, backend(profile), `${new URLSearchParams({ view: "flame", search: name })}`);
    assert.equal(await valueOf(page, "#matched"), reportOf(profile, "--focus", name.replace(/\W/g, "\\$&")).total);
    await goTo(page, { view: "flame", icicle: 1, search: "." });
    await page.locator("#flame").click({ position: { x: 5, y: 28 } });
    await settled(page);
    assert.ok((await valueOf(page, "#matched")) <= tree[0].total);
    await page.locator("#search").press("Escape");
    await settled(page);
    assert.deepEqual([parameter(page, "search"), await page.inputValue("#search")], [null, ""]);
  });

  test("a second Ignore keeps the first, and a short range claims no findings", async (context) => {
    const page = await openPage(context, backend(profile), "view=callers");
    for (let turn = 0; turn < 2; turn++) {
      await page.getByRole("link", { name: "Ignore" }).click();
      await settled(page);
    }
    assert.equal(parameter(page, "ignore").split("|").length, 2);
    await goTo(page, { from: "10ms", to: "110ms" });
    assert.doesNotMatch(await page.textContent("main"), /No sign of/);
  });

  test("the timeline says what a thread is blocked on, and a narrow window keeps its tabs", async (context) => {
    const page = await openPage(context, backend(profile), "view=timeline&metric=lock");
    const onLock = /blocked on \S+ in Shop/;
    let texts = "";
    for (const lane of await page.locator("#lanes .lane:not(.stop) canvas").all()) {
      const { x, y, width } = await lane.boundingBox();
      for (let step = 119; step > 0 && !onLock.test(texts); step--) {
        await page.mouse.move(x + (width * step) / 120, y + 5);
        texts += await page.textContent(".tooltip");
      }
    }
    assert.match(texts, onLock);
    await page.setViewportSize({ width: 700, height: 720 });
    await goTo(page, { view: "source" });
    // The resize has the view drawn again soon, so an element is found and measured in one step.
    const [tab, code] = await page.evaluate(() =>
      ["#tab-timeline", "th.code"].map((it) => document.querySelector(it).getBoundingClientRect().toJSON()),
    );
    assert.ok(tab.x + tab.width <= 700 && code.width > 350, `${tab.x} ${code.width}`);
  });
});

test("a diff follows a ticked thread by its name, and blames the profile that lacks a metric", async (context) => {
  const [thread, tid] = reportOf(profile, "--by", "thread,tid").tree;
  const state = new URLSearchParams({ view: "changes", where: `tid=^(${tid.name})$` });
  const page = await openPage(context, served(profile, "--base", base), `${state}`);
  const [before, after] = [base, profile].map((it) => reportOf(it, "--thread", `^${thread.name}$`).total);
  assert.equal(await valueOf(page, "#change"), after - before);
  await goTo(page, { view: "changes", metric: "lock" });
  assert.match(await page.textContent("[role=alert]"), /^The base, .* has no metric "lock"/);
});
