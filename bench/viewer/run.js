// Times the viewer in Chromium. `bench/viewer/run` builds what it needs and starts it.

import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { pathToFileURL } from "node:url";
import { ASCRIBE, SCREEN, ascribe, dragAcross, launch, serve, settled } from "../../crates/web/tests/harness.js";

const ROUNDS = Number(process.env.ROUNDS ?? 5);
const work = fs.mkdtempSync(path.join(os.tmpdir(), "ascribe-bench-"));
const browser = await launch();
const results = new Map();

function note(name, value) {
  results.set(name, [...(results.get(name) ?? []), value]);
}

function generate(samples, stacks) {
  const profile = path.join(work, `profile-${stacks}`);
  execFileSync(path.join(path.dirname(ASCRIBE), "examples/viewer-profile"), [profile, samples, stacks], {
    stdio: "inherit",
  });
  return profile;
}

function painted(page) {
  return page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve))));
}

/** From starting `ascribe view` to the painted view, in a browser that is already open. */
async function open(name, profile, fragment) {
  const page = await browser.newPage({ viewport: SCREEN });
  const start = performance.now();
  const server = await serve(profile);
  const loaded = performance.now();
  await page.goto(server.url + fragment);
  await settled(page);
  await painted(page);
  note(`${name}, from the command (ms)`, performance.now() - start);
  note(`${name}, from opening the address (ms)`, performance.now() - loaded);
  return { page, pid: server.pid, close: () => Promise.all([page.close(), server.stop()]) };
}

/** From the change of the URL to the painted view, by the page's own clock. */
async function time(name, page, act) {
  await page.evaluate(() => {
    globalThis.timing = new Promise((resolve) => {
      let start;
      addEventListener("statechange", (event) => (start = event.timeStamp), { once: true });
      new MutationObserver((_, observer) => {
        if (document.body.ariaBusy !== "false") return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
      }).observe(document.body, { attributeFilter: ["aria-busy"] });
    });
  });
  await act();
  note(`${name} (ms)`, await page.evaluate(() => globalThis.timing));
}

async function interact(profile, round) {
  await (await open("First picture: overview", profile, "")).close();
  const { page, pid, close } = await open("First picture: flame graph", profile, "#view=flame&icicle=1");
  const click = (row) => page.locator("#flame").click({ position: { x: 2, y: 19 * row + 9 } });
  const drag = async (name, from) => {
    await dragAcross(page, ".brush", from, from + 0.8);
    await time(name, page, () => page.mouse.up());
  };
  await time("Zoom", page, () => click(1 + (round % 3)));
  await time("Zoom out", page, () => page.keyboard.press("Escape"));
  await drag("Range of 80%: flame graph", 0.1);
  await time("Search", page, () => page.fill("#search", "part7"));
  await time("Invert", page, () => page.check("#invert"));
  await time("Zoom when inverted", page, () => click(1));
  await time("Switch to the overview", page, () => page.keyboard.press("1"));
  await drag("Range of 80%: overview", 0.15);
  await time("Switch to the timeline", page, () => page.keyboard.press("7"));
  const peak = () => /VmHWM:\s*(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, "utf8"))[1] * 1.024e-3;
  note("Server's peak memory (MB)", peak());
  await page.goto(page.url().replace(/#.*/, "#view=flame&by=thread"));
  await settled(page);
  await time("Nest code under thread", page, () => page.selectOption("#by-1", "code"));
  await drag("Range of 80%: code under thread", 0.1);
  note("Server's peak memory after nesting (MB)", peak());
  await close();
}

/** Both read the same file of collapsed stacks, in turns. */
async function besideSpeedscope(home) {
  const stacks = path.join(work, "stacks.txt");
  ascribe("export", generate("500000", "50000"), "--format", "collapsed", "--metric", "samples", "-o", stacks);
  const name = `${Math.round(fs.statSync(stacks).size / 1e6)} MB of collapsed stacks`;
  for (let round = 0; round < ROUNDS; round++) {
    await (await open(`${name}: ascribe`, stacks, "#view=flame")).close();
    const page = await browser.newPage({ viewport: SCREEN });
    const start = performance.now();
    await page.goto(pathToFileURL(path.join(home, "dist/release/index.html")).href);
    await page.setInputFiles("input[type=file]", stacks);
    await page.getByText("Left Heavy").waitFor({ timeout: 120_000 });
    await painted(page);
    note(`${name}: speedscope (ms)`, performance.now() - start);
    note(
      `${name}: speedscope over ascribe`,
      (performance.now() - start) / results.get(`${name}: ascribe, from the command (ms)`).at(-1),
    );
    await page.close();
  }
}

/** javac compiles the JDK's own java.base, again and again for a minute. */
async function exportJavac() {
  const homes = [process.env.JAVA_HOME ?? "", ...fs.readdirSync("/usr/lib/jvm").map((name) => `/usr/lib/jvm/${name}`)];
  const home = homes.find((each) => fs.existsSync(`${each}/lib/src.zip`));
  if (!home) throw new Error("No JDK with a lib/src.zip was found: name one in JAVA_HOME.");
  execFileSync(`${home}/bin/jar`, ["xf", `${home}/lib/src.zip`, "java.base"], { cwd: work });
  const compile = `find java.base -name '*.java' > files; while ${home}/bin/javac --patch-module java.base=java.base -d classes @files; do :; done`;
  const options = { cwd: work, env: { ...process.env, JAVA_HOME: home } };
  spawnSync(ASCRIBE, ["record", "-o", "javac", "--", "timeout", "60", "sh", "-c", compile], options);
  const { elapsed, quality } = JSON.parse(ascribe("report", `${work}/javac`, "--json", "--top", "1"));
  if (elapsed < 55e9) throw new Error("javac ended early.");
  execFileSync(ASCRIBE, ["export", "javac", "--format", "html", "-o", "javac.html"], options);
  note(`HTML of a minute of javac, ${quality.samples} samples (MB)`, fs.statSync(`${work}/javac.html`).size / 1e6);
  for (let round = 0; round < ROUNDS; round++) {
    const page = await browser.newPage({ viewport: SCREEN });
    const start = performance.now();
    await page.goto(pathToFileURL(`${work}/javac.html`).href);
    await settled(page);
    note("That file: first picture (ms)", performance.now() - start);
    await time("That file: switch to the flame graph", page, () => page.keyboard.press("2"));
    await dragAcross(page, ".brush", 0.1, 0.9);
    await time("That file: range of 80%", page, () => page.mouse.up());
    await page.close();
  }
}

try {
  const profile = generate("10000000", "1000000");
  for (let round = 0; round < ROUNDS; round++) await interact(profile, round);
  await besideSpeedscope(process.env.SPEEDSCOPE);
  await exportJavac();
} finally {
  await browser.close();
  fs.rmSync(work, { recursive: true });
}
console.log(`\n| Of ${ROUNDS} rounds | Median | Worst |\n| --- | --: | --: |`);
for (const [name, values] of results) {
  const sorted = values.sort((a, b) => a - b).map((value) => value.toFixed(value < 20 ? 1 : 0));
  console.log(`| ${name} | ${sorted[sorted.length >> 1]} | ${sorted.at(-1)} |`);
}
