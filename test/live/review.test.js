import assert from "node:assert/strict";
import { after, test } from "node:test";
import { review } from "#dist/index.js";
import { fileWith, jsonLines, readLines } from "../helpers/scratch.js";
import { judgedFile } from "../helpers/synth.js";
import { launchBrowser } from "./browser.js";

const browser = await launchBrowser();
after(() => browser.close());

/** Serves and opens a file for one test. `trouble` gains errors, dialogs, and requests to anywhere else. */
async function open(t, file, options) {
  const server = await review(file);
  const page = await browser.newPage(options);
  t.after(() => page.close().then(server.close));
  const trouble = [];
  page.on("pageerror", (error) => trouble.push(error.message));
  page.on("console", (message) => message.type() === "error" && trouble.push(message.text()));
  page.on("dialog", (dialog) => trouble.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url().startsWith(`${server.url}/`) || trouble.push(request.url()));
  await page.goto(server.url);
  await page.locator("article").waitFor();
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const reach = (id) => page.getByRole("heading", { name: id, exact: true }).waitFor();
  return { server, page, trouble, press, reach };
}

test("verdicts by keys and by clicks are saved at once, and the judge's agreement follows", async (t) => {
  const file = await judgedFile();
  const { server, page, trouble, press, reach } = await open(t, file);
  const saved = () => readLines(server.verdictsFile).map(({ key, time, ...verdict }) => verdict);
  assert.match(await page.locator(".judge").innerText(), /once you have decided/);
  await press("5", "4", "1", "ArrowUp", "3", "5", "c");
  await page.keyboard.type("a r 1 <b>");
  await press("Escape", "Control+a", "a", "2", "a");
  await reach("synth-3");
  const scores = { correctness: 5, clarity: 4, difficulty_match: 3, completeness: 5 };
  assert.deepEqual(saved(), [
    { id: "synth-1", status: "approved", scores, comment: "a r 1 <b>" },
    { id: "synth-2", status: "approved", scores: { correctness: 2 }, comment: "" },
  ]);
  assert.equal(await page.locator(".agreement .score").innerText(), "50.0%");

  await page.getByRole("group", { name: "Clarity" }).getByRole("button", { name: "2" }).click();
  await page.getByRole("button", { name: "Needs revision", exact: true }).click();
  await reach("synth-4");
  assert.deepEqual(saved()[2], { id: "synth-3", status: "needs_revision", scores: { clarity: 2 }, comment: "" });
  await press("ArrowLeft", "ArrowLeft");
  await reach("synth-2");
  assert.match(await page.locator(".judge").innerText(), /failed it, at 2.00\s+Disagrees[\s\S]*On clarity/);
  await press("r", "ArrowLeft", "x", "ArrowLeft", "ArrowLeft");
  await reach("synth-1");
  assert.deepEqual(
    saved().map(({ status }) => status),
    ["approved", "rejected", null],
  );
  await page.reload();
  await reach("synth-1");
  assert.equal(await page.getByLabel("Comment").inputValue(), "a r 1 <b>");
  assert.deepEqual(await page.locator('.dimension [aria-pressed="true"]').allInnerTexts(), ["5", "4", "3", "5"]);
  assert.deepEqual(trouble, []);
});

test("a page that was opened earlier undoes no verdict that was given elsewhere", async (t) => {
  const { server, press, reach } = await open(t, await judgedFile());
  await server.save((await server.problems())[0].key, { status: "rejected", scores: { clarity: 1 }, comment: "No." });
  await press("3", "ArrowRight");
  await reach("synth-2");
  const [{ status, scores, comment }] = readLines(server.verdictsFile);
  assert.deepEqual([status, scores, comment], ["rejected", { correctness: 3, clarity: 1 }, "No."]);
});

test("a held key gives one verdict, and one that cannot be saved is not passed over", async (t) => {
  const { server, page, press, reach } = await open(t, await judgedFile());
  for (let i = 0; i < 3; i++) await page.keyboard.down("a");
  await page.keyboard.up("a");
  await reach("synth-2");
  await page.route("**/verdicts/*", (route) => route.abort());
  await press("r");
  await page.getByRole("alert").getByText("Not saved").waitFor();
  assert.equal(await page.locator("h2").innerText(), "synth-2");
  await page.unrouteAll();
  await press("ArrowRight");
  await reach("synth-3");
  assert.deepEqual(
    readLines(server.verdictsFile).map(({ status }) => status),
    ["approved", "rejected"],
  );
});

test("maths is drawn with local fonts, and no text becomes markup or is hidden", async (t) => {
  const markup = `<img src=x onerror=alert(1)><script>alert(2)</script>`;
  const question = String.raw`Pay $5 or $10. Is $\frac{1}{2} \neq \sqrt{2}$? \[${"x + ".repeat(40)}1\] ${markup}`;
  const solution = String.raw`$\href{javascript:alert(3)}{x}$ $\includegraphics{/x.png}$ $\phantom{hid}$ $\frac{$ $\text{${markup}}$`;
  const file = fileWith("<i>.jsonl", jsonLines([{ id: markup, topic: markup, question, solution, answer: 1 }]));
  const { page, trouble, press } = await open(t, file, { viewport: { width: 360, height: 700 } });
  assert.equal(await page.locator(".problem .katex").count(), 2);
  assert.equal(await page.locator(".problem .mfrac").count(), 1);
  assert.match(await page.locator(".problem .prose").innerText(), /^Pay \$5 or \$10\.[\s\S]*<script>alert\(2\)/);
  assert.deepEqual(await page.locator("code").allInnerTexts(), solution.split(/(?<=\$) (?=\$)/, 4));
  assert.equal(await page.locator("body").locator("img, script, a, i").count(), 0);
  const fonts = await page.evaluate(async () => [...(await document.fonts.ready)].map(({ status }) => status));
  assert.ok(fonts.includes("loaded") && !fonts.includes("error"));
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await press("s");
  assert.equal(await page.locator(".problem .prose").textContent(), question);
  assert.deepEqual(trouble, []);
});
