/** One GRPO step with a teacher of another architecture, on a batch with tool results and a tied group, against PyTorch. */
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { cpuBackends } from "#dist/engine/device/backends.js";
import { scoreWhole } from "#dist/train/trainer.js";
import { replay } from "../engine/parity/objectives.js";
import { assertMatrices, LOG_PROB_ERROR, readRecording, readTensors, withSubject } from "../engine/parity/recording.js";
import { assertAtMost } from "../helpers/compare.js";
import { clippedLoss } from "../helpers/objectives.js";
import { readJson, scratchFolder } from "../helpers/scratch.js";
import { pythonPath } from "./setup.js";

const COEF = 0.3;
const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));
const dirs = ["qwen2", "llama"].map((name) => pathOf(`../fixtures/parity/${name}`));
const out = join(scratchFolder(), "expected.safetensors");
execFileSync(pythonPath(), [pathOf("distillation.py"), ...dirs, out, String(COEF)], { stdio: "pipe" });
const expected = await readTensors(out);
const [student, teacher] = await Promise.all(dirs.map(readRecording));
const { episodes, settings: recorded } = readJson(dirs[0], "objectives.json").grpo;
const options = { backend: (await cpuBackends())[0], precision: "fp32", passes: { tokens: 32 } };

const LOSSES = { grpo: "grpo", dr_grpo: "dr_grpo", gspo: "gspo", "a user's own loss": clippedLoss };
for (const [name, loss] of Object.entries(LOSSES)) {
  test(`${name} with a teacher's pull has PyTorch's gradient`, async () => {
    const one = { max_steps: 1, updates_per_batch: 1, kl_coef: 0, scale_rewards: "none" };
    const settings = { ...recorded, ...one, loss, distill_coef: COEF };
    const { steps, gradient } = await withSubject(teacher, options, ({ engine }) => {
      const scoring = (examples, temperature) => scoreWhole(engine.passes, examples, undefined, temperature);
      return withSubject(student, options, (subject) => replay(subject, { episodes, settings }, scoring));
    });
    const like = loss === clippedLoss ? "grpo" : loss;
    assertMatrices(gradient, new Map([...gradient.keys()].map((key) => [key, expected.get(`${like}.${key}`)])));
    assertAtMost(Math.abs(steps[0].teacher_kl - expected.get("teacher_kl")[0]), LOG_PROB_ERROR, "the KL's error");
  });
}
