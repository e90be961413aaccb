// Drives every view on a real recording, served and exported, and holds its numbers against `ascribe report --json`.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { gunzipSync } from "node:zlib";
import {
  ascribe,
  dragAcross,
  exported,
  forEachBackend,
  java,
  openPage,
  reportOf,
  scratch,
  settled,
  setUp,
} from "./harness.js";
import { parameter, tableRows, valueOf, valuesBy } from "./page.js";

const PROGRAMS = path.join(import.meta.dirname, "programs");
const profile = scratch("profile");
const report = (...options) => reportOf(profile, ...options);
const costsOf = (rows) => rows.map(({ name, line, self, total }) => [line ? `${name}:${line}` : name, self, total]);

setUp(() => {
  const shop = java("crates/web/tests/programs/Shop.java", "-Xmx64m", "-XX:+UseG1GC");
  ascribe("record", "-q", "-e", "cpu,wall,alloc,lock", "-o", profile, "--", ...shop);
});

/** When some threads have done about half of their work, as a share of the run and as an offset. */
function halfway(threads) {
  const { total, elapsed } = report("--thread", threads);
  for (let [share, step] = [0.5, 0.25]; ; step /= 2) {
    const time = `${Math.round((share * elapsed) / 1e6)}ms`;
    const done = report("--thread", threads, "--to", time).total / total;
    if (Math.abs(done - 0.5) < 0.25 || step < 0.001) return { share, time };
    share += done < 0.5 ? step : -step;
  }
}

