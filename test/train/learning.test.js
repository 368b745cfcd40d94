import assert from "node:assert/strict";
import { test } from "node:test";
import { engineModel } from "#dist/chat/engine-model.js";
import { promptSettings } from "#dist/data/prompt.js";
import { initialAdapter } from "#dist/engine/model/adapter.js";
import { openScorer } from "#dist/scoring/scorer.js";
import { mean } from "#dist/support/numbers.js";
import { rollGroup } from "#dist/tasks/group.js";
import { mathTask } from "#dist/tasks/maths/task.js";
import { rewardSettings } from "#dist/tasks/rewards.js";
import { grpoSteps } from "#dist/train/grpo.js";
import { grpoSettings } from "#dist/train/grpo-settings.js";
import { Trainer } from "#dist/train/trainer.js";
import { testBackends } from "../helpers/backends.js";
import { LORA, tinyEngine, tinyModel } from "../helpers/engine.js";

const files = await tinyModel();
const task = mathTask(promptSettings.parse({ system: null }));
const problems = Array.from({ length: 48 }, (_, i) => ({
  id: `p${i}`,
  question: `Item ${i * 37}?`,
  answer: null,
  row: {},
}));
const settings = grpoSettings.parse({
  max_steps: 40,
  max_new_tokens: 8,
  temperature: 1,
  learning_rate: 1e-2,
  kl_coef: 0.001,
});

/** The share of a reply's eight tokens that are lower-case letters: about a tenth at random. */
const letters = ({ completion }) => Math.min(1, completion.replace(/[^a-z]/g, "").length / 8);

class FlippedTrainer extends Trainer {
  accumulate(examples, ...rest) {
    return super.accumulate(
      examples.map((example) => ({ ...example, advantage: -example.advantage })),
      ...rest,
    );
  }
}

/** The mean reward on held-out problems, before and after GRPO. */
async function learn(t, backend, seed, TrainerClass) {
  const engine = await tinyEngine(t, files, { backend });
  const adapter = await engine.adapter(initialAdapter(files.architecture, LORA, seed));
  const model = engineModel(engine.sampler(adapter), files.chat, false);
  const scorer = await openScorer(rewardSettings.parse([{ module: letters }]), { task });
  const heldOut = async () => {
    const options = {
      model,
      task,
      scorer,
      size: 8,
      maxNewTokens: 8,
      temperature: 1,
      key: [seed, "held-out"],
      training: false,
    };
    const groups = await Promise.all(problems.slice(32).map((problem) => rollGroup({ ...options, problem })));
    return mean(groups.flatMap(({ episodes }) => episodes.map(({ reward }) => reward)));
  };
  const before = await heldOut();
  const job = {
    trainer: new TrainerClass(engine, adapter),
    model,
    task,
    scorer,
    problems: problems.slice(0, 32),
    settings,
    seed,
  };
  for await (const _ of grpoSteps(job));
  return { before, after: await heldOut() };
}

// An emulator would take minutes over these steps.
const real = (await testBackends()).filter(({ name }) => !name.endsWith("emulated"));

for (const [seed, { name: backend }] of real.entries()) {
  test(`${backend}: GRPO raises the held-out reward, and with the advantage's sign flipped it does not`, async (t) => {
    const { before, after } = await learn(t, backend, seed, Trainer);
    // The mean of 128 replies has a standard error of about 0.015.
    assert.ok(after > before + 0.3, `${before} became ${after}`);
    const flipped = await learn(t, backend, seed, FlippedTrainer);
    assert.ok(flipped.after < flipped.before, `${flipped.before} became ${flipped.after}`);
  });
}

test("a sampler that disagrees with the trainer stops the step before its update, and rounding does not", async (t) => {
  const engine = await tinyEngine(t, files, { backend: (await testBackends())[0].name });
  const start = initialAdapter(files.architecture, LORA, 0);
  const adapter = await engine.adapter(start);
  const sound = engineModel(engine.sampler(adapter), files.chat, false);
  const scorer = await openScorer(rewardSettings.parse([{ module: letters }]), { task });
  const trainer = new Trainer(engine, adapter);
  const firstStep = (error) => {
    const reply = async (...request) => {
      const { trace, ...rest } = await sound.reply(...request);
      return { ...rest, trace: { ...trace, logProbs: trace.logProbs.map((value) => value - error) } };
    };
    return grpoSteps({ trainer, model: { reply }, task, scorer, problems, settings, seed: 0 }).next();
  };
  await assert.rejects(firstStep(Number.NaN), /sampler_gap is NaN/);
  await assert.rejects(firstStep(0.3), /sampler_gap is 0.300.*was not applied.*rl-train doctor/);
  assert.deepEqual([(await trainer.state()).updates, (await adapter.read()).matrices], [0, start.matrices]);
  assert.ok(Math.abs((await firstStep(0.05)).value.metrics.sampler_gap - 0.05) < 1e-6);
});
