/** Holds every back end to what generate.py recorded from transformers, PEFT, TRL and PyTorch. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import { cpuBackends } from "#dist/engine/device/backends.js";
import { withDequantised } from "#dist/engine/model/dequantised.js";
import { parseArchitecture } from "#dist/engine/model/files/config.js";
import { projectionsOf, targetOf } from "#dist/engine/model/parts.js";
import { largest, sum } from "#dist/support/numbers.js";
import { groupAdvantages } from "#dist/train/advantages.js";
import { sftObjective } from "#dist/train/objectives.js";
import { Trainer } from "#dist/train/trainer.js";
import { testBackends } from "../../helpers/backends.js";
import { assertAtMost, largestError, relativeError, rmsError } from "../../helpers/compare.js";
import { describeObjectives } from "./objectives.js";
import {
  assertMatrices,
  FAMILIES,
  flat,
  GRADIENT_ERROR,
  LOG_PROB_ERROR,
  matricesOf,
  readRecording,
  SEQUENCE_TOKENS,
  Subject,
  withSubject,
} from "./recording.js";

/** In bf16, our distance from the fp32 result, over PyTorch's own. */
const BF16_ERROR_RATIO = 1.5;

const POLICIES = ["base", "policy", "reference"];
const LOSSES = ["sft", "grpo"];

async function assertGradient(subject, kind) {
  const { loss, matrices } = await subject.gradient(kind);
  assertAtMost(Math.abs(loss - subject.recording.losses[kind]), LOG_PROB_ERROR, "the loss's error");
  assertMatrices(matrices, subject.recording.matrices(kind));
}

function describeFp32Passes(recording, current) {
  for (const name of POLICIES) {
    test(`log-probabilities under the ${name}`, async () => {
      const error = largestError(flat(await current().logProbs(name)), recording.logProbs[name]);
      assertAtMost(error, LOG_PROB_ERROR, "the largest error");
    });
  }

  test("greedy replies", async () => {
    const { maxNewTokens, replies } = recording.greedy;
    const sampler = current().engine.sampler(current().adapters.policy);
    const ours = replies.map(({ prompt }) => sampler.sample({ prompt, maxNewTokens, temperature: 0, key: [] }));
    for (const [i, { tokens, logProbs }] of (await Promise.all(ours)).entries()) {
      assert.deepEqual(tokens, replies[i].completion);
      assertAtMost(largestError(logProbs, replies[i].logProbs), LOG_PROB_ERROR, "the largest error");
    }
  });
}

function describeFp32(recording, options, current) {
  describeFp32Passes(recording, current);
  for (const kind of LOSSES) test(`the ${kind} loss and its gradient`, () => assertGradient(current(), kind));

  test("the grpo gradient in small micro-batches, with recomputation", () => {
    const passes = { tokens: SEQUENCE_TOKENS, headRows: 7, recompute: true };
    return withSubject(recording, { ...options, passes }, (subject) => assertGradient(subject, "grpo"));
  });

  test("AdamW steps, with and without clipping", async () => {
    const { lossScale, maxGradNorms, norms, ...settings } = recording.adamW;
    const adapter = await current().engine.adapter(recording.adapters.policy);
    const trainer = new Trainer(current().engine, adapter);
    const objective = (example, logProbs) => {
      const { loss, weights } = sftObjective(example, logProbs);
      return { loss: loss * lossScale, weights: weights.map((weight) => weight * lossScale) };
    };
    assert.deepEqual(new Set(norms.map((norm, step) => norm > maxGradNorms[step])), new Set([true, false]));
    for (const [step, maxGradNorm] of maxGradNorms.entries()) {
      await trainer.accumulate(recording.examples, objective);
      const norm = await trainer.update({ ...settings, maxGradNorm });
      assertAtMost(relativeError([norm], [norms[step]]), GRADIENT_ERROR, `the error of norm ${step}`);
    }
    const start = matricesOf(recording.adapters.policy);
    const change = ([name, values]) => [name, values.map((value, i) => value - start.get(name)[i])];
    assertMatrices(new Map([...matricesOf(await adapter.read())].map(change)), recording.matrices("adamW"));
  });
}

function assertNoRougher(t, error, theirs) {
  t.diagnostic(`${(error / theirs).toFixed(2)} times PyTorch's error of ${theirs.toPrecision(2)}`);
  assertAtMost(error / theirs, BF16_ERROR_RATIO, "our error over PyTorch's");
}

