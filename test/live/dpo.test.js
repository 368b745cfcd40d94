/** Three steps of DPO from an adapter, on the same rows of text, against TRL's DPOTrainer. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { writePeftAdapter } from "#dist/engine/model/files/peft.js";
import { parseConfig } from "#dist/run/config/file.js";
import { withJob } from "#dist/run/job.js";
import { dpoSteps, Reference } from "#dist/train/dpo.js";
import { Trainer } from "#dist/train/trainer.js";
import { assertMatrices, LOG_PROB_ERROR, matricesOf, readTensors } from "../engine/parity/recording.js";
import { assertAtMost } from "../helpers/compare.js";
import { randomAdapter, tinyEngine } from "../helpers/engine.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";
import { pythonPath } from "./setup.js";

/** TRL also trains whatever a template writes after a turn's end token, so this one writes nothing there. */
const template =
  "{% for turn in messages %}<|im_start|>{{ turn.role + '\\n' + turn.content }}<|im_end|>{% endfor %}" +
  "{% if add_generation_prompt %}<|im_start|>{{ 'assistant\\n' }}{% endif %}";
/** As for the other losses, gradients are scaled down until a step no longer follows the sign of a rounding error. */
const SETTINGS = { beta: 0.3, max_steps: 3, learning_rate: 0.002, max_grad_norm: 1e-7, weight_decay: 0 };

const turn = (role, content) => ({ role, content });
const rows = Array.from({ length: 9 }, (_, i) => ({
  prompt: [...(i % 2 ? [turn("user", "Hi"), turn("assistant", "Hello")] : []), turn("user", `What is ${i % 7} + 2?`)],
  chosen: [turn("assistant", `It is ${(i % 7) + 2}${"!".repeat(i)}`)],
  rejected: [turn("assistant", `Perhaps ${"9".repeat(12 - i)}`)],
}));

const dir = scratchFolder();
const files = await openModelFolder(await writeTinyChatModel(join(dir, "model"), { family: "llama", template }));
const { architecture } = files;
const start = randomAdapter(architecture, 1);
await writePeftAdapter(join(dir, "policy"), start, { architecture, baseModel: "model" });
const dpo = { ...SETTINGS, data: rows, lr_schedule: "constant", warmup_ratio: 0, batch_size: rows.length };
const config = parseConfig({ model: { base_model: files.dir }, dpo, device: "cpu" });
const job = await withJob(config, ["dpo"], {}, (opened) => opened);
const trained = job.pairs.train.map(({ row }) => row);
writeFileSync(join(dir, "job.json"), JSON.stringify({ rows: trained, settings: SETTINGS }));
execFileSync(pythonPath(), ["-B", fileURLToPath(new URL("dpo.py", import.meta.url)), dir], { stdio: "pipe" });
const [expected, gradients] = [readJson(dir, "steps.json"), await readTensors(join(dir, "gradients.safetensors"))];

for (const [name, tokens] of Object.entries({ "whole pairs": 384, "pairs that micro-batches part": 72 })) {
  test(`DPO has TRL's loss, rewards and gradient at each step, with ${name}`, async (t) => {
    const engine = await tinyEngine(t, files, { precision: "fp32", passes: { tokens } });
    const [policy, frozen] = [await engine.adapter(start), await engine.adapter(start)];
    let gradient;
    const trainer = new (class extends Trainer {
      async update(settings) {
        gradient = matricesOf(await this.gradient.read());
        return super.update(settings);
      }
    })(engine, policy);
    const reference = new Reference((examples) => trainer.score(examples, frozen, 1), true);
    const steps = dpoSteps({ trainer, reference, pairs: job.dpo.train, settings: config.dpo, seed: 0 });
    for await (const metrics of steps) {
      const { step } = metrics;
      for (const [figure, value] of Object.entries(expected[step - 1]))
        assertAtMost(Math.abs(metrics[figure] - value), LOG_PROB_ERROR, `the error of ${figure} at step ${step}`);
      assertMatrices(gradient, new Map([...gradient.keys()].map((key) => [key, gradients.get(`${step}.${key}`)])));
    }
    assert.ok(expected.length === 3 && expected[2].margin > 0.1, JSON.stringify(expected));
  });
}
