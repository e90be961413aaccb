// Drives the device view on a recording of an OpenCL program and on a TornadoVM log, served and exported.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ascribe,
  cc,
  exported,
  downloaded,
  forEachBackend,
  goTo,
  openPage,
  reportOf,
  scratch,
  setUp,
  usePocl,
  write,
} from "./harness.js";
import { valuesBy } from "./page.js";

const LOG = `{"<b>g": {"TOTAL_TASK_GRAPH_TIME": "9000", "COPY_IN_TIME": "500", "<b>g.t": {"DEVICE": "GPU",
  "METHOD": "A.=1+1", "TASK_KERNEL_TIME": "2000", "POWER_USAGE_mW": "90000"}}}`;
const profile = scratch("profile");

setUp(() => {
  usePocl();
  ascribe("record", "-q", "-e", "accel", "-o", profile, "--", cc("tests/devices/opencl.c", "-lOpenCL"), "habits");
});

async function download(page, table) {
  const lines = (await downloaded(page, page.locator(`#csv-${table}`))).trim();
  return lines.split("\r\n").map((line) => line.split(","));
}

forEachBackend((backend) => {
  test("the split, the tables and the files have the report's numbers", async (context) => {
    const page = await openPage(context, backend(profile), "view=device&unit=ns");
    const { split, kernels } = reportOf(profile).device;
    const used = Object.fromEntries(Object.entries(split).filter(([, time]) => time > 0));
    assert.deepEqual(await valuesBy(page, "#device-split", "name"), used);
    assert.equal(await page.textContent("#energy"), "Energy: not measured");
    assert.equal(await page.textContent("#kernels td.cost"), `${kernels[0].time.toLocaleString("en-US")} ns`);
    assert.match(await page.textContent("#memory"), /8.19 kB at its peak/);
    assert.match(await page.textContent("[data-rule=round-trip]"), /bounce/);
    const [titles, row] = await download(page, "kernels");
    const cells = ['"launches"', '"median (ns)"', '"estimated energy (µJ)"'].map((title) => row[titles.indexOf(title)]);
    assert.deepEqual(cells, ["120", `${kernels[0].statistics.median}`, ""]);
  });

  test("the queue lies beside its thread, and zooming in shows an arrow to each command", async (context) => {
    const page = await openPage(context, backend(profile), "view=device");
    const lanes = await page.locator("#commands .member").allTextContents();
    assert.match(lanes.join(), /^opencl,queue 1 of [^,]+,Bandwidth,Device memory$/);
    assert.equal(await page.getAttribute("#commands", "data-arrows"), "0");
    const kernels = (await download(page, "commands")).filter((row) => row[4] === '"kernel-time"');
    assert.equal(
      kernels.reduce((sum, row) => sum + Number(row[2]), 0),
      reportOf(profile).device.split.kernel,
    );
    const [from, to] = [kernels[4], kernels[8]].map((row) => `${row[1]}ns`);
    await goTo(page, { view: "device", from, to });
    assert.equal(await page.getAttribute("#commands", "data-arrows"), "8", "a round has 4 kernels and 4 copies");
  });
});

test("a TornadoVM log has graphs and power, no timeline, and names that stay text", async (context) => {
  const page = await openPage(context, exported(write("log.json", LOG)), "view=device");
  assert.equal(await page.textContent("#graphs td"), "<b>g");
  assert.match(await page.textContent("#power"), /90.0 W/);
  assert.match(await page.textContent("[data-name=copy_out]"), /not measured/);
  assert.equal(await page.locator("#commands").count(), 0);
  assert.equal((await download(page, "kernels"))[1][0], `"'=1+1"`);
});
