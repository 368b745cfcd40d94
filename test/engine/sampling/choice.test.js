import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { chooseToken } from "#dist/chat/onnx/sampler.js";
import { openBackend } from "#dist/engine/device/backends.js";
import { Mirror } from "#dist/engine/device/memory.js";
import { Choice } from "#dist/engine/sampling/choice.js";
import { steered } from "#dist/engine/sampling/steered.js";
import { Steerer } from "#dist/engine/sampling/steerer.js";
import { uniform } from "#dist/engine/self-test/draws.js";
import { sum } from "#dist/support/numbers.js";
import { testBackends } from "../../helpers/backends.js";
import { assertAtMost, largestError } from "../../helpers/compare.js";
import { randomTokens, tinyEngine, tinyModel } from "../../helpers/engine.js";

const files = await tinyModel();
const recording = JSON.parse(readFileSync(new URL("../../fixtures/choices.json", import.meta.url), "utf8"));

/** A constraint whose masks are `allowedAt(place)`, a list of tokens or its promise. */
function constraintOf(allowedAt, { isSlow = false, close = () => {} } = {}) {
  return {
    start(_, vocab) {
      let place = 0;
      const next = async () => {
        const mask = new Int32Array(Math.ceil(vocab / 32));
        for (const token of await allowedAt(place++)) mask[token >> 5] |= 1 << token;
        return mask;
      };
      return { next, isSlow, close };
    },
  };
}

/** Each recorded step, with the `Choice` of a reply that has come that far. */
async function* recordedSteps() {
  for (const { steps, allowed, logitBias = {}, ...options } of recording.cases) {
    const request = {
      ...options,
      prompt: recording.prompt,
      logitBias: new Map(Object.entries(logitBias).map(([token, bias]) => [Number(token), bias])),
      constraint: allowed && constraintOf(() => allowed),
    };
    for (const [place, step] of steps.entries()) {
      const choice = Choice.of(request, step.logits.length, assert.ifError);
      for (const { token } of steps.slice(0, place)) choice.advance(token);
      await choice.pending;
      yield { ...step, choice, temperature: options.temperature };
    }
  }
}

/** The token that `random` picks from `shares`. */
function due(shares, random) {
  return shares.findIndex((_, token) => sum(shares.slice(0, token + 1)) > random);
}

test("each option, and all together, give the distribution of transformers' generate", async () => {
  for await (const { logits, shares, choice, temperature } of recordedSteps()) {
    const weights = [...steered(logits, choice, temperature)].map((logit) => Math.exp(logit / temperature));
    const total = sum(weights);
    const ours = weights.map((weight) => weight / total);
    // The recording has seven digits, and is fp32.
    assertAtMost(largestError(ours, shares), 2e-6, "a probability");
    for (const random of [0.05, 0.5, 0.95])
      assert.equal(chooseToken(Float32Array.from(logits), temperature, random, choice).token, due(shares, random));
  }
});

test("among equal logits, top-k keeps all, and top-p the fewest, first ones first", () => {
  const kept = (steer) =>
    [...steered(Array(10).fill(2), { edits: [], topK: 0, topP: 1, minP: 0, ...steer }, 1)].flatMap((logit, token) =>
      logit === 2 ? token : [],
    );
  assert.equal(kept({ topK: 3 }).length, 10);
  assert.equal(kept({ minP: 1 }).length, 10);
  assert.deepEqual(kept({ topP: Math.fround(0.3) }), [0, 1, 2]);
  assert.deepEqual(kept({ topP: 0 }), [0]);
});

for (const { name: backend } of await testBackends()) {
  test(`${backend}: every draw is the one that is due under transformers' distribution`, async (t) => {
    const device = await openBackend(backend, { threads: 1 });
    t.after(() => device.close());
    const rows = [];
    const draws = backend === "cuda-emulated" ? 2 : 100;
    for await (const step of recordedSteps()) rows.push(...Array(draws).fill(step));
    const column = (dtype, cols = 1) => ({ dtype, rows: rows.length, cols });
    const io = new Mirror(device, {
      logits: column("f32", rows[0].logits.length),
      temperatures: column("f32"),
      keys: column("i32", 2),
      stopTokens: { dtype: "i32", rows: 0, cols: 1 },
      ...Object.fromEntries(
        ["lastPositions", "tokens", "positions", "counts", "sampled"].map((k) => [k, column("i32")]),
      ),
      logProbs: column("f32"),
    });
    io.host.logits.set(rows.flatMap(({ logits }) => logits));
    io.host.temperatures.set(rows.map(({ temperature }) => temperature));
    io.host.keys.set(rows.flatMap((_, row) => [row, 0]));
    await io.upload();
    const steerer = new Steerer(device, () => [], { op: "sample", ...io.tensors }, io);
    const choices = rows.map(({ choice }) => choice);
    await steerer.run(undefined, choices, { extents: Array(8).fill(rows.length) });
    assert.deepEqual(
      [...io.host.sampled],
      rows.map(({ shares }, row) => due(shares, uniform([row, 0], 0))),
    );
  });
}

