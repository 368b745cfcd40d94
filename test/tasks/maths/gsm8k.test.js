import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { test } from "node:test";
import { readJsonLines } from "#dist/data/json-lines.js";
import { promptSettings } from "#dist/data/prompt.js";
import { dataSettings } from "#dist/data/settings.js";
import { loadProblems } from "#dist/tasks/load.js";
import { mathTask } from "#dist/tasks/maths/task.js";
import { prepareData } from "#dist/tasks/prepare.js";
import { numberedRows, setEnvironment } from "../../data/helpers.js";
import { inputError } from "../../helpers/refusals.js";
import { jsonLines, scratchFolder } from "../../helpers/scratch.js";
import { serve } from "../../helpers/server.js";

const skip = !process.env.RL_TRAIN_TEST_DATA && "RL_TRAIN_TEST_DATA is not set";
const published = (name) => join(process.env.RL_TRAIN_TEST_DATA, "gsm8k", name);
const task = mathTask(promptSettings.parse());

/** Points downloads at a local mirror and an empty cache. */
async function mirror(t, contentOf) {
  const requests = [];
  const { url } = await serve(t, (request, response) => {
    requests.push(request.url);
    response.end(contentOf(basename(request.url)));
  });
  const cache = scratchFolder();
  setEnvironment(t, { RL_TRAIN_GSM8K_URL: `${url}/data/`, XDG_CACHE_HOME: cache });
  return { requests, cache };
}

test("a download with other content is refused and not cached", async (t) => {
  const { cache } = await mirror(t, () => jsonLines(numberedRows(3)));
  await assert.rejects(loadProblems("gsm8k", "test"), inputError(/test.jsonl.*(checksum|SHA-256)/i));
  assert.equal(existsSync(join(cache, "rl-train", "gsm8k", "test.jsonl")), false);
});

test("GSM8K is downloaded once, and every solution earns its own answer", { skip }, async (t) => {
  const { requests, cache } = await mirror(t, (name) => readFileSync(published(name)));
  const data = await prepareData(dataSettings.parse(), { seed: 1 });
  assert.deepEqual(data.report.problems, { train: 7373, validation: 100, test: 1319 });
  assert.deepEqual(data.report.notes, []);
  assert.deepEqual(await loadProblems("gsm8k", "test"), data.test);
  assert.deepEqual(requests, ["/data/train.jsonl", "/data/test.jsonl"]);
  writeFileSync(join(cache, "rl-train", "gsm8k", "test.jsonl"), jsonLines(numberedRows(3)));
  assert.deepEqual(await loadProblems("gsm8k", "test"), data.test, "a damaged copy is downloaded again");
  for (const problem of [...data.train, ...data.validation, ...data.test]) {
    assert.match(problem.solution, /^(Step \d+: .+\n)+Final Answer: -?\d+$/);
    assert.doesNotMatch(problem.solution, /<<|>>/);
    assert.equal(task.grade(problem, problem.solution).correct, true);
  }
});

test("the strict reading agrees with OpenAI's 5,276 labels", { skip }, async () => {
  const problems = await loadProblems(published("test.jsonl"), "test");
  const rows = await readJsonLines(published("example_model_solutions.jsonl"));
  const cases = rows.flatMap(({ row: { question, ground_truth, ...models } }, i) =>
    Object.values(models).map((labelled) => ({ ...labelled, problem: problems[i] })),
  );
  assert.equal(cases.length, 5276);
  assert.deepEqual(
    cases.filter(({ problem, solution, is_correct }) => task.grade(problem, solution).correct !== is_correct),
    [],
  );
});
