// Starts ascribe and a browser, for the browser tests and the viewer's benchmark.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { after, before, describe } from "node:test";
import { pathToFileURL } from "node:url";
import { chromium, firefox } from "playwright-core";

export const ROOT = path.resolve(import.meta.dirname, "../../..");
export const ASCRIBE = process.env.ASCRIBE ?? path.join(ROOT, "target/debug/ascribe");
/** A small laptop's. */
export const SCREEN = { width: 1280, height: 720 };
/** In milliseconds. It only turns a hang into a failure. */
const PATIENCE = 90_000;

/** What the tests of one file share, since each file has a process of its own. */
let browser, tab, folder;
const servers = [];

export function ascribe(...words) {
  return execFileSync(ASCRIBE, words, { encoding: "utf8", maxBuffer: 1 << 30, stdio: "pipe" });
}

/** Chromium, or the Firefox that `FIREFOX` names, which is driven through WebDriver BiDi. Playwright is
 * pinned, since from 1.65 on it sends a command that Firefox ESR lacks. */
export function launch() {
  if (process.env.FIREFOX) return firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX });
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath });
}

/** Runs `ascribe view` until `stop` is called. */
export async function serve(...words) {
  const server = spawn(ASCRIBE, ["view", "--no-open", ...words], { stdio: ["ignore", "pipe", "pipe"] });
  const exited = once(server, "exit");
  let errors = "";
  server.stderr.on("data", (text) => (errors += text));
  const failed = exited.then(() => Promise.reject(new Error(`ascribe view ended: ${errors}`)));
  const [url] = await Promise.race([once(createInterface(server.stdout), "line"), failed]);
  return { url, pid: server.pid, stop: () => (server.kill(), exited) };
}

/** Waits until the page shows what its URL says. */
export async function settled(page) {
  await page.waitForFunction(
    () => document.body?.ariaBusy === "false" && document.body.dataset.shows === location.hash,
  );
}

/** Replaces the state in the URL, without loading the page again. */
export async function goTo(page, state) {
  await page.evaluate((fragment) => (location.hash = fragment), `${new URLSearchParams(state)}`);
  await settled(page);
}

/** Drags across an element, between two shares of its width, and leaves the button down. */
export async function dragAcross(page, selector, from, to) {
  const { x, y, width } = await page.locator(selector).first().boundingBox();
  await page.mouse.move(x + from * width, y + 8);
  await page.mouse.down();
  await page.mouse.move(x + to * width, y + 8, { steps: 3 });
}

/** The text of the file that a click on `button` saves. */
export async function downloaded(page, button) {
  if (!process.env.FIREFOX) {
    const [file] = await Promise.all([page.waitForEvent("download"), button.click()]);
    return fs.readFileSync(await file.path(), "utf8");
  }
  // Firefox does not tell its driver of a download, so the content is taken as the page hands it over.
  await page.evaluate(() => {
    const create = URL.createObjectURL;
    globalThis.saved = new Promise((resolve) => (URL.createObjectURL = (blob) => (resolve(blob.text()), create(blob))));
  });
  await button.click();
  return page.evaluate(() => globalThis.saved);
}

/** Starts the browser for a file of tests after `prepare` has run, and leaves nothing behind after the last test. */
export function setUp(prepare = () => {}) {
  before(async () => {
    prepare();
    browser = await launch();
    tab = await browser.newPage();
    tab.setDefaultTimeout(PATIENCE);
  });
  after(async () => {
    await Promise.all([browser?.close(), ...servers.map((server) => server.stop())]);
    if (folder) fs.rmSync(folder, { recursive: true });
  });
}

/** A path in the file's own folder. */
export function scratch(name) {
  folder ??= fs.mkdtempSync(path.join(os.tmpdir(), "ascribe-web-"));
  return path.join(folder, name);
}

/** Writes a file under a name that other tests may use too, and returns its path. */
export function write(name, text) {
  const file = path.join(fs.mkdtempSync(scratch("file-")), name);
  fs.writeFileSync(file, text);
  return file;
}

/** Compiles a program, and returns the command that runs it. */
export function java(source, ...options) {
  const classes = scratch("classes");
  execFileSync("javac", ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-d", classes, path.join(ROOT, source)]);
  return ["java", ...options, "-cp", classes, path.basename(source, ".java")];
}

/** Compiles a program, and returns its path. */
export function cc(source, ...options) {
  const program = scratch(path.basename(source, ".c"));
  execFileSync("cc", ["-O2", "-g", path.join(ROOT, source), "-o", program, ...options]);
  return program;
}

/** Keeps PoCL from compiling its kernels in each run, and hides the machine's energy meters. */
export function usePocl() {
  process.env.POCL_CACHE_DIR = path.join(ROOT, "target/tmp/pocl-cache");
  process.env.ASCRIBE_SYSFS = scratch("");
}

function remembering(work) {
  const results = new Map();
  return (...words) => {
    const key = JSON.stringify(words);
    if (!results.has(key)) results.set(key, work(...words));
    return results.get(key);
  };
}

/** What `ascribe report --json` says with these words. */
export const reportOf = remembering((...words) => JSON.parse(ascribe("report", "--json", ...words)));

/** The address of `ascribe view` with these words. */
export const served = remembering(async (...words) => {
  const server = await serve(...words);
  servers.push(server);
  return server.url;
});

/** The address of the HTML file that `ascribe export` makes with these words. */
export const exported = remembering((...words) => {
  const file = path.join(fs.mkdtempSync(scratch("export-")), "profile.html");
  ascribe("export", ...words, "--format", "html", "-o", file);
  return pathToFileURL(file).href;
});

/** Has `define` add its tests twice: it gets `served`, and then `exported`. */
export function forEachBackend(define) {
  for (const [name, backend] of Object.entries({ served, exported })) describe(name, () => define(backend));
}

/** Empties the file's one tab. A new tab would start a process, which takes longer than most tests. */
export async function blankPage() {
  tab.removeAllListeners("pageerror").removeAllListeners("request");
  await tab.goto("about:blank");
  await tab.setViewportSize(SCREEN);
  return tab;
}

/** Opens the viewer for one test, which fails if the page throws or asks for anything beyond its own address. */
export async function openPage(context, address, fragment = "") {
  const [page, home, faults] = [await blankPage(), await address, []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on(
    "request",
    (request) => [home, "data:"].some((start) => request.url().startsWith(start)) || faults.push(request.url()),
  );
  context.after(() => assert.deepEqual(faults, []));
  await page.goto(`${home}#${fragment}`);
  await settled(page);
  return page;
}
