import assert from "node:assert/strict";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { exportRun, loadConfig, train } from "#dist/index.js";
import { tinyRunConfig } from "../helpers/runs.js";
import { scratchFolder } from "../helpers/scratch.js";

const config = tinyRunConfig({ grpo: { max_steps: 1, eval_steps: null } });
await train(config, { stages: ["sft"] });
const bytes = (dir, stage) => readFileSync(join(dir, stage, "adapter_model.safetensors"));

/** A copy of the run, with zeros in the middle of its SFT adapter. */
function damaged() {
  const dir = join(scratchFolder(), "run");
  cpSync(config.output_dir, dir, { recursive: true });
  writeFileSync(join(dir, "sft/adapter_model.safetensors"), bytes(dir, "sft").fill(0, 10_000, 20_000));
  return dir;
}

test("a damaged adapter is restored before anything is trained on it, and what was there is kept", async () => {
  const dir = damaged();
  const before = bytes(dir, "sft");
  const { warnings } = await train({ ...config, output_dir: dir }, { stages: ["sft", "grpo"], resume: true });
  assert.match(warnings.join(), /sft was damaged .* and is restored from/);
  assert.deepEqual(
    [bytes(dir, "sft"), bytes(dir, "checkpoints/sft-replaced")],
    [bytes(config.output_dir, "sft"), before],
  );
  assert.deepEqual(bytes(dir, "checkpoints/grpo/step-1/reference"), bytes(dir, "sft"));
});

test("the stored config of a run that was made from code says what to do", async () => {
  const stored = await loadConfig(join(config.output_dir, "config.json"));
  await assert.rejects(train(stored, { resume: true }), /"rewards" was given in code.*Call rl-train from that program/);
});

test("an export takes the checkpoint's copy, and with none it is refused", async () => {
  const dir = damaged();
  const exported = (run) => exportRun(run, { format: "peft", out: join(scratchFolder(), "out") });
  assert.deepEqual(bytes((await exported(dir)).path, "."), bytes((await exported(config.output_dir)).path, "."));
  rmSync(join(dir, "checkpoints"), { recursive: true });
  await assert.rejects(exported(dir), { name: "InputError", message: /is damaged or gone, and no checkpoint/ });
  await assert.rejects(train({ ...config, output_dir: dir }, { stages: ["grpo"] }), /is damaged or gone/);
});
