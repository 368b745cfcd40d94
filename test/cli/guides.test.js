/** Follows the guides as they are written, but with a tiny model and one step of each kind of training. */
import assert from "node:assert/strict";
import { exec } from "node:child_process";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { evaluate, loadConfig } from "#dist/index.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { call, scripted } from "../helpers/episodes.js";
import { stepsOf } from "../helpers/guides.js";
import { EXECUTABLE, tinyModelFolder } from "../helpers/runs.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { startServer } from "../helpers/serving.js";

const cwd = scratchFolder();
symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(cwd, "node_modules"));

function shrunk(text) {
  const config = JSON.parse(text);
  config.model.base_model = tinyModelFolder;
  config.data.validation_samples = 2;
  config.eval.max_samples = 2;
  // The tiny model's tokens are much shorter.
  if (config.episode) config.episode.max_tokens *= 4;
  for (const stage of ["sft", "grpo"]) Object.assign(config[stage], { max_steps: 1, batch_size: 1 });
  return JSON.stringify({ ...config, device: "cpu", threads: 1 });
}

/** Gives each command with what it printed. The guide's own server also stands in for Ollama's. */
async function follow(t, guide) {
  const printed = new Map();
  let url;
  const local = (text) =>
    text.replace(/http:\/\/127\.0\.0\.1:\d+/g, () => url ?? assert.fail("No server has started."));
  for (const { file, text, command } of stepsOf(guide)) {
    if (file) writeFileSync(join(cwd, file), file.endsWith(".json") ? shrunk(text) : local(text));
    if (!command) continue;
    const words = command.split(" ");
    if (command.startsWith("npm install")) {
      // These are the versions that the test runs on.
      for (const [, name, major] of command.matchAll(/ (\S+)@(\d+)/g))
        assert.equal(readJson(cwd, "node_modules", name, "package.json").version.split(".")[0], major, name);
    } else if (command.startsWith("ollama")) {
      // test/live/export.test.js imports such a file into Ollama.
      if (words[1] === "create") assert.ok(existsSync(join(cwd, words.at(-1))), command);
    } else if (command.startsWith("npx rl-train serve")) {
      ({ url } = await startServer(t, words.slice(3), { cwd }));
    } else {
      const line = local(command)
        .replace(/^npx rl-train/, `"${process.execPath}" "${EXECUTABLE}"`)
        .replace(/^npx /, "node_modules/.bin/");
      printed.set(command, (await promisify(exec)(line, { cwd })).stdout);
    }
  }
  return printed;
}

function assertTrained(name) {
  const { sft, test: scores, export: exported } = readJson(cwd, "checkpoints", name, "results.json");
  assert.ok(sft.chosen_step > 0 && exported.path);
  assert.deepEqual([scores.grpo.reward_failures, scores.grpo.episodes?.faults ?? 0], [0, 0]);
}

test("your own data and reward", async (t) => {
  const printed = await follow(t, "own-data");
  assert.equal(printed.get("head -5 dates.csv"), stepsOf("own-data").find(({ output }) => output).output);
  assertTrained("dates");

  const predictions = ["2019-07-14", "2019-07-41", "2019-14-07", "It is 2019-07-14"];
  const data = { test: predictions.map(() => ({ question: "14 July 2019", answer: "2019-07-14" })) };
  const { task, rewards } = await loadConfig(join(cwd, "dates.json"));
  const { samples } = await evaluate({ predictions }, { task, rewards, data });
  assert.deepEqual(
    samples.map(({ reward }) => reward),
    [1, 2 / 3, 1 / 3, 0],
  );
});

test("from a run to Ollama or a server", async (t) => {
  const printed = await follow(t, "deploy");
  const [, reply] = [...printed].find(([command]) => command.startsWith("curl"));
  assert.equal(JSON.parse(reply).model, "dates");
  assert.match(readFileSync(join(cwd, "dates-gguf/Modelfile"), "utf8"), /Rewrite the date as YYYY-MM-DD/);
  assert.ok(existsSync(join(cwd, "evals/ollama/summary.json")));
});

test("your own agent", async (t) => {
  await follow(t, "own-agent");
  assertTrained("orders");

  const chatModel = scripted(
    () => call("order", { id: 314 }),
    (messages) => JSON.parse(messages.at(-1).content).carrier,
  );
  const data = {
    test: ["FedEx", "Fed", "Perth"].map((expected) => ({ question: "What is the carrier of order 314?", expected })),
  };
  const { rollout } = await loadConfig(join(cwd, "orders.json"));
  const { samples } = await evaluate({ chatModel }, { rollout, data });
  assert.deepEqual(
    samples.map(({ reward }) => reward),
    [1, 0.5, 0],
  );
});