const requestOf = (i, options) => ({
  prompt: randomTokens(5 + i, i),
  maxNewTokens: 12 - i,
  temperature: 0.9,
  key: [i],
  ...options,
});
const OPTIONS = [
  { topLogProbs: 20 },
  { topK: 1, topLogProbs: 2 },
  { frequencyPenalty: 100, temperature: 0, logitBias: new Map([[9, 100]]) },
  { repetitionPenalty: 1.3, topP: 0.8, minP: 0.02 },
  { constraint: constraintOf((place) => [place, place + 100]) },
  {},
];

async function sampleAll(t, requests, options) {
  const engine = await tinyEngine(t, files, { stopTokens: [], ...options });
  const sampler = engine.sampler();
  return { engine, sampler, replies: await Promise.all(requests.map((request) => sampler.sample(request))) };
}

for (const { name: backend } of (await testBackends()).filter(({ name }, i) => i === 0 || name.startsWith("cuda"))) {
  test(`${backend}: options steer only their own row, and leave log-probabilities the model's own`, async (t) => {
    const streamed = [];
    const requests = OPTIONS.map((options, i) => requestOf(i, options));
    requests[0].onTokens = (_, __, top) => streamed.push(...top);
    const { engine, sampler, replies } = await sampleAll(t, requests, { backend });
    const plain = await Promise.all(OPTIONS.map((_, i) => sampler.sample(requestOf(i))));
    const [{ topLogProbs, ...listed }, greedy, penalised, cut, constrained, untouched] = replies;
    assert.deepEqual([listed, untouched], [plain[0], plain[5]]);
    assert.deepEqual(streamed, topLogProbs);
    assert.deepEqual(
      greedy.topLogProbs.map(([best]) => best),
      greedy.tokens.map((token, i) => ({ token, logProb: greedy.logProbs[i] })),
    );
    assert.deepEqual([penalised.tokens[0], penalised.tokens.lastIndexOf(9) <= 1], [9, true]);
    assert.notDeepEqual(cut.tokens, plain[3].tokens);
    assert.ok(constrained.tokens.every((token, place) => token % 100 === place));
    const examples = [3, 4].map((i) => ({ prompt: requests[i].prompt, completion: replies[i].tokens }));
    const scored = (await engine.passes.score(examples, undefined, 0.9)).flatMap(({ logProbs }) => [...logProbs]);
    // The bounds of sampler.test.js.
    const bound = backend.startsWith("cpu") ? 0 : 0.06;
    assertAtMost(largestError([...cut.logProbs, ...constrained.logProbs], scored), bound, "the gap");
  });
}

test("on the CPU, steered replies are the same bytes in any batch", async (t) => {
  const requests = OPTIONS.map((options, i) => requestOf(i, { ...options, maxNewTokens: 50 }));
  const { replies } = await sampleAll(t, requests);
  for (const decode of [{ rows: 1 }, { pages: 7 }, { steps: 8, buckets: true }])
    assert.deepEqual((await sampleAll(t, requests, { decode, threads: 3 })).replies, replies, JSON.stringify(decode));
});

test("a row sits out while its slow mask is made, and a failed mask ends only its own reply", async (t) => {
  for (const decode of [{}, { steps: 8, buckets: true }]) {
    const { sampler, replies } = await sampleAll(t, [requestOf(0), requestOf(4, OPTIONS[4])], { decode });
    const close = t.mock.fn();
    const plain = sampler.sample(requestOf(0));
    // The third mask comes only once the plain reply has ended, which it could not if the batch waited.
    const allowedAt = (place) =>
      (place === 2 ? plain.then(() => setTimeout(12)) : Promise.resolve()).then(() => [place, place + 100]);
    const slow = sampler.sample(requestOf(4, { constraint: constraintOf(allowedAt, { isSlow: true, close }) }));
    const broken = constraintOf((place) => (place < 3 ? [1] : Promise.reject(new Error("No mask."))), { close });
    await assert.rejects(sampler.sample(requestOf(1, { constraint: broken })), { message: "No mask." });
    assert.deepEqual(await Promise.all([plain, slow]), replies);
    assert.equal(close.mock.callCount(), 2);
  }
});

test("an option that is out of range is refused by name", async (t) => {
  const { sampler } = await sampleAll(t, []);
  const bad = [{ topP: 1.1 }, { minP: Number.NaN }, { topK: 1.5 }, { topLogProbs: 21 }, { repetitionPenalty: 0 }];
  for (const options of [...bad, { logitBias: new Map([[272, 1]]) }]) {
    const message = new RegExp(`^${Object.keys(options)}`);
    await assert.rejects(sampler.sample(requestOf(0, options)), { name: "InputError", message });
  }
  await assert.rejects(sampler.sample(requestOf(0, { logitBias: new Map([[1, Infinity]]) })), /-100 to 100/);
});