forEachBackend((backend) => {
  const open = (context, fragment) => openPage(context, backend(profile, "--source", PROGRAMS), fragment);

  test("the overview has the report's quality, split, methods, findings and metrics", async (context) => {
    const [page, expected] = [await open(context, ""), report("--by", "role", "--min-share", "0")];
    assert.equal(await page.textContent("#quality"), ascribe("report", profile).split("\n")[0]);
    assert.deepEqual(await tableRows(page, ".overview table"), costsOf(expected.methods.slice(0, 10)));
    const { kernel = 0, ...split } = await valuesBy(page, "#split", "name");
    const roles = Object.fromEntries(expected.tree.map(({ name, total }) => [name, total]));
    assert.deepEqual({ ...split, application: split.application + kernel }, roles);
    assert.ok(roles.gc > 0 && roles.compiler > 0);
    assert.deepEqual(
      await valuesBy(page, "#metrics", "name"),
      Object.fromEntries(expected.metrics.map(({ name, total }) => [name, total])),
    );
    assert.deepEqual(
      await page.locator("#findings p:first-child").allTextContents(),
      expected.findings.map(({ sentence }) => sentence),
    );
  });

  test("a finding leads to its evidence", async (context) => {
    const page = await open(context, "");
    await page.click("[data-rule=lock-contention] a");
    await settled(page);
    assert.equal(await page.textContent("nav [aria-current]"), "Flame graph");
    assert.equal(await valueOf(page, "#total"), report("--metric", "lock").total);
  });

  test("the flame graph zooms by mouse and by keyboard, and Back undoes it", async (context) => {
    const [page, { tree, total }] = [await open(context, "view=flame&icicle=1"), report()];
    const shown = async () => (
      await settled(page),
      [await page.textContent("#details .frame"), await valueOf(page, "#details [data-value]")]
    );
    await page.click("#flame", { position: { x: 5, y: 28 } });
    assert.deepEqual(await shown(), [tree[0].name, tree[0].total]);
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("Enter");
    assert.deepEqual(await shown(), [tree[1].name, tree[1].total]);
    await page.reload();
    assert.deepEqual(await shown(), [tree[1].name, tree[1].total]);
    await page.goBack();
    assert.deepEqual(await shown(), [tree[0].name, tree[0].total]);
    await page.keyboard.press("Escape");
    assert.deepEqual(await shown(), ["all", total]);
  });

  test("the flame graph inverts, searches, and changes its colours", async (context) => {
    const [page, [hottest]] = [await open(context, "view=flame&invert=1"), report().methods];
    await page.keyboard.press("ArrowUp");
    assert.deepEqual(
      [await page.textContent("#details .frame"), await valueOf(page, "#details [data-value]")],
      [hottest.name, hottest.self],
    );
    const picture = async () => (await settled(page), page.$eval("#flame", (canvas) => canvas.toDataURL()));
    const pictures = new Set([await picture()]);
    for (const change of [() => page.check("#packages"), () => page.check("#icicle"), () => page.keyboard.press("t")]) {
      await change();
      pictures.add(await picture());
    }
    assert.equal(pictures.size, 4);
    await page.keyboard.press("/");
    // At once, since a pause between keys would search for a part of it.
    await page.keyboard.insertText("regex|price");
    assert.equal(await valueOf(page, "#matched"), report("--focus", "regex|price").total);
  });

  test("the call tree opens, closes and folds recursion", async (context) => {
    const page = await open(context, "view=tree&focus=Shop.price&ignore=truncated");
    const [{ tree, methods }, rows] = [
      report("--focus", "Shop.price", "--ignore", "truncated", "--min-share", "0"),
      () => tableRows(page, "#tree"),
    ];
    const opened = await rows();
    assert.deepEqual(
      opened.slice(1, 6),
      tree.slice(0, 5).map(({ name, self, total }) => [name, total, self]),
    );
    await page.focus("#tree tbody tr");
    await page.keyboard.press("ArrowDown");
    await page.keyboard.press("ArrowLeft");
    await settled(page);
    assert.ok((await rows()).length < opened.length - 4);
    await page.keyboard.press("ArrowRight");
    await settled(page);
    assert.deepEqual(await rows(), opened);
    await page.check("#fold");
    await settled(page);
    const prices = (table) => table.filter(([name]) => name === "Shop.price");
    const { total, self } = methods.find(({ name }) => name === "Shop.price");
    assert.ok(prices(opened).length > 5);
    assert.deepEqual(prices(await rows()), [["Shop.price", total, self]]);
  });

  test("the method table sorts", async (context) => {
    const [page, { methods }] = [await open(context, "view=methods"), report()];
    assert.deepEqual(await tableRows(page, "main table"), costsOf(methods.slice(0, 200)));
    await page.click("#sort-total");
    await settled(page);
    assert.deepEqual(
      await tableRows(page, "main table"),
      costsOf(methods.toSorted((a, b) => b.total - a.total).slice(0, 200)),
    );
  });

  test("callers and callees", async (context) => {
    const page = await open(context, "view=callers&frame=Shop.sell");
    const { callers } = report("--callers", "^Shop.sell$");
    assert.deepEqual(
      (await tableRows(page, "#callers")).slice(0, 3),
      callers.slice(0, 3).map(({ name, total }) => [name, total]),
    );
    const callees = await tableRows(page, "#callees");
    assert.deepEqual(callees[0], ["Shop.sell", callers[0].total]);
    assert.deepEqual(
      callees.find(([name]) => name === "Shop.price"),
      ["Shop.price", report("--focus", "^Shop.price$", "--where", "code=^Shop.sell$").total],
    );
  });

  test("source has the cost of each line", async (context) => {
    const page = await open(context, "view=source&frame=Shop.price");
    const { line, self, total } = report().lines.find(({ name }) => name === "Shop.price");
    const text = fs.readFileSync(path.join(PROGRAMS, "Shop.java"), "utf8").split("\n")[line - 1];
    const cells = await page.$$eval(".hottest td", (all) => all.map((cell) => cell.dataset.value ?? cell.textContent));
    assert.deepEqual(cells, [self, total, line, text].map(String));
  });

  test("the timeline has every thread, their states and the pauses", async (context) => {
    const page = await open(context, "view=timeline");
    const { tree } = report("--by", "tid", "--min-share", "0");
    const waiting = report("--metric", "wall", "--idle", "--by", "tid", "--min-share", "0").tree.map(({ name }) => [
      name,
      0,
    ]);
    assert.deepEqual(
      await valuesBy(page, "#lanes", "tid"),
      Object.fromEntries([...waiting, ...tree.map(({ name, total }) => [name, total])]),
    );
    assert.equal(
      (await valuesBy(page, "#lanes", "name"))["[gc pause]"],
      report("--metric", "pause", "--focus", "gc pause").total,
    );
    assert.match(await page.textContent("#states"), /running.*blocked/);
  });

  test("a dragged range and picked threads filter the other views", async (context) => {
    const page = await open(context, "view=timeline");
    await dragAcross(page, "#lanes .brush", 0.02, halfway("till-[13]").share);
    await page.mouse.up();
    for (const thread of ["till-1", "till-3"]) {
      await settled(page);
      await page.getByLabel(thread).check();
    }
    await page.keyboard.press("4");
    await settled(page);
    const range = ["--from", parameter(page, "from"), "--to", parameter(page, "to")];
    const { methods, total } = report(...range, "--thread", "till-[13]");
    assert.ok(total > 0 && total < report("--thread", "till-[13]").total);
    assert.deepEqual((await tableRows(page, "main table")).slice(0, 5), costsOf(methods.slice(0, 5)));
    await page.click("#clear");
    await settled(page);
    assert.equal(await valueOf(page, "#total"), report().total);
  });

  test("the pickers choose the metric and nest the axes", async (context) => {
    const page = await open(context, "view=tree");
    for (const [picker, value] of [
      ["#metric", "wall"],
      ["#by-0", "state"],
      ["#by-1", "thread"],
    ]) {
      await page.selectOption(picker, value);
      await settled(page);
    }
    const options = ["--metric", "wall", "--by", "state,thread"];
    const { tree, total, idle } = report(...options);
    assert.deepEqual((await tableRows(page, "#tree")).slice(0, 3), [
      ["all", total, 0],
      ...tree.slice(0, 2).map((row) => [row.name, row.total, row.self]),
    ]);
    await page.click("#idle");
    await settled(page);
    assert.ok(idle > 0);
    assert.equal(await valueOf(page, "#total"), total + idle);
  });

  test("no view is wider than a laptop's screen", async (context) => {
    const page = await open(context, "");
    await page.setViewportSize({ width: 1024, height: 640 });
    for (const key of "2345671") {
      await page.keyboard.press(key);
      await settled(page);
      const overflows = await page.$$eval("html, main", (all) =>
        all.map((each) => each.scrollWidth > each.clientWidth),
      );
      assert.deepEqual([overflows, await page.locator(".message").count()], [[false, false], 0], `view ${key}`);
    }
  });
});

test("an export holds only what passes its query, and opens on its metric and axes", async (context) => {
  const options = [
    "--thread",
    "till",
    "--ignore",
    "price",
    "--from",
    halfway("till").time,
    "--metric",
    "alloc",
    "--by",
    "class",
  ];
  const page = await openPage(context, exported(profile, ...options));
  assert.deepEqual(
    [await page.inputValue("#by-0"), await valueOf(page, "#total")],
    ["class", report(...options).total],
  );
  const packed = Buffer.from(await page.textContent("#snapshot"), "base64");
  const snapshot = gunzipSync(packed).toString();
  assert.deepEqual(
    ["Shop.sell", "Shop.price", "loadCatalogue", "class Shop"].map((text) => snapshot.includes(text)),
    [true, false, false, false],
  );
  assert.ok(report().findings.length > 0);
  assert.deepEqual(JSON.parse(snapshot).findings, []);
});
