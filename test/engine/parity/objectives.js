/** Holds each loss, through the whole GRPO loop, to what record_objectives.py recorded from TRL's. */
import assert from "node:assert/strict";
import { join } from "node:path";
import { describe, test } from "node:test";
import { grpoSteps } from "#dist/train/grpo.js";
import { grpoSettings } from "#dist/train/grpo-settings.js";
import { openOwnObjective } from "#dist/train/own-objective.js";
import { Trainer } from "#dist/train/trainer.js";
import { assertAtMost, relativeError } from "../../helpers/compare.js";
import { clippedLoss, problemsOf, scriptedJob } from "../../helpers/objectives.js";
import { readJson } from "../../helpers/scratch.js";
import { assertMatrices, GRADIENT_ERROR, LOG_PROB_ERROR, matricesOf, readTensors, withSubject } from "./recording.js";

class WatchedTrainer extends Trainer {
  async update(settings) {
    this.lastGradient = matricesOf(await this.gradient.read());
    return super.update(settings);
  }
}

/** Our steps on a recorded batch, and the last one's gradient. */
export async function replay({ engine, recording }, { episodes, settings: written }, teacher) {
  const settings = grpoSettings.parse(written);
  const trainer = new WatchedTrainer(engine, await engine.adapter(recording.adapters.policy));
  const problems = problemsOf(settings.batch_size);
  const job = {
    ...scriptedJob(({ row }, i) => episodes[row.index * settings.num_generations + i]),
    trainer,
    teacher,
    reference: await engine.adapter(recording.adapters.policy),
    own: await openOwnObjective(settings, { problem: problems[0], terms: [] }),
    problems,
    settings,
    seed: 0,
  };
  const steps = [];
  for await (const { metrics } of grpoSteps(job)) steps.push(metrics);
  return { steps, gradient: trainer.lastGradient };
}

function assertStep(ours, theirs, { loss }) {
  assertAtMost(Math.abs(ours.loss - theirs.loss), LOG_PROB_ERROR, `the error of loss ${ours.step}`);
  assertAtMost(relativeError([ours.grad_norm], [theirs.grad_norm]), GRADIENT_ERROR, `the error of norm ${ours.step}`);
  assert.equal(ours.kl === null, theirs.kl === null);
  assertAtMost(Math.abs(ours.kl - theirs.kl), LOG_PROB_ERROR, `the error of KL ${ours.step}`);
  // TRL's share, in fp32, is of the same tokens unless we pass over the tied group. For GSPO it is of completions.
  if (loss === "gspo" || theirs.kl === null) return;
  assertAtMost(Math.abs(ours.clipped_share - theirs.clipped[0] - theirs.clipped[1]), 1e-6, "the clipped share's error");
}

/** `dir` has the recordings, and `options` say how the model is opened. */
export async function describeObjectives(dir, recording, options) {
  const runs = readJson(dir, "objectives.json");
  const tensors = await readTensors(join(dir, "objectives.safetensors"));

  async function check(name, changes, passes) {
    const { episodes, steps, settings } = runs[name];
    const run = { episodes, settings: { ...settings, ...changes } };
    const ours = await withSubject(recording, { ...options, passes }, (subject) => replay(subject, run));
    assert.equal(ours.steps.length, steps.length);
    for (const [i, step] of steps.entries()) assertStep(ours.steps[i], step, settings);
    assertMatrices(
      ours.gradient,
      new Map([...ours.gradient.keys()].map((key) => [key, tensors.get(`${name}.${key}`)])),
    );
  }

  describe("three updates on a batch with tool results, cut-off completions and a tied group", () => {
    for (const name of Object.keys(runs)) {
      test(`${name} follows TRL`, () => check(name));
      test(`${name} follows TRL in micro-batches of one or two completions`, () => check(name, {}, { tokens: 32 }));
    }
    test("a loss of the user's own follows TRL, in micro-batches", () =>
      check("grpo", { loss: clippedLoss, kl_coef: 0.05 }, { tokens: 32 }));
  });
}
