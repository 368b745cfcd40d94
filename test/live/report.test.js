import assert from "node:assert/strict";
import { copyFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath } from "node:url";
import { evaluateGaia, report, train } from "#dist/index.js";
import { markPage, writePage } from "#dist/report/page-file.js";
import { scriptedModel, verdict } from "../helpers/judges.js";
import { reportData, sumProblems, writtenRun } from "../helpers/reports.js";
import { lengthReward, tinyRunConfig } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";
import { launchBrowser, openReport, pollFor } from "./browser.js";

const browser = await launchBrowser();
after(() => browser.close());

const pageOf = async (run) => (await report(await writtenRun(run))).path;
const usual = await pageOf();
const texts = (page, selector) => page.locator(selector).allTextContents();

/** Opens a page for one test, which fails if the page gave any trouble. */
async function open(t, path, options) {
  const { page, trouble } = await openReport(browser, path, options);
  t.after(async () => {
    await page.close();
    assert.deepEqual(trouble, []);
  });
  return page;
}

/** The first chart of that title, as the library holds it, and the colours on its canvas. */
function chartOf(page, title) {
  return page
    .getByRole("img", { name: new RegExp(`^${title}:`) })
    .first()
    .evaluate((canvas) => {
      const pixels = new Uint32Array(
        canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.buffer,
      );
      const { labels, datasets } = globalThis.Chart.getChart(canvas).data;
      return { labels, data: datasets.map(({ data }) => data), colours: [...new Set(pixels)] };
    });
}

test("the page shows the scores side by side, the curves and both analyses", async (t) => {
  const page = await open(t, usual);
  assert.deepEqual(await texts(page, ".score"), ["25.0%", "50.0%", "75.0%"]);
  assert.match(await page.locator("#scores").innerText(), /\+50\.0 points vs base\s+24 fixed, 0 broken/);
  for (const title of ["Reward", "Accuracy", "KL", "Length", "Gradient norm", "Speed", "Loss", "Steps"]) {
    assert.ok((await chartOf(page, title)).colours.length > 20, `${title} is blank`);
  }
  const errors = await chartOf(page, "Errors");
  assert.deepEqual(errors.labels, ["format", "calculation", "comprehension", "reasoning"]);
  assert.deepEqual(
    errors.data,
    [36, 24, 12].map((count) => [0, count, 0, 0]),
  );
  assert.deepEqual(
    (await chartOf(page, "Difficulty")).data,
    [0.25, 0.5, 0.75].map((share) => [share, share, share]),
  );
  await page.getByRole("img", { name: /^Length:/ }).hover();
  const tooltip = await page.waitForFunction(() => {
    return globalThis.Chart.getChart(document.querySelector("[aria-label^=Length]")).tooltip.body?.[0]?.lines[0];
  });
  assert.equal(await tooltip.jsonValue(), "length: 20");
});

test("samples can be searched, filtered and paged, and the false step is marked", async (t) => {
  const page = await open(t, usual);
  const count = () => page.getByRole("status").textContent();
  await page.getByRole("button", { name: "Next" }).click();
  assert.equal(await count(), "6–10 of 48");
  await page.getByRole("searchbox").fill("WHAT is 11 +");
  assert.deepEqual([await count(), await texts(page, "mark")], ["1–1 of 1", ["11 + 2 = 16"]]);
  assert.deepEqual(await texts(page, ".reply .pill"), ["calculation", "right", "right"]);
  await page.getByRole("searchbox").fill("(.*");
  assert.equal(await count(), "No problem matches");
  await page.getByRole("searchbox").fill("");
  await page.getByRole("combobox", { name: "Model" }).selectOption("GRPO");
  await page.getByRole("combobox", { name: "Outcome" }).selectOption("Fixed by its stage");
  assert.equal(await count(), "1–5 of 12");
  await page.getByRole("combobox", { name: "Difficulty" }).selectOption("hard");
  assert.deepEqual(await texts(page, "#samples article > div > .row > h3"), [
    "test-3",
    "test-15",
    "test-27",
    "test-39",
  ]);
});

