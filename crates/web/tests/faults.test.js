// Odd profiles, bad input and a stopped server, as the page shows them.

import assert from "node:assert/strict";
import fs from "node:fs";
import { test } from "node:test";
import { ascribe, blankPage, exported, forEachBackend, openPage, serve, settled, setUp, write } from "./harness.js";
import { tableRows, valueOf } from "./page.js";

const MARKUP = `</script></title><img src=x onerror="document.body.remove()"><b>&amp $' \${x}`;
const collapsed = (stacks) => write("<b>stacks", stacks);

setUp();

forEachBackend((backend) => {
  const open = (context, stacks, fragment) => openPage(context, backend(collapsed(stacks)), fragment);

  test("names stay text in every view", async (context) => {
    const page = await open(context, `main;${MARKUP} 3\nmain;__proto__ 1\n`);
    for (const key of "134562") {
      await page.keyboard.press(key);
      await settled(page);
      if (key === "2") await page.hover("#flame", { position: { x: 5, y: 5 } });
      assert.ok((await page.textContent(key === "2" ? ".tooltip" : "main")).includes(MARKUP), `view ${key}`);
      assert.equal(await page.locator("img, b").count(), 0);
    }
    assert.match(await page.title(), /<b>stacks/);
    await page.click("#flame", { position: { x: 5, y: 5 } });
    await page.getByRole("link", { name: "Focus" }).click();
    await settled(page);
    assert.equal(await valueOf(page, "#total"), 3);
  });

  test("an empty profile, an empty selection and missing times are explained", async (context) => {
    assert.match(await (await open(context, "")).textContent("main"), /This profile is empty/);
    assert.match(
      await (await open(context, "a 1", "view=flame&focus=b")).textContent("main"),
      /Nothing passes these filters/,
    );
    assert.match(await (await open(context, "a 1", "view=timeline")).textContent("main"), /has no times/);
  });

  test("a bad query is explained, and can be mended", async (context) => {
    const page = await open(context, "a;b 2\na 1\n", "view=methods");
    for (const [field, bad, advice] of [
      ["#focus", "(", /Bad regular expression for --focus/],
      ["#where", "colour=red", /choose from code, line/],
    ]) {
      await page.locator(field).pressSequentially(bad);
      await page.keyboard.press("Enter");
      assert.match(await page.textContent("[role=alert]"), advice);
      await page.goBack();
      await settled(page);
      assert.equal(await page.inputValue(field), "");
    }
    assert.deepEqual(await tableRows(page, "main table"), [
      ["b", 2, 2],
      ["a", 1, 3],
    ]);
  });

  test("a stack of 10,000 frames can be followed to its end", async (context) => {
    const page = await open(context, `main${";f;g".repeat(5000)};leaf 7\n`, "view=flame");
    await page.$eval(".flame", (scroller) => scroller.scrollTo({ top: 0 }));
    await page.click("#flame", { position: { x: 5, y: 5 } });
    await settled(page);
    assert.equal(await page.textContent("#details .frame"), "leaf");
    await page.check("#fold");
    await page.keyboard.press("3");
    await settled(page);
    assert.deepEqual(
      (await tableRows(page, "#tree")).map(([name]) => name),
      ["all", "main", "f", "g", "leaf"],
    );
  });
});

test("a stopped server is explained", async (context) => {
  const server = await serve(collapsed("a 1"));
  context.after(server.stop);
  const page = await openPage(context, server.url);
  await server.stop();
  await page.click("#tab-flame");
  assert.match(await page.textContent("[role=alert]"), /server has stopped. Run `ascribe view` again/);
});

test("a cut file is explained", async () => {
  const file = new URL(exported(collapsed("a 1")));
  fs.writeFileSync(file, fs.readFileSync(file, "utf8").replace(/(id="snapshot">.{40})[^<]*/, "$1"));
  const page = await blankPage();
  await page.goto(file.href);
  assert.match(await page.textContent("[role=alert]"), /This file is damaged/);
});

test("the SVG export is a well-formed picture", async () => {
  const svg = ascribe("export", collapsed(`main;${MARKUP} 3\n`), "--format", "svg");
  const titlesOf = (text) =>
    [...new DOMParser().parseFromString(text, "image/svg+xml").querySelectorAll("g > title")].map(
      (title) => title.textContent,
    );
  assert.deepEqual(
    await (await blankPage()).evaluate(titlesOf, svg),
    ["all", "main", MARKUP].map((name) => `${name} (3, 100.0%)`),
  );
});
