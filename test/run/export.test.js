import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { test } from "node:test";
import { hasOnnxRuntime } from "#dist/chat/onnx/runtime.js";
import { exportModel, exportRun, generate, train } from "#dist/index.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { patchJson, tinyFolder } from "../engine/model/files/helpers.js";
import { assertRefused } from "../helpers/refusals.js";
import { cli, tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";

const config = tinyRunConfig({
  prompt: { template: "Sum: {{question}}" },
  export: { formats: ["gguf-int8", "hf", "peft", "onnx"] },
  sft: { save_steps: 1 },
  grpo: { save_steps: 1 },
  keep_checkpoints: 2,
});
const run = config.output_dir;
const results = await train(config);
const newFolder = () => join(scratchFolder(), "out");
const bytes = (...path) => readFileSync(join(...path));

function copyOf(dir) {
  const copy = scratchFolder();
  cpSync(dir, copy, { recursive: true });
  return copy;
}

test("the last stage writes each of export.formats, and the results still lead with the merged model", () => {
  const { formats, policy, step, ...first } = results.export;
  const folders = ["export-gguf-int8", "export", "export-peft", "export-onnx"];
  assert.deepEqual(
    formats.map(({ path }) => path),
    folders.map((name) => join(run, name)),
  );
  assert.deepEqual({ format: "hf", ...first }, formats[1]);
  assert.match(
    bytes(run, "export-onnx", "README.md").toString(),
    /GRPO model \(step 3\), the best .*6 test problems.*Sum: {{question}}.*Add\./s,
  );
});

test("the next export removes what a killed one left", async () => {
  const parent = scratchFolder();
  const settings = { format: "hf", out: join(parent, "killed") };
  const program = `import { exportRun } from "#dist/run/commands/export.js";
    import { readdirSync } from "node:fs";
    const signal = { throwIfAborted: () => readdirSync(${JSON.stringify(parent)})[0] && process.kill(process.pid, "SIGKILL") };
    await exportRun(${JSON.stringify(run)}, ${JSON.stringify(settings)}, { signal });`;
  const killed = spawnSync(process.execPath, ["--input-type=module", "--eval", program], { cwd: PACKAGE_ROOT });
  assert.equal(killed.signal, "SIGKILL");
  assert.match(readdirSync(parent).join(), /^\.killed\.[^,]*\.partial$/);
  await exportRun(run, { format: "peft", out: join(parent, "next") });
  assert.deepEqual(readdirSync(parent), ["next"]);
});

test("the command writes the same files as the stage, from a run that has been moved", async () => {
  const [moved, out] = [copyOf(run), newFolder()];
  const { code, stdout } = await cli(["export", moved, "--format", "gguf", "--quantize", "int8", "--out", out]);
  assert.equal(code, 0);
  assert.match(stdout, /^Exported the GRPO model \(step 3\) to .*, as gguf in int8\. .*\n$/);
  for (const name of ["model.gguf", "Modelfile", "README.md"])
    assert.deepEqual(bytes(out, name), bytes(run, "export-gguf-int8", name));
  assert.deepEqual(bytes(moved, "results.json"), bytes(run, "results.json"));
});

test("another policy can be asked for, and its card does not call it the best", async () => {
  const { path, policy, step } = await exportRun(run, { format: "peft", policy: "sft", out: newFolder() });
  assert.deepEqual([policy, step], ["sft", results.sft.chosen_step]);
  assert.deepEqual(bytes(path, "adapter_model.safetensors"), bytes(run, "sft", "adapter_model.safetensors"));
  assert.doesNotMatch(bytes(path, "README.md").toString(), /the best/);
});

test("keep_checkpoints decides which steps can be exported, and a step's card claims no score", async () => {
  assert.deepEqual(readdirSync(join(run, "checkpoints/sft")), ["step-3", "step-4"]);
  const asked = (changes, from = run) => exportRun(from, { format: "peft", out: newFolder(), ...changes });
  const weights = (...dir) => bytes(...dir, "adapter_model.safetensors");
  for (const [policy, step, stage = "grpo"] of [
    [undefined, 2],
    ["sft", 3, "sft"],
  ]) {
    const exported = await asked({ policy, step });
    assert.deepEqual([exported.policy, exported.step], [stage, step]);
    assert.deepEqual(weights(exported.path), weights(run, `checkpoints/${stage}/step-${step}`));
    assert.match(
      bytes(exported.path, "README.md").toString(),
      /\(step \d\)\. It is a checkpoint that its run did not test/,
    );
  }
  await assertRefused(() => asked({ step: 1 }), /not kept step 1 of GRPO\. .*3, 4 with policy: "sft", and 2, 3 with/);
  await assertRefused(() => asked({ step: 2, policy: "base" }), /has no steps/);

  const stopped = copyOf(run);
  patchJson(stopped, "results.json", { grpo: undefined, export: undefined });
  assert.deepEqual(weights((await asked({ step: 3 }, stopped)).path), weights(run, "grpo"));
  writeFileSync(join(stopped, "checkpoints/sft/step-3/adapter_config.json"), "{}");
  await assertRefused(() => asked({ step: 3, policy: "sft" }, stopped), /step-3 is damaged/);

  const all = { ...config, keep_checkpoints: null, output_dir: newFolder() };
  await train(all, { stages: ["sft"] });
  assert.equal(readdirSync(join(all.output_dir, "checkpoints/sft")).length, 4);
});

test("an adapter that is copied out of its run is exported to the run's own files", async () => {
  const [adapter, out] = [copyOf(join(run, "grpo")), newFolder()];
  const given = ["--model", tinyModelFolder, "--adapter", adapter, "--format", "hf", "--out", out];
  assert.match((await cli(["export", ...given])).stdout, /^Exported .* with .* as hf in/);
  for (const name of readdirSync(out).filter((each) => each !== "README.md"))
    assert.deepEqual(bytes(out, name), bytes(run, "export", name), name);
  assert.match(bytes(out, "README.md").toString(), /has no test score.*Sum: {{question}}/s);

  const asked = (changes) =>
    exportModel({ model: tinyModelFolder, adapter, format: "peft", out: newFolder(), ...changes });
  assert.equal(readJson((await asked({ system: "Mine." })).path, "tokenizer_config.json").rl_train.system, "Mine.");
  await assertRefused(() => asked({ out: adapter }), /holds the adapter, which is never overwritten/);
  await assertRefused(async () => asked({ model: await tinyFolder({ hidden: 32 }) }), /on this base model/);
  assert.match(
    (await cli(["export", run, ...given])).stderr,
    /--adapter, which is for a model that is exported without a run/,
  );
});

test("a peft export brings the run's prompt to generate", async () => {
  const settings = { model: tinyModelFolder, prompt: "7 + 2?", max_new_tokens: 4 };
  assert.deepEqual(
    await generate({ ...settings, adapter: join(run, "export-peft") }),
    await generate({ ...settings, adapter: join(run, "grpo"), system: "Add." }),
  );
});

test("a run that stopped after SFT is exported with its prompt", async () => {
  const base = await tinyFolder();
  const { output_dir: dir, ...rest } = tinyRunConfig({
    model: { base_model: base },
    prompt: { system: "auto", thinking: true },
    rewards: [{ type: "accuracy" }],
  });
  await train({ ...rest, output_dir: dir }, { stages: ["prepare"] });
  await assertRefused(() => exportRun(dir, { format: "hf", out: newFolder() }), /has not finished a training stage/);
  const { system } = await train({ ...rest, output_dir: dir }, { stages: ["sft"] });
  assert.match(system, /Final Answer/);
  const promptOf = async (settings) => {
    const { path, policy } = await exportRun(dir, { format: "onnx", out: newFolder(), ...settings });
    return { policy, ...readJson(path, "tokenizer_config.json").rl_train };
  };
  assert.deepEqual(await promptOf(), { policy: "sft", system, template: "{{question}}", thinking: true });

  await assertRefused(() => promptOf({ policy: "grpo" }), /has no GRPO adapter\. Choose from: base, sft/);
  const moved = newFolder();
  renameSync(base, moved);
  await assertRefused(() => promptOf(), /is not in .*the option model/);
  await assertRefused(
    async () => promptOf({ model: await tinyFolder({ seed: 1 }) }),
    /is not the model that .* was trained on/,
  );
  assert.equal((await promptOf({ model: moved })).policy, "sft");
});

test("a run whose data and rewards are gone is exported to the same bytes", async () => {
  const moved = copyOf(run);
  patchJson(moved, "config.json", { data: { train: "/gone.jsonl" } });
  const { path } = await exportRun(moved, { format: "hf", out: newFolder() });
  for (const name of readdirSync(path)) assert.deepEqual(bytes(path, name), bytes(run, "export", name));
});

test("bad input is refused in one line, and nothing of the run is replaced", async () => {
  const asked = (changes, from = run) => exportRun(from, { format: "gguf", out: newFolder(), ...changes });
  await assertRefused(() => asked({}, scratchFolder()), /has no results\.json/);
  await assertRefused(() => asked({ format: "ggml" }), /format is "ggml"/);
  await assertRefused(() => asked({ quantise: "int8" }), /Did you mean "quantize"/);
  for (const name of ["", "grpo", "export"])
    await assertRefused(() => asked({ out: join(run, name) }), /not an rl-train export/);
  await assertRefused(() => asked({ format: "peft", out: join(run, "grpo") }), /not an rl-train export/);
  await assertRefused(() => asked({ out: join(run, "results.json", "out") }), /Cannot write to/);
  assert.match((await cli(["export", run, "--format", "hf", "--out", "."])).stderr, /is the working folder/);
  assert.equal((await cli(["export", run, "--format", "hf", "--quantize", "int8", "--out", newFolder()])).code, 2);
});

test("a base model that is given by a relative path is not taken for one on the hub", async () => {
  const { path } = await exportRun(run, { format: "peft", out: newFolder(), model: relative(".", tinyModelFolder) });
  for (const name of ["README.md", "adapter_config.json"])
    assert.equal(bytes(path, name).toString(), bytes(run, "export-peft", name).toString());
});

test("the export that a run started from is not replaced, and is named if it is gone", async () => {
  const start = copyOf(join(run, "export-peft"));
  const next = tinyRunConfig({ model: { adapter: start } });
  await train(next, { stages: ["prepare", "sft"] });
  const asked = (out) => exportRun(next.output_dir, { format: "peft", out });
  await assertRefused(() => asked(start), /holds the adapter that .* started from/);
  renameSync(start, newFolder());
  await assertRefused(() => asked(newFolder()), /started from is not in/);
});

test("a signal stops an export, and leaves nothing", async () => {
  const parent = scratchFolder();
  const signal = AbortSignal.abort(new Error("stopped"));
  await assert.rejects(exportRun(run, { format: "onnx", out: join(parent, "out") }, { signal }), /stopped/);
  assert.deepEqual(readdirSync(parent), []);
});

test("a format that cannot be written is refused before training, and a finished run keeps its formats", async () => {
  const odd = tinyRunConfig({
    model: { base_model: await tinyFolder({ config: { attention_bias: true } }) },
    export: { formats: ["gguf"] },
  });
  await assertRefused(() => train(odd), /in GGUF, a qwen3 model with attention_bias/);
  assert.ok(!existsSync(odd.output_dir));
  await assertRefused(() => train({ ...odd, export: { formats: ["hf", "hf"] } }), /names a format twice/);
  await assertRefused(() => train({ ...config, export: {} }, { resume: true }), /other settings: export\.formats/);
});

test("an ONNX folder takes no adapter and no GPU", async () => {
  const settings = { model: join(run, "export-onnx"), prompt: "Hi" };
  await assertRefused(() => generate({ ...settings, adapter: join(run, "grpo") }), /takes no adapter/);
  await assertRefused(() => generate({ ...settings, device: "cuda" }), /runs on the CPU/);
  await assertRefused(
    () => train(tinyRunConfig({ model: { base_model: settings.model } })),
    /has no model\.safetensors/,
  );
});

test("without ONNX Runtime, the error gives the command that installs it", { skip: hasOnnxRuntime() }, async () => {
  const { code, stderr } = await cli(["generate", "--model", join(run, "export-onnx"), "--prompt", "Hi"]);
  assert.equal(code, 2);
  assert.match(stderr, /^error: .*ONNXRUNTIME_NODE_INSTALL=skip npm install @huggingface\/transformers --save-prod\n$/);
});
