// Starts ascribe and Chromium, for the browser tests and the viewer's benchmark.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

export const ROOT = path.resolve(import.meta.dirname, "../../..");
export const ASCRIBE = process.env.ASCRIBE ?? path.join(ROOT, "target/debug/ascribe");
/** A small laptop's. */
export const SCREEN = { width: 1280, height: 720 };

export function ascribe(...words) {
  return execFileSync(ASCRIBE, words, { encoding: "utf8", maxBuffer: 1 << 30, stdio: "pipe" });
}

export function launch() {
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

/** Drags across an element, between two shares of its width, and leaves the button down. */
export async function dragAcross(page, selector, from, to) {
  const { x, y, width } = await page.locator(selector).first().boundingBox();
  await page.mouse.move(x + from * width, y + 8);
  await page.mouse.down();
  await page.mouse.move(x + to * width, y + 8, { steps: 3 });
}
