/**
 * Times the report of a large run: GSM8K's 1,319 test problems with three models' real solutions, and 10,000 steps of
 * each training stage. Its argument is `example_model_solutions.jsonl` from openai/grade-school-math.
 */
import { statSync } from "node:fs";
import { join } from "node:path";
import { ReportWriter } from "#dist/run/monitoring/report-writer.js";
import { formatBytes } from "#dist/support/numbers.js";
import { stopwatch } from "#dist/support/time.js";
import { writtenRun } from "../test/helpers/reports.js";
import { readJson, readLines } from "../test/helpers/scratch.js";
import { launchBrowser, openReport } from "../test/live/browser.js";

const OPENINGS = 5;

if (process.argv.length !== 3) {
  console.error("Usage: node scripts/time-report.js example_model_solutions.jsonl");
  process.exit(2);
}

const plain = (solution) => solution.replace(/<<.*?>>/g, "").replace(/^A: /m, "Final Answer: ");
const problems = readLines(process.argv[2]).map((row) => ({
  question: row.question,
  answer: row.ground_truth.split("A: ").at(-1),
  solution: plain(row.ground_truth),
  base: plain(row["6b_finetuning"].solution),
  sft: plain(row["175b_finetuning"].solution),
  grpo: plain(row["175b_verification"].solution),
}));
const dir = await writtenRun({ problems, steps: 10_000 });
const path = join(dir, "report.html");

const writer = new ReportWriter(dir);
for (const what of ["The first write, with the analysis", "An update"]) {
  const [seconds, cpu] = [stopwatch(), process.cpuUsage()];
  await writer.write({ ...readJson(dir, "results.json"), health: [] }, { state: "finished" });
  console.log(`${what}: ${seconds().toFixed(2)} s (${(process.cpuUsage(cpu).user / 1e6).toFixed(2)} s of CPU time)`);
}

const browser = await launchBrowser();
const [times, cpuTimes] = [[], []];
for (let i = 0; i < OPENINGS; i++) {
  const { page, trouble } = await openReport(browser, path);
  if (trouble.length > 0) throw new Error(trouble.join("\n"));
  // From the start of the navigation until the whole page, with every chart, has been painted.
  const painted = () =>
    new Promise((resolve) => requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))));
  times.push(((await page.evaluate(painted)) / 1000).toFixed(2));
  // On a busy machine, the page's own CPU time says more. It is counted over a second load.
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable", { timeDomain: "threadTicks" });
  await page.reload();
  await page.evaluate(painted);
  const { metrics } = await session.send("Performance.getMetrics");
  cpuTimes.push(metrics.find(({ name }) => name === "TaskDuration").value.toFixed(2));
  await page.close();
}
console.log(
  `${problems.length} × 3 samples in ${formatBytes(statSync(path).size)} open in Chromium ${browser.version()}: ${times.join(", ")} s`,
);
console.log(`CPU time of the page's main thread: ${cpuTimes.join(", ")} s`);
await browser.close();
