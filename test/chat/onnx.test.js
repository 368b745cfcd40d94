/** The ONNX sampler's batching, on a session of our own. test/live/export.test.js runs it on ONNX Runtime. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { chooseToken, OnnxSampler } from "#dist/chat/onnx/sampler.js";
import { assertAtMost, largestError } from "../helpers/compare.js";
import { assertRefused } from "../helpers/refusals.js";

const architecture = { layers: [[{ kind: "attention", kvHeads: 2, headDim: 2 }]], vocab: 23, maxPositions: 1000 };
const STOP = 0;

/** The token that follows `[token, position]` pairs. Any pair that is lost, moved or added changes it. */
const nextToken = (pairs) => pairs.reduce((state, [token, at]) => (state * 5 + token + 3 * at) % architecture.vocab, 1);

/** A session whose cache holds those pairs in each head, and which reads its next token from the cache alone. */
function pairSession() {
  const sizes = [];
  async function run({ input_ids, position_ids, attention_mask, ...rest }) {
    await setImmediate();
    const [rows, count] = input_ids.dims;
    const { data: past, dims } = rest["past_key_values.0.key"];
    sizes.push(rows);
    const logits = new Float32Array(rows * architecture.vocab);
    const present = [];
    for (let row = 0; row < rows; row++) {
      const fed = Array.from({ length: count }, (_, i) =>
        [input_ids, position_ids].map(({ data }) => Number(data[row * count + i])),
      );
      const heads = [0, 1].map((head) => [
        ...Array.from({ length: dims[2] }, (_, i) => [
          ...past.subarray(2 * ((2 * row + head) * dims[2] + i)).subarray(0, 2),
        ]),
        ...fed,
      ]);
      assert.deepEqual(heads[0], heads[1]);
      present.push(...heads.flat(2));
      const seen = heads[0].filter((_, i) => attention_mask.data[row * attention_mask.dims[1] + i]);
      logits[row * architecture.vocab + nextToken(seen)] = 3;
    }
    const cache = { data: Float32Array.from(present) };
    return { logits: { data: logits }, "present.0.key": cache, "present.0.value": cache };
  }
  return { run, sizes, close: async () => {} };
}

function samplerOn(session, takesPadding = true) {
  return new OnnxSampler(session, { architecture, stopTokens: [STOP], takesPadding });
}

function expectedReply({ prompt, maxNewTokens }) {
  const all = [...prompt];
  do all.push(nextToken(all.map((token, at) => [token, at])));
  while (all.at(-1) !== STOP && all.length < prompt.length + maxNewTokens);
  return all.slice(prompt.length);
}

const greedy = (prompt, more) => ({ prompt, maxNewTokens: 6, temperature: 0, key: [], ...more });

test("a reply does not depend on who shares its batch, or on when they come and go", async () => {
  const request = fc.record({
    prompt: fc.array(fc.nat(architecture.vocab - 1), { minLength: 1, maxLength: 12 }),
    maxNewTokens: fc.integer({ min: 1, max: 9 }),
    delay: fc.nat(20),
  });
  const property = fc.asyncProperty(fc.array(request, { maxLength: 45, size: "max" }), async (requests) => {
    const sampler = samplerOn(pairSession());
    const ask = async ({ prompt, maxNewTokens, delay }) => {
      for (let turn = 0; turn < delay; turn++) await setImmediate();
      const streamed = [];
      const onTokens = (tokens) => streamed.push(...tokens);
      const { tokens, finishReason } = await sampler.sample(greedy(prompt, { maxNewTokens, onTokens }));
      assert.deepEqual([tokens, streamed], [expectedReply({ prompt, maxNewTokens }), tokens]);
      assert.equal(finishReason, tokens.at(-1) === STOP ? "stop" : "length");
    };
    await Promise.all(requests.map(ask));
  });
  await fc.assert(property, { seed: 1, numRuns: 15 });
});

test("long prompts are fed in parts, and a graph that is not ours runs one row at a time", async () => {
  const requests = [600, 3, 257].map((length) => greedy(Array.from({ length }, (_, i) => 1 + (i % 7))));
  for (const takesPadding of [true, false]) {
    const session = pairSession();
    const sampler = samplerOn(session, takesPadding);
    const replies = await Promise.all(requests.map((request) => sampler.sample(request)));
    assert.deepEqual(
      replies.map(({ tokens }) => tokens),
      requests.map(expectedReply),
    );
    assert.equal(Math.max(...session.sizes), takesPadding ? 3 : 1);
  }
});

test("a request that is cancelled, fails or is refused leaves the others alone", async () => {
  const sampler = samplerOn(pairSession());
  const stop = new AbortController();
  const good = greedy([4, 5]);
  const [reply] = await Promise.all([
    sampler.sample(good),
    assert.rejects(
      sampler.sample(greedy([1], { signal: stop.signal, onTokens: () => stop.abort(new Error("left")) })),
      /left/,
    ),
    assert.rejects(sampler.sample(greedy([2], { onTokens: () => assert.fail("deaf") })), /deaf/),
    assertRefused(() => sampler.sample(greedy([99])), /outside the model's vocabulary/),
    assertRefused(() => sampler.sample(greedy([1], { maxNewTokens: 1000 })), /exceed the limit/),
  ]);
  assert.deepEqual(reply.tokens, expectedReply(good));
});

test("a failed step fails its rows and not later ones, and closing fails those that are left", async () => {
  const session = pairSession();
  const { run } = session;
  const sampler = samplerOn(Object.assign(session, { run: () => Promise.reject(new Error("no memory")) }));
  await assert.rejects(sampler.sample(greedy([1, 2])), /no memory/);
  session.run = run;
  assert.deepEqual((await sampler.sample(greedy([1, 2]))).tokens, expectedReply(greedy([1, 2])));
  await Promise.all([assert.rejects(sampler.sample(greedy([1, 2])), /closed/), sampler.close()]);
});

test("tokens are drawn from the whole distribution at the temperature", () => {
  const logits = Float32Array.from([1, 9, 4, 0], Math.log);
  const draws = 600;
  const counts = [0, 0, 0, 0];
  for (let i = 0; i < draws; i++) counts[chooseToken(logits, 2, (i + 0.5) / draws).token]++;
  assert.deepEqual(counts, [100, 300, 200, 0]);
  const logProbs = [chooseToken(logits, 2, 0).logProb, chooseToken(logits, 0, 0).logProb];
  assertAtMost(largestError(logProbs, [1 / 6, 9 / 14].map(Math.log)), 1e-6, "the error of logits in fp32");
  assert.throws(() => chooseToken(Float32Array.of(1, Number.NaN), 0, 0), /not finite/);
});
