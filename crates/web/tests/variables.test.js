// Goes from a variable to its site, fields and lines, and back, on a real recording that is served and exported.

import assert from "node:assert/strict";
import path from "node:path";
import { test } from "node:test";
import { ROOT, ascribe, cc, forEachBackend, openPage, reportOf, scratch, settled, setUp } from "./harness.js";
import { parameter, tableRows, valueOf, valuesBy } from "./page.js";

const SOURCES = path.join(ROOT, "tests/truth/data");
const profile = scratch("profile");

setUp(() => ascribe("record", "-q", "-e", "data", "-o", profile, "--", cc("tests/truth/data/variables.c"), "0.6"));

forEachBackend((backend) => {
  test("a variable leads to its site, fields, offsets and lines, and a line leads back", async (context) => {
    const page = await openPage(context, backend(profile, "--source", SOURCES), "view=variables&variable=grid");
    const expected = reportOf(profile).variables.list;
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
});