test("filters combine, and a search finds what only SFT replied", async (t) => {
  const problems = sumProblems(48).map((each, i) => ({
    ...each,
    ...(i === 5 && { base: "No idea.", sft: `By\nHeart: ${each.sft}` }),
  }));
  const page = await open(t, await pageOf({ problems }));
  const ids = () => texts(page, "#samples article > div > .row > h3");
  await page.getByRole("searchbox").pressSequentially("by heart");
  assert.deepEqual(await ids(), ["test-6"]);
  await page.getByRole("searchbox").fill("");
  await page.getByRole("combobox", { name: "Outcome" }).selectOption("Fixed by its stage");
  assert.equal(await page.getByRole("status").textContent(), "1–5 of 24");
  await page.getByRole("combobox", { name: "Error" }).selectOption("format");
  assert.deepEqual(await ids(), ["test-6"]);
  assert.equal(await page.getByRole("combobox", { name: "Outcome" }).inputValue(), "Fixed by its stage");
});

test("a point of a long curve names its steps, to the mouse and to the keyboard", async (t) => {
  const page = await open(t, await pageOf({ steps: 450 }));
  const canvas = page.getByRole("img", { name: /^Loss:/ });
  const position = await canvas.evaluate((own) => ({
    x: window.Chart.getChart(own).scales.x.getPixelForValue(99.6),
    y: 80,
  }));
  await canvas.hover({ position });
  const tooltip = await page.waitForFunction(() => {
    const { title, body } = window.Chart.getChart(document.querySelector("[aria-label^=Loss]")).tooltip;
    return title?.[0] === "Steps 99 to 100" && body.flatMap(({ lines }) => lines);
  });
  assert.deepEqual(await tooltip.jsonValue(), ["training: mean 0.51, from 0.51 to 0.51"]);

  await page.locator("#grpo [role=application]").last().focus();
  const spoken = async (key) => {
    await page.keyboard.press(key);
    return page.locator(":focus .spoken").textContent();
  };
  assert.equal(await spoken("Tab"), "Step 450. validation: 0.6");
  assert.equal(await spoken("Home"), "Steps 1 to 2. training: mean 1.25, from 1 to 1.5");
  assert.equal(await spoken("ArrowRight"), "Steps 3 to 4. training: mean 0.792, from 0.75 to 0.833");
  await page.getByRole("application", { name: /^Values of Errors/ }).focus();
  await spoken("Home");
  assert.equal(await spoken("ArrowDown"), "calculation. base: 36. SFT: 24. GRPO: 12");
});

test("a group shows each completion's advantage, reward and weighted terms, and says what is left out", async (t) => {
  const page = await open(t, usual);
  await page.getByRole("button", { name: "Earlier" }).click();
  assert.deepEqual(await texts(page, "#groups h3"), ["Step 29"]);
  const figures = await page.locator(".figures").allInnerTexts();
  assert.deepEqual(
    [figures[0], figures[3]].map((text) => text.replaceAll("\n", " ")),
    [
      "advantage +0.5 reward 1.2 · accuracy 1 × 1 = 1 · bonus 0.1 × 2 = 0.2 tokens 20",
      "advantage -0.5 reward 0.2 · accuracy 0 × 1 = 0 · bonus 0.1 × 2 = 0.2 tokens 20",
    ],
  );
  assert.match(
    await page.locator("#groups").innerText(),
    /Group 29 of 30.*\+1 from accuracy.*first 2 of the 4 groups/s,
  );
});

