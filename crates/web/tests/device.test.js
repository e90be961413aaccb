// Drives the device view on a recording of an OpenCL program and on a TornadoVM log, served and exported.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { after, before, describe, test } from "node:test";
import { pathToFileURL } from "node:url";
import { ROOT, ascribe, launch, serve, settled } from "./harness.js";
import { openPage, valuesBy } from "./page.js";

const LOG = `{"<b>g": {"TOTAL_TASK_GRAPH_TIME": "9000", "COPY_IN_TIME": "500", "<b>g.t": {"DEVICE": "GPU",
  "METHOD": "A.=1+1", "TASK_KERNEL_TIME": "2000", "POWER_USAGE_mW": "90000"}}}`;
const work = fs.mkdtempSync(path.join(os.tmpdir(), "ascribe-device-"));
const [program, profile, log] = ["opencl", "profile", "log.json"].map((name) => path.join(work, name));
const exported = (source) => pathToFileURL(`${source}.html`).href;
let browser, server, report;

before(async () => {
  process.env.POCL_CACHE_DIR = path.join(ROOT, "target/tmp/pocl-cache");
  process.env.ASCRIBE_SYSFS = work;
  execFileSync("cc", ["-O2", "-g", path.join(ROOT, "tests/devices/opencl.c"), "-o", program, "-lOpenCL"]);
  ascribe("record", "-e", "accel", "-o", profile, "--", program, "habits");
  fs.writeFileSync(log, LOG);
  for (const source of [profile, log]) ascribe("export", source, "--format", "html", "-o", `${source}.html`);
  report = JSON.parse(ascribe("report", profile, "--json"));
  [browser, server] = await Promise.all([launch(), serve(profile)]);
});

after(async () => {
  await Promise.all([browser?.close(), server?.stop()]);
  fs.rmSync(work, { recursive: true });
});

async function download(page, table) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.click(`#csv-${table}`)]);
  const lines = fs.readFileSync(await file.path(), "utf8").trim();
  return lines.split("\r\n").map((line) => line.split(","));
}

for (const [backend, url] of [
  ["served", () => server.url],
  ["exported", () => exported(profile)],
]) {
  describe(backend, () => {
    test("the split, the tables and the files have the report's numbers", async (context) => {
      const page = await openPage(context, browser, `${url()}#view=device&unit=ns`);
      const { split, kernels } = report.device;
      const used = Object.fromEntries(Object.entries(split).filter(([, time]) => time > 0));
      assert.deepEqual(await valuesBy(page, "#device-split", "name"), used);
      assert.equal(await page.textContent("#energy"), "Energy: not measured");
      assert.equal(await page.textContent("#kernels td.cost"), `${kernels[0].time.toLocaleString("en-US")} ns`);
      assert.match(await page.textContent("#memory"), /8.19 kB at its peak/);
      assert.match(await page.textContent("[data-rule=round-trip]"), /bounce/);
      const [titles, row] = await download(page, "kernels");
      const cells = ['"launches"', '"median (ns)"', '"estimated energy (µJ)"'].map(
        (title) => row[titles.indexOf(title)],
      );
      assert.deepEqual(cells, ["120", `${kernels[0].statistics.median}`, ""]);
    });

    test("the queue lies beside its thread, and zooming in shows an arrow to each command", async (context) => {
      const page = await openPage(context, browser, `${url()}#view=device`);
      const lanes = await page.locator("#commands .member").allTextContents();
      assert.match(lanes.join(), /^opencl,queue 1 of [^,]+,Bandwidth,Device memory$/);
      assert.equal(await page.getAttribute("#commands", "data-arrows"), "0");
      const kernels = (await download(page, "commands")).filter((row) => row[4] === '"kernel-time"');
      assert.equal(
        kernels.reduce((sum, row) => sum + Number(row[2]), 0),
        report.device.split.kernel,
      );
      const [from, to] = [kernels[4], kernels[8]].map((row) => JSON.parse(row[1]));
      await page.evaluate((range) => (location.hash += range), `&from=${from}&to=${to}`);
      await settled(page);
      assert.equal(await page.getAttribute("#commands", "data-arrows"), "8", "a round has 4 kernels and 4 copies");
    });
  });
}

test("a TornadoVM log has graphs and power, no timeline, and names that stay text", async (context) => {
  const page = await openPage(context, browser, `${exported(log)}#view=device`);
  assert.equal(await page.textContent("#graphs td"), "<b>g");
  assert.match(await page.textContent("#power"), /90.0 W/);
  assert.match(await page.textContent("[data-name=copy_out]"), /not measured/);
  assert.equal(await page.locator("#commands").count(), 0);
  assert.equal((await download(page, "kernels"))[1][0], `"'=1+1"`);
});
