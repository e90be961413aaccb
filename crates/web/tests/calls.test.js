// Exact calls beside a sampled profile, served and exported, against `ascribe report --json`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ascribe, forEachBackend, java, openPage, reportOf, scratch, setUp } from "./harness.js";
import { tableRows } from "./page.js";

const SIZE = 3000;
const [sampled, counted] = ["sampled", "counted"].map(scratch);
const report = (...options) => reportOf(sampled, counted, ...options);

setUp(() => {
  const [launcher, ...program] = java("tests/programs/Dedup.java");
  ascribe("record", "-q", "-o", sampled, "--", launcher, "-Xint", ...program, `${SIZE}`);
  ascribe("record", "-q", "-e", "calls", "-o", counted, "--", launcher, ...program, `${SIZE}`);
});

/** The calls and the time of each in the first row with this name. */
function figures(page, table, name) {
  const read = (rows, wanted) => {
    const row = rows.find((each) => each.querySelector(".frame").textContent === wanted);
    const [calls, each] = ["calls", "per-call"].map((key) =>
      row.querySelector(`[data-${key}]`)?.getAttribute(`data-${key}`),
    );
    return [calls && Number(calls), each && Number(each)];
  };
  return page.$$eval(`${table} tbody tr`, read, name);
}

forEachBackend((backend) => {
  const open = (context, fragment) => openPage(context, backend(sampled, counted), fragment);

  test("methods have their calls and the time of each, whichever metric is shown", async (context) => {
    const { name, calls, total_per_call } = report().methods.find((row) => row.name === "java.lang.String.equals");
    assert.deepEqual(await figures(await open(context, "view=methods"), "main", name), [calls, total_per_call]);
    const byCalls = await open(context, "view=methods&metric=calls");
    assert.deepEqual(await figures(byCalls, "main", name), [undefined, total_per_call]);
    assert.equal((await tableRows(byCalls, "main")).find((row) => row[0] === name)[1], calls);
  });

  test("a context has its own calls", async (context) => {
    const { name, total_per_call } = report("--min-share", "0").tree.find(
      (row) => row.name === "java.util.ArrayList.contains",
    );
    assert.deepEqual(await figures(await open(context, "view=tree"), "#tree", name), [SIZE, total_per_call]);
  });

  test("a method's calls are divided among its callers", async (context) => {
    const fragment = "view=callers&frame=java.util.ArrayList.contains";
    assert.equal((await figures(await open(context, fragment), "#callers", "Dedup.distinct"))[0], SIZE);
    const rows = await tableRows(await open(context, `${fragment}&metric=calls`), "#callers");
    assert.deepEqual(rows[1], ["Dedup.distinct", SIZE]);
  });
});
