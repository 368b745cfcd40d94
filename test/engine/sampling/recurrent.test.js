/** Sampling from models with recurrent layers, against the training pass on the same tokens. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { openWeights } from "#dist/engine/model/files/open.js";
import { Decoder } from "#dist/engine/sampling/decoder.js";
import { describePlan } from "#dist/engine/sampling/memory-plan.js";
import { sum } from "#dist/support/numbers.js";
import { testBackends } from "../../helpers/backends.js";
import { assertAtMost, largestError } from "../../helpers/compare.js";
import { randomTokens, tinyEngine } from "../../helpers/engine.js";

const fixture = (name) => openWeights(fileURLToPath(new URL(`../../fixtures/parity/${name}/model`, import.meta.url)));
const MODELS = { lfm2: await fixture("lfm2"), qwen3_5: await fixture("qwen3_5") };
const ids = (count, ...key) => randomTokens(count, ...key).map((token) => token % 100);

/** A turn first drops the last tokens of the history, and adds a tool's. One that is cancelled ends the episode. */
async function play(sampler, { tools, question, turns }, index) {
  const [episode, examples] = [{}, []];
  let prompt = [...ids(tools, "tools"), ...ids(question, question)];
  for (const [turn, { length, dropped = 0, isCancelled }] of turns.entries()) {
    if (turn > 0) prompt = [...prompt.slice(0, Math.max(1, prompt.length - dropped)), ...ids(3, index, turn)];
    const stop = new AbortController();
    const request = { prompt, maxNewTokens: length, temperature: 1, key: [index, turn], episode, signal: stop.signal };
    const reply = await sampler.sample({ ...request, onTokens: () => isCancelled && stop.abort() }).catch((error) => {
      if (!stop.signal.aborted) throw error;
    });
    if (!reply) break;
    examples.push({ prompt, completion: reply.tokens, sampled: reply.logProbs });
    prompt = [...prompt, ...reply.tokens];
    for (let wait = 0; wait < index % 3; wait++) await setImmediate();
  }
  sampler.release(episode);
  return examples;
}

/** The largest difference between the sampler's log-probabilities and the training pass's. */
async function gapOf(t, files, episodes, options) {
  const engine = await tinyEngine(t, files, { threads: 1, stopTokens: [], lora: undefined, ...options });
  const sampler = engine.sampler();
  const examples = (await Promise.all(episodes.map((each, i) => play(sampler, each, i)))).flat();
  const scores = await engine.passes.score(examples, undefined, 1);
  const sampled = examples.flatMap((example) => example.sampled);
  return sampled.length > 0
    ? largestError(
        sampled,
        scores.flatMap(({ logProbs }) => [...logProbs]),
      )
    : 0;
}

const between = (min, max) => fc.integer({ min, max });
const rarely = (value) => fc.constantFrom(undefined, undefined, undefined, value);
const turn = fc.record({ length: between(1, 20), dropped: rarely(4), isCancelled: rarely(true) });
const episode = fc.record({
  tools: fc.constantFrom(0, 40, 64, 70),
  question: fc.constantFrom(1, 2, 17),
  turns: fc.array(turn, { minLength: 1, maxLength: 3 }),
});
const decode = fc.record({
  rows: between(1, 8),
  pages: between(6, 24),
  slots: between(4, 10),
  fillTokens: between(8, 100),
  steps: fc.constantFrom(1, 3, 8),
  buckets: fc.boolean(),
});

const TURNS = [{ length: 5 }, { length: 4 }];
const GROUPS = [9, 9, 9, 5, 5].map((question) => ({ tools: 70, question, turns: TURNS }));

for (const [name, files] of Object.entries(MODELS)) {
  test(`${name} samples the training pass's bytes, however few pages and slots there are`, async (t) => {
    const episodes = fc.array(episode, { minLength: 1, maxLength: 8, size: "max" });
    const holds = async (each, decode) => assert.equal(await gapOf(t, files, each, { decode }), 0);
    await fc.assert(fc.asyncProperty(episodes, decode, holds), {
      seed: 1,
      numRuns: Number(process.env.RL_TRAIN_TEST_RUNS ?? 8),
    });
  });

  test(`${name} fills the tools, each group's prompt and each tool's result once`, async (t) => {
    const { mock } = t.mock.method(Decoder.prototype, "fill");
    await gapOf(t, files, GROUPS);
    const fills = mock.calls.flatMap((call) => call.arguments[1]);
    assert.equal(sum(fills.map(({ tokens }) => tokens.length)), 64 + (6 + 8) + (6 + 4) + 5 * 3);
  });
}

for (const { name: backend } of (await testBackends()).filter(({ name }) => name.startsWith("cuda"))) {
  test(`${backend} keeps states over several turns, in padded batches`, async (t) => {
    // As for attention alone: a few steps of 2^-8 on logits of size 4.
    assertAtMost(await gapOf(t, MODELS.qwen3_5, GROUPS.slice(1, 4), { backend }), 0.06, "the gap");
  });
}

test("the memory plan counts a state for each reply, and some for prompts", async (t) => {
  const { plan } = await tinyEngine(t, MODELS.qwen3_5, { lora: undefined });
  const { rows, slots } = plan.decode;
  const cache = (count) => Decoder.bytes(plan.shape, { ...plan.decode, slots: count }).workspace;
  assert.ok(slots > rows && plan.bytes.cache === cache(slots));
  // Two layers of four heads, each with a matrix of 32 by 16 floats.
  assert.ok(cache(slots) - cache(0) > slots * 2 * 4 * 32 * 16 * 4);
  assert.match(describePlan(plan).join("\n"), new RegExp(`and ${slots} recurrent states`));
});
