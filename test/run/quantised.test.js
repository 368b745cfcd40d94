/** A run over a quantised base, and what is done with its adapter afterwards. */
import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { evaluate, exportRun, generate, InputError, serve, train } from "#dist/index.js";
import { assertAtMost, rmsError } from "../helpers/compare.js";
import { cli, tinyModelFolder as model, sumRows, tinyRunConfig } from "../helpers/runs.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";

const config = tinyRunConfig({ precision: "nf4", threads: 1 });
const run = config.output_dir;
const results = await train(config);
const adapter = join(run, "grpo");
const asked = { prompt: "7 + 2?", system: "Add.", max_new_tokens: 1, temperature: 1, device: "cpu", threads: 1 };

const refusal = (pattern) => (error) => error instanceof InputError && pattern.test(error.message);

async function warningsOf(settings) {
  const warnings = [];
  await generate({ ...asked, ...settings }, { observer: { warn: (message) => warnings.push(message) } });
  return warnings.join("\n");
}

test("a run's adapters, checkpoints and evaluations name its precision", () => {
  for (const folder of ["sft", "grpo", "checkpoints/grpo/step-3"])
    assert.equal(readJson(run, folder, "adapter_config.json").base_precision, "nf4");
  for (const policy of ["base", "sft", "grpo"])
    assert.equal(readJson(run, "eval", policy, "summary.json").precision, "nf4");
  assert.match(results.export.reason, /quantised the base to nf4/);
});

test("an evaluation outside the run gives its replies, and names the precision", async () => {
  const { summary, samples } = await evaluate({ model, adapter }, config);
  const [first] = readFileSync(join(run, "eval/grpo/samples.jsonl"), "utf8").split("\n");
  assert.equal(samples[0].completion, JSON.parse(first).completion);
  assert.equal(summary.precision, "nf4");
  assert.equal((await evaluate({ model }, { ...config, precision: undefined })).summary.precision, "bf16");
});

test("eval takes --precision, and shows it", async () => {
  const flags = ["--set", `data.test=${JSON.stringify(sumRows(2))}`, "--max-new-tokens", "2", "--precision", "int8"];
  const { stdout, stderr } = await cli(["eval", "--task", "gsm8k", "--model", model, "--out", "out", ...flags]);
  assert.match(stdout, /precision\n.* int8\n/, stderr);
});

test("resuming at another precision is refused", () =>
  assert.rejects(
    train({ ...config, precision: "int8" }, { resume: true }),
    refusal(/precision was "nf4" and is now "int8"/),
  ));

test("the adapter is refused under the default precision, and warned of under another", async () => {
  const wrongBase = refusal(/trained on nf4 weights, and precision is bf16\. Set precision to nf4/);
  await assert.rejects(generate({ ...asked, model, adapter }), wrongBase);
  await assert.rejects(serve({ model, adapter, port: 0 }), wrongBase);
  await assert.rejects(evaluate({ model, adapter }, { ...config, precision: undefined }), wrongBase);
  await assert.rejects(train(tinyRunConfig({ model: { adapter } })), wrongBase);
  assert.equal(await warningsOf({ model, adapter, precision: "nf4" }), "");
  assert.match(
    await warningsOf({ model, adapter, precision: "int8" }),
    /trained on nf4 weights, and precision is int8/,
  );
});

test("quantising warns of an adapter that was trained without it, and of a merged model", async () => {
  const plain = tinyRunConfig({ threads: 1 });
  await train(plain, { stages: ["sft"] });
  const settings = { model, adapter: join(plain.output_dir, "sft") };
  assert.equal(await warningsOf({ ...settings, precision: "fp32" }), "");
  assert.match(await warningsOf({ ...settings, precision: "nf4" }), /trained on unquantised weights/);
  assert.match(await warningsOf({ model: join(run, "export"), precision: "nf4" }), /is a merged model/);
});

test("a merged export behaves as the model that was trained, and not as its adapter on the original weights", async () => {
  const out = join(scratchFolder(), "merged");
  await exportRun(run, { format: "hf", policy: "grpo", out });
  const logProbs = async (settings) => {
    const prompts = ["7 + 2?", "Why?", "1 + 1?", "31 + 2?", "Ten", "0"];
    const replies = prompts.map((prompt) => generate({ ...asked, temperature: 0, prompt, ...settings }));
    return (await Promise.all(replies)).flatMap(({ logprobs }) => logprobs);
  };
  const trained = await logProbs({ model, adapter, precision: "nf4" });
  const gap = async (settings) => rmsError(await logProbs({ ...settings, precision: "fp32" }), trained);
  // What is left is the rounding of bf16 activations.
  assertAtMost(await gap({ model: out }), (await gap({ model, adapter })) / 5, "the export's gap");
});

test("a run neither exports nor goes on with an adapter of another precision in place of its own", async () => {
  const copy = join(scratchFolder(), "run");
  cpSync(run, copy, { recursive: true });
  const swapped = { ...readJson(adapter, "adapter_config.json"), base_precision: "int8" };
  writeFileSync(join(copy, "grpo/adapter_config.json"), JSON.stringify(swapped));
  const out = join(copy, "../out");
  await exportRun(copy, { format: "peft", policy: "grpo", out });
  assert.equal(readJson(out, "adapter_config.json").base_precision, "nf4");
  writeFileSync(join(copy, "sft/adapter_config.json"), JSON.stringify(swapped));
  await train({ ...config, output_dir: copy, grpo: { ...config.grpo, max_steps: 4 } }, { resume: true });
  assert.equal(readJson(copy, "sft/adapter_config.json").base_precision, "nf4");

  rmSync(join(copy, "checkpoints"), { recursive: true });
  writeFileSync(join(copy, "grpo/adapter_config.json"), JSON.stringify(swapped));
  await assert.rejects(exportRun(copy, { format: "hf", policy: "grpo", out: `${out}-2` }), refusal(/damaged or gone/));
});

test("a PEFT export keeps the precision, and its card says how to load the base", async () => {
  const out = join(scratchFolder(), "peft");
  await exportRun(run, { format: "peft", out });
  assert.equal(readJson(out, "adapter_config.json").base_precision, "nf4");
  assert.match(readFileSync(join(out, "README.md"), "utf8"), /bnb_4bit_quant_type="nf4"/);
});
