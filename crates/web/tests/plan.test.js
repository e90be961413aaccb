// The plan view, on a recording of Spark.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { ROOT, ascribe, dragAcross, forEachBackend, openPage, reportOf, scratch, settled, setUp } from "./harness.js";
import { parameter, valueOf, valuesBy } from "./page.js";

const [profile, copy, twice] = ["profile", "copy", "twice"].map(scratch);
let mix;

/** Spark takes long to start, so the recording that tests/record/spark.rs leaves is used if it is there. */
function record() {
  const [left, tools] = [path.join(ROOT, "target/tmp/spark-profile"), path.join(ROOT, ".tools")];
  if (fs.existsSync(path.join(left, "profile.json"))) return fs.cpSync(left, profile, { recursive: true });
  const job = [`${tools}/venv/bin/python`, path.join(ROOT, "tests/truth/operators.py"), "mix"];
  ascribe("record", "-q", "-o", profile, "--", "env", "SPARK_LOCAL_IP=127.0.0.1", `JAVA_HOME=${tools}/jdk17`, ...job);
}

function planOf(...query) {
  const { queries } = reportOf(profile, "--top", "1", ...query);
  const plan = queries.find(({ name }) => name.endsWith("(mix)"));
  return { ...plan, costs: Object.fromEntries(plan.operators.map(({ name, self }) => [name, self])) };
}

const nameOf = (kind) => mix.operators.find(({ name }) => name.startsWith(kind)).name;

setUp(() => {
  record();
  fs.cpSync(profile, copy, { recursive: true });
  ascribe("merge", profile, copy, "-o", twice);
  mix = planOf();
});

/** The operator that the graph, the lanes and the source each show as selected. */
async function selections(page) {
  await settled(page);
  const named = (selector, key) => page.locator(`${selector} [aria-current]`).first().getAttribute(key);
  return Promise.all([
    named("#graph", "data-name"),
    named("#operator-lanes", "data-name"),
    named("#listing", "data-operator"),
  ]);
}

forEachBackend((backend) => {
  const open = (context, ...words) =>
    openPage(context, backend(...words), new URLSearchParams({ view: "plan", plan: mix.name }));

  test("graph, lanes and source agree with the report, and select in each other", async (context) => {
    const page = await open(context, profile);
    const [filter, project, aggregate] = ["Filter", "Project", "HashAggregate"].map(nameOf);
    assert.deepEqual(await valuesBy(page, "#graph", "name"), mix.costs);
    const lanes = await valuesBy(page, "#operator-lanes", "name");
    assert.ok(Math.abs(lanes[project] / mix.costs[project] - 1) < 0.02);
    assert.deepEqual(await selections(page), [aggregate, aggregate, aggregate]);

    await page.click(`#graph [data-name="${filter}"]`);
    assert.deepEqual(await selections(page), [filter, filter, filter]);
    const lines = await page.$$eval("#listing tr[aria-current]", (rows) =>
      rows.map((row) => [Number(row.querySelector(".cost").dataset.value), row.textContent]),
    );
    const [cost, text] = lines.sort((a, b) => b[0] - a[0])[0];
    assert.match(text, /levenshtein.*levenshteinDistance/);
    assert.ok(cost > 0.8 * mix.costs[filter] && cost <= mix.costs[filter]);

    await page.click(`#operator-lanes [data-name="${project}"] a`);
    assert.deepEqual(await selections(page), [project, project, project]);
    await page.locator(`#listing tr[data-operator="${aggregate}"] td`).first().click();
    assert.deepEqual(await selections(page), [aggregate, aggregate, aggregate]);

    await dragAcross(page, "#operator-lanes .brush", 0.3, 0.8);
    await page.mouse.up();
    await settled(page);
    const part = planOf("--from", parameter(page, "from"), "--to", parameter(page, "to"));
    assert.ok(part.total < mix.total);
    assert.ok(Math.abs((await valueOf(page, "#query-total")) - part.total) < 0.05 * mix.total);

    await page.click("#operator >> text=Methods");
    await settled(page);
    assert.match(await page.textContent("main tbody"), /levenshteinDistance/);
  });

  test("against a base, the plan has the colours of its changes", async (context) => {
    const page = await open(context, twice, "--base", profile);
    const filter = page.locator(`#graph [data-name="${nameOf("Filter")}"]`);
    assert.equal(await filter.getAttribute("data-change"), "Much more");
    assert.match(await filter.textContent(), /300,000 rows/);
  });
});