test("hostile completions, questions, reward names, warnings and config values stay text", async (t) => {
  const { url, requests } = await serve(t, (_, response) => response.end());
  const text =
    `</script><script>alert(1)</script><!--<script></style></title>"'><img src="${url}" onerror="alert(2)">` +
    `<a href="javascript:alert(3)">x</a><meta http-equiv="refresh" content="0;url=${url}">\u2028$& \${alert(4)} &lt;b&gt;`;
  const path = await pageOf({ problems: sumProblems(8, text), text, warnings: [text] });
  const page = await open(t, path, { offline: false });
  for (const selector of [
    "header",
    "#health",
    "#samples p.text",
    "#samples .completion",
    "#groups .completion",
    "#groups dl",
  ]) {
    assert.ok((await texts(page, selector))[0].includes(text), selector);
  }
  assert.equal(JSON.parse((await texts(page, "#config pre"))[0]).prompt.system, text);
  assert.deepEqual(
    [await page.locator("img, main a, body meta").count(), await page.locator("script").count()],
    [0, 6],
  );
  assert.deepEqual(requests, []);
});

test("the page's policy lets nothing be fetched, and no string become markup", async (t) => {
  const { url, requests } = await serve(t, (_, response) => response.end());
  const { page } = await openReport(browser, usual, { offline: false });
  await assert.rejects(
    page.evaluate((to) => fetch(to, { mode: "no-cors" }), url),
    /Failed to fetch/,
  );
  await page.evaluate(
    (src) => new Promise((onerror) => Object.assign(new Image(), { onerror, onload: onerror, src })),
    url,
  );
  await assert.rejects(
    page.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>")),
    /TrustedHTML/,
  );
  assert.deepEqual(requests, []);
  await page.close();
});

test("the charts follow the colour scheme, and a phone's width needs no sideways scroll", async (t) => {
  const path = await pageOf({ problems: sumProblems(48, "x".repeat(300)), text: "y".repeat(300) });
  const page = await open(t, path, { colorScheme: "light", viewport: { width: 360, height: 800 } });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  const line = () => globalThis.Chart.getChart(document.querySelector("canvas")).data.datasets[0].borderColor;
  const light = await page.evaluate(line);
  await page.emulateMedia({ colorScheme: "dark" });
  await page.evaluate(() => new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve))));
  assert.notEqual(await page.evaluate(line), light);
});

const running = (progress) => ({
  state: "running",
  progress,
  stages: [],
  resume: { text: "Go on.", command: "again" },
});
const writeLive = (path, data, state) => writePage(path, { entry: "main", data, figuresFile: "" }, state, true);
const said = (page, text) => page.locator("header").getByText(text);

test("a live page goes on updating while it is used, and keeps the reader's place", async (t) => {
  const path = join(scratchFolder(), "report.html");
  await writeLive(path, reportData(usual), running("first"));
  const page = await open(t, path, { hasClock: true });
  await page.evaluate(() => document.documentElement.style.setProperty("overflow-anchor", "none"));
  await page.getByRole("button", { name: "Earlier" }).click();
  await page.getByRole("combobox", { name: "Outcome" }).selectOption("Wrong");
  await page.getByRole("searchbox").fill("what is");
  await page.getByRole("button", { name: "Next" }).click();
  await page.getByText("Reference solution").first().click();
  await page.getByRole("searchbox").focus();
  await page.locator("#samples").evaluate((section) => section.scrollIntoView());
  const place = async () => ({
    top: Math.round((await page.getByRole("searchbox").boundingBox()).y),
    focused: await page.locator(":focus").inputValue(),
    count: await page.getByRole("status").textContent(),
    opened: await page.locator("details[open]").count(),
    group: await texts(page, "#groups h3"),
  });
  const before = await place();
  assert.deepEqual([before.count, before.opened, before.group], ["6–10 of 36", 1, ["Step 29"]]);

  const later = reportData(await pageOf({ steps: 200, warnings: ["One.", "Two."] }));
  await writeLive(path, later, running("second"));
  await pollFor(page, said(page, "Running: second"));
  assert.deepEqual([await place(), await texts(page, "#health p")], [before, ["One.", "Two."]]);
  assert.equal((await chartOf(page, "Reward")).data[0].length, 200);
});

