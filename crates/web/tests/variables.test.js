// Goes from a variable to its site, fields and lines, and back, on a real recording that is served and exported.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { ascribe, launch, ROOT, serve, settled } from "./harness.js";
import { openPage, parameter, tableRows, valueOf, valuesBy } from "./page.js";

const SOURCES = path.join(ROOT, "tests/truth/data");
const work = fs.mkdtempSync(path.join(os.tmpdir(), "ascribe-variables-"));
const [program, profile, exported] = ["variables", "profile", "profile.html"].map((name) => path.join(work, name));
let browser, server, expected;

before(async () => {
  execFileSync("cc", ["-O2", "-g", path.join(SOURCES, "variables.c"), "-o", program]);
  ascribe("record", "-e", "data", "-o", profile, "--", program, "0.6");
  ascribe("export", profile, "--format", "html", "--source", SOURCES, "-o", exported);
  expected = JSON.parse(ascribe("report", profile, "--json")).variables.list;
  [browser, server] = await Promise.all([launch(), serve(profile, "--source", SOURCES)]);
});

after(async () => {
  await Promise.all([browser?.close(), server?.stop()]);
  fs.rmSync(work, { recursive: true });
});

for (const [backend, url] of [
  ["served", () => server.url],
  ["exported", () => pathToFileURL(exported).href],
]) {
  test(`${backend}: a variable leads to its site, fields, offsets and lines, and a line leads back`, async (context) => {
    const page = await openPage(context, browser, `${url()}#view=variables&variable=grid`);
    const follow = async (selector) => {
      await page.locator(selector).first().click();
      await settled(page);
    };
    const totals = Object.fromEntries(expected.map(({ name, total }) => [name, total]));
    assert.deepEqual(await valuesBy(page, "#variables", "name"), totals);

    await follow('#variables [data-name="nodes"]');
    const { fields, lines, threads } = expected.find(({ name }) => name === "nodes");
    assert.match(
      await page.textContent("#origin"),
      /variables\.c:18 +struct node \*nodes = malloc.*in make_list:18 ‹ main/,
    );
    assert.deepEqual((await tableRows(page, "#fields"))[0], ["node.next", fields[0].total]);
    assert.deepEqual((await tableRows(page, "#lines"))[0], [`chase_list:${lines[0].line}`, lines[0].total]);
    assert.match(await page.textContent("#touches"), /First touch, by 1 thread/);
    const placed = threads[0].parts.reduce((sum, value) => sum + value);
    assert.equal(await valueOf(page, "#by-thread canvas"), placed);
    assert.ok(Math.abs((await valueOf(page, "#over-time canvas")) / placed - 1) < 0.01);

    await follow("#lines tbody a");
    assert.equal(parameter(page, "view"), "source");
    assert.equal(await page.textContent(".hottest .chip"), "nodes");
    await follow('#source .chip:text-is("grid")');
    assert.equal(await page.textContent("#variable h2"), "grid");
  });
}