function describeBf16Passes(recording, losses, current) {
  const { bf16Errors, logProbs } = recording;
  for (const name of POLICIES) {
    test(`log-probabilities under the ${name}`, async (t) => {
      assertNoRougher(t, rmsError(flat(await current().logProbs(name)), logProbs[name]), bf16Errors[name]);
    });
  }

  for (const kind of losses) {
    test(`the ${kind} gradient`, async (t) => {
      const { matrices } = await current().gradient(kind);
      const expected = recording.matrices(kind);
      const actual = [...expected.keys()].map((name) => matrices.get(name));
      assertNoRougher(t, relativeError(flat(actual), flat(expected.values())), bf16Errors[kind]);
    });
  }
}

function describeBf16Sampling(recording, exact, current) {
  // Nothing was recorded for these tokens, so our fp32 pass, which the tests above check, stands in.
  test("the log-probabilities of sampled tokens", async (t) => {
    const sampler = current().engine.sampler(current().adapters.reference);
    const { temperature } = recording.grpo;
    const prompts = recording.greedy.replies.flatMap(({ prompt }) => [prompt, prompt]);
    const replies = await Promise.all(
      prompts.map((prompt, i) => sampler.sample({ prompt, maxNewTokens: 16, temperature, key: [i] })),
    );
    const examples = replies.map(({ tokens }, i) => ({ prompt: prompts[i], completion: tokens }));
    const expected = await withSubject(recording, exact, (subject) => subject.logProbs("reference", examples));
    const error = rmsError(flat(replies.map(({ logProbs }) => logProbs)), flat(expected));
    assertNoRougher(t, error, recording.bf16Errors.reference);
  });
}

function describeBf16(recording, exact, current) {
  describeBf16Passes(recording, LOSSES, current);

  describeBf16Sampling(recording, exact, current);

  test("group advantages", async () => {
    const { rewards, ...byScale } = recording.advantages;
    for (const [scale, expected] of Object.entries(byScale)) {
      const actual = await groupAdvantages(current().device, rewards, scale === "group");
      // TRL works in fp32, on values of up to about 3.
      assertAtMost(largestError(actual.flat(), expected), 1e-5, `the largest error with scale "${scale}"`);
    }
  });
}

/** Architectures that each lack one feature of the recorded model. */
function lesserArchitectures({ source: { architecture }, config }) {
  const without = (change) => ({ layers: JSON.parse(JSON.stringify(architecture.layers), change) });
  const biased = projectionsOf(architecture).filter(({ bias }) => bias);
  const lesser = [...new Set(biased.map(({ name }) => targetOf(name)))].map((target) => [
    `the bias of ${target}`,
    without((_, value) => (value?.bias && value.name.endsWith(target) ? { ...value, bias: false } : value)),
  ]);
  if (architecture.layers[0][0].vectors.gains)
    lesser.push(["the QK norm", without((key, value) => (key === "gains" ? undefined : value))]);
  if (config.rope_parameters.rope_type !== "default") {
    const plain = { ...config, rope_parameters: { rope_theta: config.rope_parameters.rope_theta } };
    lesser.push(["RoPE scaling", parseArchitecture(plain, "the config")]);
  }
  if (!architecture.tiedEmbeddings) lesser.push(["a head of its own", { tiedEmbeddings: true }]);
  return lesser;
}

/** The comparison is only worth as much as its inputs. */
function describeCoverage(recording, exact) {
  for (const [feature, architecture] of lesserArchitectures(recording)) {
    test(`the comparison fails without ${feature}`, async () => {
      const logProbs = await withSubject(recording, { ...exact, architecture }, (subject) =>
        subject.logProbs("policy"),
      );
      const error = largestError(flat(logProbs), recording.logProbs.policy);
      assert.ok(error > 100 * LOG_PROB_ERROR, `the error is only ${error}`);
    });
  }

  test("the grpo batch has each sign of advantage below, inside and above the clip range", () =>
    withSubject(recording, exact, async ({ engine, device, adapters }) => {
      const { examples, grpo } = recording;
      const scores = await engine.passes.score(examples, adapters.policy, grpo.temperature);
      const advantages = (await groupAdvantages(device, grpo.rewards, false)).flat();
      const kinds = scores.flatMap(({ logProbs }, i) =>
        [...logProbs].map((logProb, token) => {
          const excess = Math.exp(logProb - examples[i].oldLogProbs[token]) - 1;
          return `${Math.sign(advantages[i])} ${Math.abs(excess) < grpo.clipRange ? 0 : Math.sign(excess)}`;
        }),
      );
      assert.equal(new Set(kinds).size, 6);
      const gap = rmsError(flat(scores.map(({ logProbs }) => logProbs)), recording.logProbs.reference);
      assert.ok(gap > 0.1, `the reference is only ${gap} from the policy`);
    }));
}

