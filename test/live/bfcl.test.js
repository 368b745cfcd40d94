/** Our BFCL checker, prompts and exported files against bfcl-eval, on the data that comes with it. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { evaluateBfcl } from "#dist/index.js";
import { randomStream } from "#dist/support/random.js";
import { readBfcl } from "#dist/tasks/bfcl/problems.js";
import { verdictOn } from "#dist/tasks/bfcl/results.js";
import { bfclTask } from "#dist/tasks/bfcl/task.js";
import { readJson } from "#dist/tasks/bfcl/values.js";
import { fileWith, jsonLines, readLines, scratchFolder } from "../helpers/scratch.js";
import { mutator } from "./bfcl-mutations.js";
import { installed, pythonPath, runInstaller } from "./setup.js";

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const seed = Number(process.env.RL_TRAIN_TEST_SEED ?? 1);
const MUTATED = Number(process.env.RL_TRAIN_TEST_MUTATIONS ?? 12_000);

const requirements = beside("requirements-bfcl.txt");
const PYTHONPATH = installed("bfcl", readFileSync(requirements, "utf8"), (prefix) => {
  const flags = ["--quiet", "--no-compile", "--no-deps", "--upgrade", "--target", prefix];
  runInstaller(pythonPath(), ["-m", "pip", "install", ...flags, "--requirement", requirements]);
});
const DATA = join(PYTHONPATH, "bfcl_eval", "data");

async function official(...args) {
  const options = { env: { ...process.env, PYTHONPATH, BFCL_PROJECT_ROOT: scratchFolder() }, maxBuffer: 2 ** 28 };
  return JSON.parse((await promisify(execFile)(pythonPath(), [beside("bfcl_official.py"), ...args], options)).stdout);
}

/** By the official handler that stores such results. */
const PROTOCOLS = {
  prompt: { mode: "prompt", tool_form: "bfcl" },
  qwen: { mode: "tool", tool_form: "bfcl" },
  api: { mode: "tool", tool_form: "bfcl" },
  openai: { mode: "tool", tool_form: "openai" },
};
const problems = await readBfcl(DATA, PROTOCOLS.qwen);
const resultFor = mutator(randomStream([seed]));

test(`verdicts and error types are the official ones on ${MUTATED} mutated results (seed ${seed})`, async (t) => {
  const handlers = ["prompt", "qwen", "prompt", "api", "prompt", "qwen", "openai"];
  const cases = Array.from({ length: MUTATED }, (_, i) => {
    const [{ id, detail: bfcl }, handler] = [problems[i % problems.length], handlers[i % handlers.length]];
    return { id, handler, result: resultFor(bfcl, handler) };
  });
  const theirs = await official("verdicts", fileWith("cases.jsonl", jsonLines(cases)));
  const differences = cases.flatMap((each, i) => {
    const entry = problems[i % problems.length].detail;
    const ours = verdictOn(entry, readJson(JSON.stringify(each.result)), PROTOCOLS[each.handler]).failure?.type ?? null;
    return ours === theirs[i] || (ours && theirs[i] === "crash") ? [] : { ...each, ours, theirs: theirs[i] };
  });
  assert.deepEqual(differences.slice(0, 20), [], `${differences.length} differ`);
  const count = (type) => theirs.filter((each) => each === type).length;
  t.diagnostic(`${count(null)} right, ${count("crash")} crash bfcl-eval, ${new Set(theirs).size} kinds of verdict`);
  assert.ok(count(null) > MUTATED / 5 && count(null) < MUTATED * 0.7 && count("crash") < MUTATED / 100);
  assert.ok(new Set(theirs).size >= 17);
});

test("the official runner scores our exported files as we do", async () => {
  for (const handler of ["prompt", "qwen", "openai"]) {
    const entries = new Map(problems.map(({ id, detail: bfcl }) => [id, bfcl]));
    const reply = async (_, { key }) => {
      const entry = entries.get(key.at(-2));
      // The official runner stops at a list with an item that is no dict, where dicts are due.
      const hasDicts = entry.expected.some(({ parameters }) =>
        [...parameters.values()].some((p) => p.itemType === "dict"),
      );
      const text = hasDicts ? "No." : resultFor(entry, handler === "prompt" ? handler : "qwen");
      return { text: `<think>f(x=1)</think>${text}`, finishReason: "stop", tokenCount: 9 };
    };
    const { mode, tool_form } = PROTOCOLS[handler];
    const bfcl = mode === "tool" ? { tool_form } : { mode };
    const out = scratchFolder();
    await evaluateBfcl({ chatModel: { reply } }, { data: { test: DATA }, bfcl, eval: { max_samples: 300 } }, { out });
    const theirs = await official("folder", out, handler);
    assert.equal(Object.keys(theirs).length, 5);
    for (const [category, [header, ...failures]] of Object.entries(theirs)) {
      const [ourHeader, ...ours] = readLines(out, "score", `BFCL_v4_${category}_score.json`);
      const ids = (lines) => lines.map(({ id }) => id);
      assert.deepEqual([ourHeader, ids(ours)], [header, ids(failures)], `${handler}, ${category}`);
      assert.ok(header.correct_count > 0 && failures.length > 0);
    }
  }
});

test("tools are described as officially, and the official instructions give the official prompt", async () => {
  const theirs = await official("prompts");
  const { system } = theirs.simple_python_0;
  const prompt = { system: "auto", template: "{{question}}", thinking: false };
  const pasted = { ...prompt, system: `${system.slice(0, system.indexOf("[\n    {"))}{{functions}}\n` };
  const [asWritten, asSchema] = [bfclTask(prompt, PROTOCOLS.qwen), bfclTask(prompt, PROTOCOLS.openai)];
  const prompted = bfclTask(pasted, PROTOCOLS.prompt);
  for (const problem of problems) {
    const { system, bfcl, openai } = theirs[problem.id];
    assert.equal(prompted.messages(problem)[0].content, system);
    assert.deepEqual(asWritten.offered(problem), bfcl);
    assert.deepEqual(
      asSchema.offered(problem),
      openai.map((tool) => tool.function),
    );
  }
});
