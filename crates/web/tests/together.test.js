// One recording with five sources: its axes nest as in `ascribe report`, and each source's metric suits each view.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ascribe, cc, forEachBackend, goTo, openPage, reportOf, scratch, setUp, usePocl } from "./harness.js";

/** For each source, a metric and two of its axes. */
const PAIRS = [
  ["cpu", "thread", "code"],
  ["wall", "state", "tid"],
  ["alloc", "variable", "line"],
  ["first-touch", "storage", "data"],
  ["kernel-time", "kernel", "code"],
  ["transfer-bytes", "waste", "kernel"],
];
const profile = scratch("profile");

setUp(() => {
  usePocl();
  const offload = [cc("tests/truth/offload.c", "-lOpenCL"), "--rounds", "5"];
  ascribe(
    "record",
    "-q",
    "-e",
    "cpu,wall,alloc,data,accel",
    "--alloc-interval",
    "64k",
    "-o",
    profile,
    "--",
    ...offload,
  );
});

/** Each row's depth, name, total and self. */
function shownTree(page) {
  return page.$$eval("#tree tbody tr", (rows) =>
    rows.map((row) => [
      Number(row.ariaLevel) - 2,
      row.querySelector(".frame").textContent,
      ...[...row.querySelectorAll(".cost")].map((cell) => Number(cell.dataset.value)),
    ]),
  );
}

forEachBackend((backend) => {
  test("nested axes have the report's rows, in either order", async (context) => {
    const page = await openPage(context, backend(profile), "view=tree");
    for (const [metric, ...axes] of PAIRS) {
      for (const by of [axes.join(), axes.toReversed().join()]) {
        await goTo(page, { view: "tree", metric, by });
        const { tree, total } = reportOf(profile, "--metric", metric, "--by", by, "--min-share", "0", "--top", "1");
        const [all, ...shown] = await shownTree(page);
        // Under an axis that follows the code, no frame has a self of its own to show.
        const columns = /^(code|line),/.test(by) ? 3 : 4;
        assert.deepEqual(
          [all, shown.length > 0],
          [[-1, "all", total, 0].slice(0, columns), true],
          `${metric} by ${by}`,
        );
        // The page leaves closed rows out, and keeps the order of the rest.
        const rows = tree.map((row) => [
          row.depth,
          row.line ? `${row.name}:${row.line}` : row.name,
          row.total,
          row.self,
        ]);
        let next = 0;
        for (const row of shown) {
          next = rows.findIndex((other, index) => index >= next && `${other.slice(0, columns)}` === `${row}`) + 1;
          assert.ok(next > 0, `${metric} by ${by}: ${row}`);
        }
      }
    }
  });

  test("each view opens under nested axes, and the notes say which source slows another", async (context) => {
    const page = await openPage(context, backend(profile));
    assert.match(await page.textContent("dialog"), /-e data distorts cpu, wall, accel/);
    const views = await page.$$eval("header nav a", (tabs) => tabs.map(({ id }) => id.replace("tab-", "")));
    assert.ok(views.includes("variables") && views.includes("device"));
    for (const [index, view] of views.entries()) {
      const [metric, ...axes] = PAIRS[index % PAIRS.length];
      await goTo(page, { view, metric, by: axes.join() });
      assert.deepEqual(await page.locator("[role=alert]").allTextContents(), [], `${view} of ${metric}`);
    }
  });
});
