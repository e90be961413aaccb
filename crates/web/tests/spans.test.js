// Spans in the viewer, on a real recording of a service with a few slow requests.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ascribe,
  exported,
  forEachBackend,
  java,
  openPage,
  reportOf,
  scratch,
  served,
  settled,
  setUp,
} from "./harness.js";
import { valueOf, valuesBy } from "./page.js";

const profile = scratch("profile");
const report = (...options) => reportOf(profile, ...options);

setUp(() => {
  const service = java("crates/web/tests/programs/Requests.java");
  ascribe(
    "record",
    "-q",
    "-e",
    "wall",
    "--span",
    "Requests.handle",
    "--span",
    "Requests.parse",
    "-o",
    profile,
    "--",
    ...service,
  );
});

forEachBackend((backend) => {
  test("the table and the timeline have the report's spans", async (context) => {
    const { name, ...expected } = report().spans[0];
    assert.deepEqual([name, expected.count], ["Requests.handle", 200]);
    const page = await openPage(context, backend(profile), "view=spans");
    assert.deepEqual(await valuesBy(page, `[data-span="${name}"]`, "column"), expected);
    await page.click("#tab-timeline");
    await settled(page);
    assert.deepEqual(await valuesBy(page, "#lanes", "spans"), { main: 400 });
  });
});

test("a link narrows every view to the slow ones", async (context) => {
  const page = await openPage(context, served(profile), "view=spans");
  await page.click('[data-span="Requests.handle"] >> text=Slower than p99');
  await settled(page);
  const slow = report("--span", "Requests.handle", "--slower-than", "p99");
  assert.equal(await valueOf(page, "#total"), slow.total);
  assert.ok(slow.methods.find(({ name }) => name === "Requests.reload").total > 0.8 * slow.total);
  await page.click("#span");
  await settled(page);
  assert.equal(await valueOf(page, "#total"), report().total);
});

test("an exported file says that it cannot narrow", async (context) => {
  const page = await openPage(context, exported(profile), "span=Requests.handle");
  assert.match(await page.textContent("[role=alert]"), /export again with --span/);
});
