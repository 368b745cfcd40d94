import assert from "node:assert/strict";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { evaluate, review, train } from "#dist/index.js";
import { sumRows, tinyRunConfig } from "../helpers/runs.js";
import { fileWith, jsonLines, readLines } from "../helpers/scratch.js";
import { judgedFile } from "../helpers/synth.js";
import { launchBrowser } from "./browser.js";

const browser = await launchBrowser();
after(() => browser.close());

const sumsFile = (count) =>
  fileWith("sums.jsonl", jsonLines(sumRows(count).map((row, i) => ({ id: `p${i + 1}`, ...row }))));

/** Serves and opens a file for one test. */
async function open(t, file, options) {
  const server = await review(file);
  t.after(server.close);
  return openPage(t, server, options);
}

/** `trouble` gains errors, dialogs, and requests to anywhere else. `saved` waits until the page says that all is. */
async function openPage(t, server, options) {
  const page = await browser.newPage(options);
  t.after(() => page.close());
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
  async function saved() {
    await page.getByRole("status").getByText("All saved").waitFor();
    return readLines(server.verdictsFile).map(({ key, time, ...verdict }) => verdict);
  }
  const statuses = async () => (await saved()).map(({ status }) => status);
  return { server, page, trouble, press, reach, saved, statuses };
}

/** Holds back the page's calls to its server, until the function that this gives is called. */
async function holdCalls(page) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  await page.route(/\/(view|verdicts)/, (route) => released.then(() => route.continue()));
  return release;
}

