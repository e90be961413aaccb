// Exact calls beside a sampled profile, served and exported, against `ascribe report --json`.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { ROOT, ascribe, launch, serve } from "./harness.js";
import { openPage, tableRows } from "./page.js";

const SIZE = 3000;
const work = fs.mkdtempSync(path.join(os.tmpdir(), "ascribe-web-"));
const [sampled, counted, exported] = ["sampled", "counted", "both.html"].map((name) => path.join(work, name));
const report = (...options) => JSON.parse(ascribe("report", sampled, counted, "--json", ...options));
let browser, server;

before(async () => {
  execFileSync("javac", ["-d", work, path.join(ROOT, "tests/programs/Dedup.java")]);
  ascribe("record", "-o", sampled, "--", "java", "-Xint", "-cp", work, "Dedup", `${SIZE}`);
  ascribe("record", "-e", "calls", "-o", counted, "--", "java", "-cp", work, "Dedup", `${SIZE}`);
  ascribe("export", sampled, counted, "--format", "html", "-o", exported);
  [browser, server] = await Promise.all([launch(), serve(sampled, counted)]);
});

after(async () => {
  await Promise.all([browser?.close(), server?.stop()]);
  fs.rmSync(work, { recursive: true });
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

for (const [backend, url] of [
  ["served", () => server.url],
  ["exported", () => pathToFileURL(exported).href],
]) {
  describe(backend, () => {
    const open = (context, fragment) => openPage(context, browser, `${url()}#${fragment}`);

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
}