function describeSubject(recording, options, declare) {
  describe(`${recording.name} on ${options.backend} in ${options.precision}`, () => {
    let subject;
    before(async () => {
      subject = await Subject.open(recording, options);
    });
    after(() => subject?.device.close());
    declare(() => subject);
  });
}

/** Declares the tests for the recordings in `dir`. */
export async function describeParity(dir) {
  const exact = { backend: (await cpuBackends())[0], precision: "fp32" };
  const targets = (await testBackends()).flatMap(({ name, precisions }) =>
    precisions.map((precision) => ({ backend: name, precision })),
  );
  const recordings = await Promise.all(FAMILIES.map((family) => readRecording(join(dir, family))));
  for (const recording of recordings) {
    const { family } = recording.source.architecture;
    describe(`${family}'s recording`, () => describeCoverage(recording, exact));
    for (const options of targets) {
      describeSubject(recording, options, (current) => {
        if (options.precision === "fp32") describeFp32(recording, options, current);
        else describeBf16(recording, exact, current);
      });
    }
  }
  await describeObjectives(join(dir, "qwen2"), recordings[FAMILIES.indexOf("qwen2")], exact);
}

/** Ways to lay out a pass. In the small ones a group's prompt spans several micro-batches. */
const LAYOUTS = {
  "in one micro-batch": {},
  "in small micro-batches": { tokens: SEQUENCE_TOKENS, headRows: 7 },
  "with everything kept": { tokens: SEQUENCE_TOKENS, keepAll: true },
  "with recomputation": { tokens: SEQUENCE_TOKENS, recompute: true },
};

/** What the engine promises of any model on the CPU, whatever was recorded. */
function describeInvariants(recording, options, current) {
  test("sampling gives the training pass's bytes", async () => {
    const { engine, adapters } = current();
    const [{ prompt }] = recording.examples;
    const sampler = engine.sampler(adapters.policy);
    const replies = await Promise.all(
      [9, 40, 23].map((maxNewTokens, i) => sampler.sample({ prompt, maxNewTokens, temperature: 1, key: [i] })),
    );
    const examples = replies.map(({ tokens }) => ({ prompt, completion: tokens }));
    assert.deepEqual(flat(await current().logProbs("policy", examples)), flat(replies.map(({ logProbs }) => logProbs)));
  });

  test("quantised weights give the gradient of the values that they stand for", () =>
    withDequantised(recording.source, "nf4", async (source) => {
      const gradientOf = (each, precision) =>
        withSubject(each, { ...options, precision }, (subject) => subject.gradient("sft"));
      assert.deepEqual(await gradientOf(recording, "nf4"), await gradientOf({ ...recording, source }, "bf16"));
    }));
}

/** Declares the tests for each recording in `dir` of a row of OTHERS in tiny_models.py, on the back ends given for its name. */
export async function describeOthers(dir, backendsFor) {
  const exact = { backend: (await cpuBackends())[0], precision: "fp32" };
  for (const name of readdirSync(dir).filter((each) => !FAMILIES.includes(each))) {
    const recording = await readRecording(join(dir, name));
    for (const { name: backend, precisions } of await backendsFor(name)) {
      for (const precision of precisions) {
        const options = { backend, precision };
        describeSubject(recording, options, (current) => {
          if (precision === "bf16") {
            describeBf16Passes(recording, ["sft"], current);
            if (backend.startsWith("cuda")) describeBf16Sampling(recording, exact, current);
            else describeInvariants(recording, options, current);
            return;
          }
          describeFp32Passes(recording, current);
          for (const [how, passes] of Object.entries(LAYOUTS)) {
            test(`the sft gradient ${how}`, () =>
              withSubject(recording, { ...options, passes }, async (subject) =>
                assertMatrices((await subject.gradient("sft")).matrices, recording.matrices("sft")),
              ));
          }
        });
      }
    }
  }
}

/** Declares the tests for what record_model.py wrote in `dir`. A quantised `precision` must leave its model's values as they are. */
export async function describeModel(dir, { precision = "bf16" } = {}) {
  const recording = await readRecording(dir);
  const lengths = recording.examples.map(({ prompt, completion }) => prompt.length + completion.length);
  const sizes = { sequenceTokens: largest(lengths), stepTokens: sum(lengths), budget: null };
  for (const { name } of await testBackends()) {
    describeSubject(recording, { backend: name, precision, ...sizes }, (current) =>
      describeBf16Passes(recording, ["sft"], current),
    );
  }
}
