import assert from "node:assert/strict";
import { test } from "node:test";
import { SweepFolder } from "#dist/sweep/folder.js";
import { SweepReport } from "#dist/sweep/page.js";
import { planSweep } from "#dist/sweep/plan.js";
import { scratchFolder } from "../helpers/scratch.js";
import { launchBrowser, openReport } from "./browser.js";

const MARKUP = "</script><img src=x onerror=alert(1)>";

/** The page of a made-up sweep, in which trial N gets N of 20 problems right, and one more with its second seed. */
async function writtenPage() {
  const space = {
    "grpo.learning_rate": { log: [1e-5, 1e-2] },
    "lora.rank": { integer: [2, 16] },
    "prompt.system": [null, MARKUP],
  };
  const base = { model: { base_model: "owner/model" } };
  const plan = await planSweep({
    base,
    space,
    method: "random",
    trials: 9,
    seeds: [1, 2],
    output_dir: scratchFolder(),
  });
  const folder = new SweepFolder(plan, "accuracy");
  const result = (right) => ({ score: right / 20, problem_scores: Array.from({ length: 20 }, (_, i) => +(i < right)) });
  for (const [i, point] of plan.search.planned.entries()) {
    const trial = i + 1;
    const checks = [1, 2, 3].map((third) => ({ step: 10 * third, steps: 30, value: (trial * third) / 60 }));
    const record = { trial, point, checks, measure: { name: "accuracy" }, results: [], seconds: 60 };
    const ending = [
      { error: MARKUP, checks: [] },
      { is_stopped: true, checks: checks.slice(0, 2) },
    ][i];
    await folder.save({ ...record, ...(ending ?? { results: [result(trial), result(trial + 1)] }) });
  }
  await new SweepReport(folder).end({ state: "finished" });
  return folder.path("report.html");
}

test("a sweep's page plots every score offline, reads them out to the keyboard, fits a phone, and shows text as text", async (t) => {
  const browser = await launchBrowser();
  t.after(() => browser.close());
  const { page, trouble } = await openReport(browser, await writtenPage(), { viewport: { width: 380, height: 800 } });
  const charts = await page.$$eval("canvas", (canvases) =>
    canvases.map((canvas) => {
      const { data, scales } = window.Chart.getChart(canvas);
      const best = data.datasets.find(({ label }) => label === "best").data;
      const trials = new Set(data.datasets.flatMap((each) => each.data.map(({ trial }) => trial)));
      return [scales.x.type, trials.size, best.at(-1).y];
    }),
  );
  assert.deepEqual(charts, [
    ["linear", 8, 0.475],
    ["linear", 8, 0.45],
    ["logarithmic", 8, 0.475],
    ["linear", 8, 0.475],
    ["linear", 8, 0.475],
  ]);
  const marks = await page.$$eval("#keys canvas", (canvases) =>
    canvases.map((canvas) => window.Chart.getChart(canvas).scales.x.ticks.map(({ label }) => label)),
  );
  assert.deepEqual(
    [marks[0], marks[2]],
    [
      ["0.00001", "0.0001", "0.001", "0.01"],
      ["null", MARKUP.slice(0, 16)],
    ],
  );
  await page.keyboard.press("Tab");
  assert.equal(
    await page.locator(":focus .spoken").textContent(),
    "Trial 9. mean of 2 seeds: 47.5%. seed 1: 45.0%. seed 2: 50.0%",
  );
  assert.equal(await page.locator("header .pill").textContent(), "Finished");
  const column = await page.locator("#ranking td:nth-child(2)").allTextContents();
  assert.deepEqual(column, [..."987654321"]);
  assert.equal(await page.locator("#failures li").textContent(), `Trial 1${MARKUP}`);
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
  assert.deepEqual(trouble, []);
});
