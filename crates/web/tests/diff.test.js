// The views of a comparison, and the exports that other pages read.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { ascribe, blankPage, downloaded, forEachBackend, openPage, scratch, settled, setUp, write } from "./harness.js";
import { tableRows, valueOf } from "./page.js";

const MODULES = path.resolve(import.meta.dirname, "../node_modules");
const MARKUP = "<img src=x onerror=document.body.remove()>";
const [old, now] = [
  write("old", "main;parse 3000\nmain;render 5000\nmain;gone 2000\n"),
  write("new", `main;parse;${MARKUP} 3000\nmain;parse 3000\nmain;render 5020\n`),
];

setUp();

/** The tint of the graph's second level of frames, at a share of its width. */
function tintAt(page, share) {
  return page.$eval(
    "#flame",
    (canvas, x) => {
      const [red, , blue] = canvas.getContext("2d").getImageData(x * canvas.width, 2 * 19 + 1, 1, 1).data;
      return Math.abs(red - blue) < 30 ? "grey" : red > blue ? "red" : "blue";
    },
    share,
  );
}

forEachBackend((backend) => {
  test("the graph colours only what changed, and zooms", async (context) => {
    const page = await openPage(context, backend(now, "--base", old), "icicle=1");
    assert.equal(await valueOf(page, "#change"), 1020);
    assert.deepEqual([await tintAt(page, 0.2), await tintAt(page, 0.9)], ["grey", "red"]);
    await page.check("#before");
    await settled(page);
    assert.equal(await tintAt(page, 0.9), "blue");
    await page.click("#flame", { position: { x: 800, y: 2 * 19 + 5 } });
    await settled(page);
    await page.uncheck("#before");
    await settled(page);
    assert.match(await page.textContent("#details"), /parse.*3,000 → 6,000: \+3,000 \(\+30\.0%\), beyond/);
  });

  test("the table agrees with the terminal, normalised or not", async (context) => {
    const page = await openPage(context, backend(now, "--base", old), "view=changes");
    for (const options of [[], ["--normalise"]]) {
      await page.setChecked("#normalise", options.length > 0);
      await settled(page);
      const { methods } = JSON.parse(ascribe("diff", old, now, "--json", ...options));
      const expected = methods.map((row) => [row.name, row.self.delta, row.total.delta]);
      assert.deepEqual(await tableRows(page, "#changes"), expected);
    }
    assert.equal(await page.locator("img").count(), 0);
  });
});

describe("other readers", () => {
  const SAMPLES = [
    ["app 7/7 1.001", 2_000_000, "parse", "main"],
    ["app 7/7 1.003", 2_000_000, "parse", "parse", "main"],
    ["app 7/7 1.005", 500_000, "main"],
    ["worker 7/8 1.004", 3_000_000, "render", "run"],
  ];
  const text = ([heading, period, ...frames]) =>
    `${heading}: ${period} cpu-clock:\n${frames.map((name) => `\t1 ${name} (/app)\n`).join("")}`;
  const profile = write("perf.txt", SAMPLES.map(text).join("\n"));
  const stacks = (file) => ascribe("export", file, "--format", "collapsed", "--by", "thread,code");

  const skip = process.env.FIREFOX && "speedscope is driven only in Chromium";
  test("speedscope saves again what it imported", { skip }, async (context) => {
    ascribe("export", profile, "--format", "speedscope", "-o", `${profile}.speedscope.json`);
    const page = await blankPage();
    await page.route(/^https?:/, (route) => route.abort());
    context.after(() => page.unrouteAll());
    await page.goto(pathToFileURL(path.join(MODULES, "speedscope/dist/release/index.html")).href);
    await page.setInputFiles("input[type=file]", `${profile}.speedscope.json`);
    const saved = await downloaded(page, page.getByText("Export"));
    assert.equal(stacks(write("saved.json", saved)), stacks(profile));
  });

  test("the Firefox Profiler finds each function's time", { timeout: 90_000 }, async (context) => {
    ascribe("export", profile, "--format", "firefox", "-o", `${profile}.firefox.json`);
    const env = { ...process.env, PROFILER_CLI_SESSION_DIR: scratch(""), PROFILER_CLI_NO_SYMBOLICATE: "1" };
    const cli = path.join(MODULES, ".bin/profiler-cli");
    // Its `load` starts this daemon too, but gives it only half a second.
    const daemon = spawn(cli, ["--daemon", `${profile}.firefox.json`, "--session", "test"], { env, stdio: "ignore" });
    context.after(() => (daemon.kill("SIGKILL"), once(daemon, "close")));
    // A client that comes before this file deletes the session as a stale one.
    while (!fs.existsSync(scratch("current.txt"))) await sleep(50, null, { signal: context.signal });
    const words = ["thread", "functions", "--session", "test", "--thread", "t-0", "--json"];
    const ask = () => promisify(execFile)(cli, words, { env }).catch(() => sleep(200, null));
    let answer = null;
    while (!answer && !context.signal.aborted) answer = await ask();
    const { functions } = JSON.parse(answer.stdout);
    const times = functions.map(({ name, selfSamples, totalSamples }) => [name, selfSamples, totalSamples]);
    assert.deepEqual(times.sort(), [
      ["main", 0.5, 4.5],
      ["parse", 4, 4],
    ]);
  });
});