test("verdicts by keys and by clicks are saved at once, and the judge's agreement follows", async (t) => {
  const file = await judgedFile();
  const { page, trouble, press, reach, saved, statuses } = await open(t, file);
  assert.match(await page.locator(".judge").innerText(), /once you have decided/);
  await press("5", "4", "1", "ArrowUp", "3", "5", "c");
  await page.keyboard.type("a r 1 <b>");
  await press("Escape", "Control+a", "a", "2", "a");
  await reach("synth-3");
  const scores = { correctness: 5, clarity: 4, difficulty_match: 3, completeness: 5 };
  assert.deepEqual(await saved(), [
    { id: "synth-1", status: "approved", scores, comment: "a r 1 <b>" },
    { id: "synth-2", status: "approved", scores: { correctness: 2 }, comment: "" },
  ]);
  assert.equal(await page.locator(".agreement .score").innerText(), "50.0%");

  await page.getByRole("group", { name: "Clarity" }).getByRole("button", { name: "2" }).click();
  await page.getByRole("button", { name: "Needs revision", exact: true }).click();
  await reach("synth-4");
  assert.deepEqual((await saved())[2], {
    id: "synth-3",
    status: "needs_revision",
    scores: { clarity: 2 },
    comment: "",
  });
  await press("ArrowLeft", "ArrowLeft");
  await reach("synth-2");
  assert.match(await page.locator(".judge").innerText(), /failed it, at 2.00\s+Disagrees[\s\S]*On clarity/);
  await press("r", "ArrowLeft", "x", "ArrowLeft", "ArrowLeft");
  await reach("synth-1");
  assert.deepEqual(await statuses(), ["approved", "rejected", null]);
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

test("keys that are typed ahead of slow replies each act on their own problem", async (t) => {
  const { page, press, reach, saved } = await open(t, sumsFile(4));
  const release = await holdCalls(page);
  await press("5", "5", "4", "5", "a", "c");
  await page.keyboard.type("a wrong ");
  assert.equal(await page.getByRole("status").innerText(), "Saving…");
  release();
  await reach("p2");
  await page.keyboard.type("sum");
  await press("Escape", "r", "3", "v");
  await reach("p4");
  const scores = { correctness: 5, clarity: 5, difficulty_match: 4, completeness: 5 };
  assert.deepEqual(await saved(), [
    { id: "p1", status: "approved", scores, comment: "" },
    { id: "p2", status: "rejected", scores: {}, comment: "a wrong sum" },
    { id: "p3", status: "needs_revision", scores: { correctness: 3 }, comment: "" },
  ]);
});

test("a comment shows in another tab, and typing there never erases it", async (t) => {
  const first = await open(t, sumsFile(3));
  const second = await openPage(t, first.server);
  const [firstBox, secondBox] = [first, second].map(({ page }) => page.getByLabel("Comment"));
  await firstBox.fill("One.");
  await first.saved();
  await second.press("ArrowRight", "ArrowLeft", "c");
  await second.page.waitForFunction(() => document.querySelector("textarea").value === "One.");

  // Both now type before either has heard of the other.
  const release = await holdCalls(second.page);
  await firstBox.fill("One.\nTwo.");
  await first.saved();
  await second.page.keyboard.type("\nThree.");
  release();
  await second.page.getByRole("alert").getByText("It now has both texts").waitFor();
  assert.equal((await second.saved())[0].comment, "One.\nTwo.\nThree.");
  assert.equal(await secondBox.inputValue(), "One.\nTwo.\nThree.");
  await first.page.waitForFunction(() => document.querySelector("textarea").value.endsWith("Three."));
});

test("a double click, a held key, or Space and Enter after a click give one verdict", async (t) => {
  const { page, press, reach, statuses } = await open(t, sumsFile(6));
  const approve = page.getByRole("button", { name: "Approve", exact: true });
  await approve.dblclick({ delay: 40 });
  await reach("p2");
  await press("Space", "Enter");
  for (let i = 0; i < 3; i++) await page.keyboard.down("r");
  await page.keyboard.up("r");
  await reach("p3");
  await approve.click({ trial: true });
  await approve.focus();
  await press("Space");
  await reach("p4");
  await press("Space", "ArrowRight");
  await reach("p5");
  assert.deepEqual(await statuses(), ["approved", "rejected", "approved"]);
});

test("a click never reaches a problem that was not on the screen when it began", async (t) => {
  const { page, press, reach, saved } = await open(t, sumsFile(4));
  await page.getByLabel("Problem number").fill("3");
  await page.getByRole("button", { name: "Approve", exact: true }).hover();
  await page.mouse.down();
  await reach("p3");
  await page.mouse.up();
  const release = await holdCalls(page);
  await press("r");
  await page.getByRole("group", { name: "Clarity" }).getByRole("button", { name: "2" }).click({ force: true });
  release();
  await reach("p4");
  assert.deepEqual(await saved(), [{ id: "p3", status: "rejected", scores: {}, comment: "" }]);
});

test("verdicts are taken back by key and by mouse, and the file is then evaluated as an untouched one", async (t) => {
  const file = sumsFile(3);
  const { server, page, press, reach, statuses } = await open(t, file);
  await press("r", "a");
  await reach("p3");
  await press("x");
  await reach("p2");
  assert.deepEqual(await statuses(), ["rejected"]);
  await page.getByRole("button", { name: "Undo rejected: p1" }).click();
  await reach("p1");
  await page.getByRole("button", { name: "Unreviewed 3" }).waitFor();
  assert.equal(readFileSync(server.verdictsFile, "utf8"), "");
  const predictions = sumRows(3).map(({ answer }) => answer);
  assert.equal((await evaluate({ predictions }, { data: { test: file } })).summary.score, 1);
});

test("a write that fails is named and tried again, and the page waits for it", async (t) => {
  const { server, page, press, reach, saved } = await open(t, sumsFile(3));
  // No account can write a file where a folder is.
  mkdirSync(server.verdictsFile);
  await press("c", "N", "o", "Escape", "r");
  await page
    .getByRole("alert")
    .getByText(/^Not saved yet: .*verdicts.jsonl/)
    .waitFor();
  await press("r", "r");
  assert.equal(await page.locator("h2").innerText(), "p1");
  assert.equal(await page.getByRole("status").innerText(), "Not saved");
  rmSync(server.verdictsFile, { recursive: true });
  await reach("p2");
  assert.deepEqual(await saved(), [{ id: "p1", status: "rejected", scores: {}, comment: "No" }]);
  assert.equal(await page.getByRole("alert").count(), 0);
});

test("a server that is started again has the same address, and the page saves what waited", async (t) => {
  const file = sumsFile(3);
  const server = await review(file);
  const { page, press, reach, saved } = await openPage(t, server).finally(server.close);
  await press("4", "a");
  await page.getByRole("alert").getByText("does not answer").waitFor();
  const again = await review(file);
  t.after(again.close);
  assert.equal(again.url, server.url);
  await reach("p2");
  assert.deepEqual(await saved(), [{ id: "p1", status: "approved", scores: { correctness: 4 }, comment: "" }]);
});

test("a row that is edited under the page gets no verdict that was meant for its old text", async (t) => {
  const file = sumsFile(2);
  const { server, page, press } = await open(t, file);
  await page.route("**/view?*", () => {});
  writeFileSync(file, readFileSync(file, "utf8").replace("+ 2?", "plus 2?"));
  await press("a");
  await page.getByRole("alert").getByText("its verdict was not saved").waitFor();
  assert.equal((await server.quality()).review.unreviewed, 2);
});

test("search and filters combine, stand in the address, and end in a finish", async (t) => {
  const words = ["Red apples", "Green pears", "Pears, as in p4", "RED pears", "Plums"];
  const file = fileWith(
    "fruit.jsonl",
    jsonLines(words.map((question, i) => ({ id: `p${i + 1}`, question, answer: 1 }))),
  );
  const { page, trouble, press, reach } = await open(t, file);
  const search = page.getByLabel("Search");
  const listed = () => page.locator(".nearby b").allInnerTexts();
  await press("r", "r", "a", "c", "T", "y", "p", "o", "Escape", "r", "/");
  await page.keyboard.type("pears red");
  await page.getByRole("button", { name: "All 1" }).waitFor();
  await reach("p4");
  await search.fill("pears");
  await page.getByRole("button", { name: "Rejected 2" }).click();
  await page.getByText("match 1 of 2").waitFor();
  await page.reload();
  await reach("p2");
  assert.deepEqual(await listed(), ["p2", "p4"]);
  await press("ArrowRight", "ArrowRight");
  await reach("That was the last one");
  await page.getByRole("button", { name: "All 3" }).click();
  for (const text of ["p4", "typo"]) {
    await search.fill("quinces");
    await reach("No problem matches");
    await search.fill(text);
    await reach("p4");
  }
  await search.fill("quinces");
  await page.getByRole("button", { name: "Go to the unreviewed ones" }).click();
  await reach("p5");
  await press("v");
  await reach("Every problem is reviewed");
  assert.match(await page.locator(".finish").innerText(), /1 approved, 3 rejected, 1 to revise/);
  assert.deepEqual(trouble, []);
});

test("a run trains on the problems of a synth folder that were approved on the page", async (t) => {
  const file = await judgedFile(6);
  const { press, reach } = await open(t, dirname(file));
  await press("a", "r", "a", "a", "x", "v", "a");
  await reach("synth-6");
  const config = tinyRunConfig({ data: { train: file, validation_samples: 1 }, sft: { max_steps: 1, batch_size: 2 } });
  const { stages } = await train(config, { stages: ["prepare", "sft"] });
  assert.ok(stages.sft);
  const used = ["train", "validation"].flatMap((split) => readLines(join(config.output_dir, `data/${split}.jsonl`)));
  const asked = readLines(file).filter(({ question }) => used.some((each) => each.question === question));
  assert.deepEqual(
    asked.map(({ id }) => id),
    ["synth-1", "synth-3", "synth-5"],
  );
});

test("answers and prices are shown as they are written, with their maths drawn", async (t) => {
  const solution = "She has $1-$.44=$.56 left.";
  const answers = ["\\frac{2}{3}", "2\\sqrt{2}", "50%", "1,000.50", "2/3"];
  const rows = answers.map((answer, i) => ({ id: `p${i + 1}`, question: "How much?", solution, answer }));
  const { page, press, reach } = await open(t, fileWith("answers.jsonl", jsonLines(rows)));
  assert.equal(await page.locator(".solution .prose").innerText(), solution);
  for (const { id, answer } of rows) {
    await reach(id);
    assert.equal(
      await page.locator(answer.includes("\\") ? ".answer annotation" : ".answer .prose").textContent(),
      answer,
    );
    await press("ArrowRight");
  }
});

test("the older LaTeX of maths data sets is drawn too", async (t) => {
  const solution = String.raw`\begin{eqnarray*} A &=& 3 \cdot 4 \\ &=& 12 \end{eqnarray*}`;
  const row = { question: "What is the area?", solution, answer: String.raw`12\mbox{ cm}^2` };
  const { page } = await open(t, fileWith("area.jsonl", jsonLines([row])));
  assert.equal(await page.locator(".solution mtr").count(), 2);
  assert.equal(await page.locator(".answer mtext").textContent(), "\u00a0cm");
});

test("a formula that would crash or hang the tab stays as it was written", async (t) => {
  const nested = (open, depth) => `$$${open.repeat(depth)}x${"}".repeat(depth)}$$`;
  const aligned = (columns) => String.raw`\begin{alignat}{${columns}} a &= b \end{alignat}`;
  const refused = [nested("x^{", 300), nested("\\sqrt{", 300), aligned(999999999)];
  const row = { question: refused.join(" "), solution: `${nested("\\frac{1}{1+", 10)} ${aligned(2)}`, answer: "1" };
  const { page } = await open(t, fileWith("deep.jsonl", jsonLines([row])));
  assert.deepEqual(await page.locator("code").allTextContents(), refused);
  assert.equal(await page.locator(".solution .katex").count(), 2);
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
