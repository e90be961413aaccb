// Spans in the viewer, on a real recording of a service with a few slow requests.

import assert from "node:assert/strict";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";
import { ascribe, launch, serve, settled } from "./harness.js";
import { openPage, valueOf, valuesBy } from "./page.js";

const work = fs.mkdtempSync(path.join(os.tmpdir(), "ascribe-spans-"));
const [profile, exported] = ["profile", "profile.html"].map((name) => path.join(work, name));
const report = (...options) => JSON.parse(ascribe("report", profile, "--json", ...options));
let browser, server;

before(async () => {
  const java = ["java", path.join(import.meta.dirname, "programs/Requests.java")];
  ascribe(
    "record",
    "-e",
    "wall",
    "--span",
    "Requests.handle",
    "--span",
    "Requests.parse",
    "-o",
    profile,
    "--",
    ...java,
  );
  ascribe("export", profile, "--format", "html", "-o", exported);
  [browser, server] = await Promise.all([launch(), serve(profile)]);
});

after(async () => {
  await Promise.all([browser?.close(), server?.stop()]);
  fs.rmSync(work, { recursive: true });
});

test("the table and the timeline have the report's spans, served and exported", async (context) => {
  const { name, ...expected } = report().spans[0];
  assert.deepEqual([name, expected.count], ["Requests.handle", 200]);
  for (const url of [server.url, pathToFileURL(exported).href]) {
    const page = await openPage(context, browser, `${url}#view=spans`);
    assert.deepEqual(await valuesBy(page, `[data-span="${name}"]`, "column"), expected);
    await page.click("#tab-timeline");
    await settled(page);
    assert.deepEqual(await valuesBy(page, "#lanes", "spans"), { main: 400 });
  }
});

test("a link narrows every view to the slow ones", async (context) => {
  const page = await openPage(context, browser, `${server.url}#view=spans`);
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
  const page = await openPage(context, browser, `${pathToFileURL(exported).href}#span=Requests.handle`);
  assert.match(await page.textContent("[role=alert]"), /export again with --span/);
});