test("an open page tells when its run falls silent, fails, goes on or is removed, and a copy says that it is one", async (t) => {
  const [path, reason] = [join(scratchFolder(), "report.html"), "</script><img src=x onerror=alert(1)>"];
  await writeLive(path, reportData(usual), running("grpo"));
  const { page, trouble } = await openReport(browser, path, { hasClock: true });
  t.after(() => page.close());
  await pollFor(page, said(page, "Not responding: grpo"));
  assert.deepEqual(await texts(page, "header pre"), ["again"]);
  markPage(path, { ...running("grpo"), state: "failed", reason });
  await pollFor(page, said(page, "Failed: grpo"));
  assert.deepEqual(await texts(page, "header .reason"), [reason]);
  markPage(path, running("export"));
  await pollFor(page, said(page, "Running: export"));
  assert.deepEqual([await page.locator(".notice").count(), trouble], [0, []]);
  rmSync(path);
  await pollFor(page, said(page, "is not being updated"));
  copyFileSync(usual, path);
  await pollFor(page, said(page, "Finished"));

  await writePage(path, { entry: "main", data: reportData(usual), figuresFile: "" }, running("sft"), false);
  assert.match(await (await open(t, path)).locator("header").innerText(), /Running when written: sft.*is a copy/s);
});

test("real runs open with only some stages, and with no answers to mark", async (t) => {
  const questions = (first, count) => Array.from({ length: count }, (_, i) => ({ question: `Say ${first + i}` }));
  const unmarked = {
    data: { train: questions(0, 12), test: questions(20, 4) },
    rewards: [{ module: lengthReward }],
    eval: { metric: "reward" },
  };
  for (const [changes, stages, sections] of [
    [{}, ["prepare"], "Health Config"],
    [{}, ["sft"], "Health SFT Config"],
    [unmarked, ["eval-sft", "grpo", "eval-grpo"], "Scores Health GRPO Samples Groups Config"],
  ]) {
    const config = tinyRunConfig(changes);
    await train(config, { stages });
    assert.equal((await texts(await open(t, join(config.output_dir, "report.html")), "nav a")).join(" "), sections);
  }
});

test("an episode shows its turns, as text", async (t) => {
  const hint = '<img src="x" onerror="alert(1)">';
  const module = {
    start: () => ({ state: 0, observation: "Guess." }),
    step: (_, { reply }) => ({ observation: hint, reward: reply.length }),
  };
  const config = tinyRunConfig({ environment: { module }, episode: { max_turns: 2 }, grpo: { max_new_tokens: 400 } });
  await train(config, { stages: ["grpo", "eval-grpo"] });
  const page = await open(t, join(config.output_dir, "report.html"));
  assert.deepEqual((await texts(page, "#samples .speaker")).slice(0, 2), ["environment", "model"]);
  assert.ok((await texts(page, "#groups .turn")).includes(`environment${hint}`));
});

test("the page of a lone evaluation has its levels and samples, and nothing of a run", async (t) => {
  const [data, out] = [fileURLToPath(new URL("../../examples/gaia", import.meta.url)), scratchFolder()];
  await evaluateGaia({ predictions: Array(10).fill("FINAL ANSWER: 42") }, { data }, {}, { out });
  const page = await open(t, (await report(out)).path);
  assert.deepEqual(await texts(page, "nav a"), ["Scores", "Analysis", "Samples"]);
  assert.match(await page.locator("#scores").innerText(), /\n1\s+33\.3%.*Drop from level 1 to 2: 100\.0%/s);
});

test("a judge's reasons are shown as text", async (t) => {
  const [data, out] = [fileURLToPath(new URL("../../examples/gaia", import.meta.url)), scratchFolder()];
  const chatModel = scriptedModel(() => verdict({ reason: "<b>Plain</b>.", score: 4 }));
  const rewards = [{ type: "judge", criteria: ["coherence"], judge: { chatModel } }];
  await evaluateGaia({ predictions: Array(10).fill("FINAL ANSWER: 42") }, { data }, { rewards }, { out });
  const page = await open(t, (await report(out)).path);
  assert.equal((await texts(page, ".verdict p"))[0], "coherence 4.00: <b>Plain</b>.");
  assert.match(await page.locator("#scores").innerText(), /Score: 4\.00 of 5/);
});
