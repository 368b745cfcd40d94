import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { Decoder } from "#dist/engine/sampling/decoder.js";
import { InputError } from "#dist/support/errors.js";
import { Trainer } from "#dist/train/trainer.js";
import { testBackends } from "../../helpers/backends.js";
import { assertAtMost, largestError } from "../../helpers/compare.js";
import { randomAdapter, randomTokens, tinyEngine, tinyModel } from "../../helpers/engine.js";

const files = await tinyModel();
const weights = randomAdapter(files.architecture, 1);
const temperature = 0.7;

/** Groups on a single token and on prompts that end before, at and after a page boundary; then prompts that only begin alike. */
function requestsOf(newTokens) {
  const loners = [2, 9, 30].map((own) => ({
    prompt: [...randomTokens(11, 0), ...randomTokens(own, -own)],
    maxNewTokens: newTokens,
    temperature,
    key: [own],
  }));
  const groups = [1, 20, 33, 41].flatMap((length) =>
    [0, 1, 2].map((i) => ({
      prompt: randomTokens(length, length),
      maxNewTokens: newTokens - 3 * i,
      temperature,
      key: [length, i],
    })),
  );
  return [...groups, ...loners];
}

async function sampleAll(t, requests, options) {
  const engine = await tinyEngine(t, files, options);
  const adapter = await engine.adapter(weights);
  const sampler = engine.sampler(adapter);
  return { engine, adapter, replies: await Promise.all(requests.map((request) => sampler.sample(request))) };
}

for (const { name: backend, precisions } of await testBackends()) {
  for (const precision of precisions) {
    test(`${backend} ${precision}: the sampler's log-probabilities are the trainer's`, async (t) => {
      const requests = requestsOf(backend === "cuda-emulated" ? 10 : 40);
      const { engine, adapter, replies } = await sampleAll(t, requests, { backend, precision });
      const examples = requests.map(({ prompt }, i) => ({ prompt, completion: replies[i].tokens }));
      const scored = (await engine.passes.score(examples, adapter, temperature)).flatMap(({ logProbs }) => [
        ...logProbs,
      ]);
      const sampled = replies.flatMap(({ logProbs }) => logProbs);
      // On the CPU both take the same sums in the same order. On a GPU each rounds attention to bf16 in its own way:
      // a few steps of 2^-8 on logits of size 4.
      assertAtMost(largestError(sampled, scored), backend.startsWith("cpu") ? 0 : 0.06, "the gap");
    });
  }
}

const variants = {
  "one row at a time": { decode: { rows: 1 } },
  "so few pages that rows are set aside": { decode: { pages: 7 } },
  "prompts filled in pieces": { decode: { rows: 5, fillTokens: 7 } },
  "several steps a call, in buckets": { decode: { steps: 8, buckets: true } },
  "one thread": { threads: 1 },
  "three threads": { threads: 3 },
};
for (const [name, options] of Object.entries(variants)) {
  test(`on the CPU, replies are the same bytes with ${name}`, async (t) => {
    const requests = requestsOf(70);
    assert.deepEqual((await sampleAll(t, requests, options)).replies, (await sampleAll(t, requests, {})).replies);
  });
}

test("a reply depends on its key, and not on its neighbours or its place", async (t) => {
  const requests = requestsOf(12);
  const { replies } = await sampleAll(t, requests, {});
  assert.deepEqual(
    (await sampleAll(t, requests.toReversed().slice(0, 5), {})).replies,
    replies.toReversed().slice(0, 5),
  );
  assert.equal(new Set(replies.map(({ tokens }) => tokens.slice(0, 6).join())).size, replies.length);
});

test("every end token of the generation config stops a reply, and is its last token", async (t) => {
  const requests = Array.from({ length: 64 }, (_, i) => ({ prompt: [1], maxNewTokens: 150, temperature: 5, key: [i] }));
  const { replies } = await sampleAll(t, requests, {});
  const stops = replies.filter(({ finishReason }) => finishReason === "stop");
  assert.deepEqual(new Set(stops.map(({ tokens }) => tokens.at(-1))), new Set([264, 266]));
  for (const { tokens, finishReason } of replies) {
    assert.ok(!tokens.slice(0, -1).some((token) => files.stopTokens.includes(token)));
    if (finishReason === "length") assert.equal(tokens.length, 150);
  }
});

test("a bad request is refused, and the others in its batch go on", async (t) => {
  const sampler = (await tinyEngine(t, files)).sampler();
  const good = { prompt: [1, 2], maxNewTokens: 3, temperature: 0, key: [] };
  const bad = [
    { prompt: [] },
    { prompt: [272] },
    { maxNewTokens: 0 },
    { maxNewTokens: 159 },
    { temperature: Number.NaN },
  ];
  const [first, ...rest] = await Promise.allSettled(
    [{}, ...bad].map((change) => sampler.sample({ ...good, ...change })),
  );
  assert.equal(first.value.tokens.length, 3);
  for (const { reason } of rest) assert.ok(reason instanceof InputError, String(reason));
});

test("a device's failure rejects every waiting reply, and the sampler works afterwards", async (t) => {
  const engine = await tinyEngine(t, files, { decode: { rows: 1 } });
  const broken = randomAdapter(files.architecture, 1);
  [...broken.matrices.values()][0].b[0] = Number.NaN;
  const adapter = await engine.adapter(broken);
  const sampler = engine.sampler(adapter);
  const request = { prompt: [1, 2], maxNewTokens: 3, temperature: 1, key: [] };
  await Promise.all(
    [1, 2].map(() =>
      assert.rejects(sampler.sample(request), { message: /sample: the logits are not finite/, code: "NOT_FINITE" }),
    ),
  );
  await adapter.write(weights);
  assert.deepEqual(await sampler.sample(request), (await sampleAll(t, [request], {})).replies[0]);
});

test("samplers and scoring share one workspace without disturbing each other", async (t) => {
  const requests = requestsOf(20);
  const { engine, adapter, replies } = await sampleAll(t, requests, {});
  const examples = [{ prompt: randomTokens(30, 5), completion: randomTokens(90, 6) }];
  const alone = await engine.passes.score(examples, adapter, 1);
  const [tuned, base] = [engine.sampler(adapter), engine.sampler()];
  const together = await Promise.all([
    Promise.all(requests.map((request) => tuned.sample(request))),
    engine.passes.score(examples, adapter, 1),
    base.sample(requests[3]),
  ]);
  assert.deepEqual(together.slice(0, 2), [replies, alone]);
  assert.notDeepEqual(together[2], replies[3]);
});

const TOOLS = randomTokens(70, "tools");

/** Plays three turns, and gives each one's reply with its prompt. `between(turn)` stands for the tool. */
async function play(sampler, index, { episode, between = () => {}, turnTokens = 12 } = {}) {
  const prompt = [...TOOLS, ...randomTokens(9, index % 3)];
  const replies = [];
  for (let turn = 0; turn < 3; turn++) {
    const maxNewTokens = turnTokens - (index % 4);
    const reply = await sampler.sample({ prompt, maxNewTokens, temperature, key: [index, turn], episode });
    replies.push({ ...reply, prompt: [...prompt] });
    prompt.push(...replies.at(-1).tokens, ...randomTokens(5 + index, index, turn));
    await between(turn);
  }
  if (episode) sampler.release(episode);
  return replies;
}

const playAll = (sampler, optionsOf) =>
  Promise.all(Array.from({ length: 7 }, (_, index) => play(sampler, index, optionsOf(index))));

async function tunedEngine(t, options) {
  const engine = await tinyEngine(t, files, { stopTokens: [], ...options });
  const adapter = await engine.adapter(weights);
  return { engine, adapter, sampler: engine.sampler(adapter) };
}

for (const { name: backend } of await testBackends()) {
  test(`${backend}: over several turns, the sampler's log-probabilities are the trainer's`, async (t) => {
    const { engine, adapter, sampler } = await tunedEngine(t, { backend });
    const episodes = [0, 1, 3].map((index) => play(sampler, index, { episode: {}, turnTokens: 6 }));
    const replies = (await Promise.all(episodes)).flat();
    const examples = replies.map(({ prompt, tokens }) => ({ prompt, completion: tokens }));
    const scores = await engine.passes.score(examples, adapter, temperature);
    const [sampled, scored] = [replies, scores].map((all) => all.flatMap(({ logProbs }) => [...logProbs]));
    // The same bounds as for one turn.
    assertAtMost(largestError(sampled, scored), backend.startsWith("cpu") ? 0 : 0.06, "the gap");
  });
}

for (const [name, options] of Object.entries({ "an ample cache": {}, ...variants })) {
  test(`on the CPU, episodes with slow tools are the same bytes as turns sampled afresh, with ${name}`, async (t) => {
    const afresh = await playAll((await tunedEngine(t)).sampler, () => ({}));
    const kept = (index) => ({ episode: {}, between: (turn) => setTimeout((7 * index + 3 * turn) % 10) });
    assert.deepEqual(await playAll((await tunedEngine(t, options)).sampler, kept), afresh);
  });
}

test("the cache outlasts a pause in which every episode waits for its tool", async (t) => {
  const { mock } = t.mock.method(Decoder.prototype, "fill");
  await play((await tunedEngine(t)).sampler, 0, { episode: {}, between: () => setTimeout(5) });
  assert.deepEqual(
    mock.calls.flatMap((call) => call.arguments[1].map(({ tokens }) => tokens.length)),
    [78, 5, 5],
  );
});

test("a tool or a reward may use the same engine between turns", async (t) => {
  const { engine, adapter, sampler } = await tunedEngine(t);
  const expected = await playAll(sampler, () => ({}));
  const request = { prompt: randomTokens(100, 8), maxNewTokens: 3, temperature, key: [] };
  const uses = [
    () => sampler.sample(request),
    () => engine.sampler().sample(request),
    () => engine.passes.score([{ prompt: request.prompt, completion: [1, 2] }], adapter, 1),
    () => engine.passes.workspace.discard(),
  ];
  for (const between of uses) assert.deepEqual(await playAll(sampler, () => ({ episode: {}, between })), expected);
});

test("an adapter that changes between turns is never mixed with its old cache", async (t) => {
  const { engine, adapter, sampler } = await tunedEngine(t);
  const trainer = new Trainer(engine, adapter);
  const start = await trainer.state();
  const between = (turn) => trainer.restore({ ...start, adapter: randomAdapter(files.architecture, 2 + turn) });
  const playWithChange = async (episode) => {
    await trainer.restore(start);
    return play(sampler, 0, { episode, between });
  };
  assert.deepEqual(await playWithChange({}), await playWithChange(undefined));
});

test("streamed tokens come as they are sampled, and make up the reply", async (t) => {
  const { sampler } = await tunedEngine(t, { decode: { steps: 4 } });
  const pieces = [];
  const onTokens = (tokens, logProbs) => pieces.push({ tokens, logProbs });
  const reply = await sampler.sample({ prompt: [1, 2], maxNewTokens: 10, temperature, key: [], onTokens });
  const slices = [0, 4, 8].map((i) => ({
    tokens: reply.tokens.slice(i, i + 4),
    logProbs: reply.logProbs.slice(i, i + 4),
  }));
  assert.deepEqual(pieces, slices);
});

test("a request that is cancelled, or whose listener throws, stops at once and leaves the others alone", async (t) => {
  const { sampler } = await tunedEngine(t, { decode: { rows: 2 } });
  const request = { prompt: TOOLS, maxNewTokens: 20, temperature, key: [] };
  const expected = await sampler.sample(request);
  const { mock } = t.mock.method(Decoder.prototype, "decode");
  const [reason, control] = [new Error("stop"), new AbortController()];
  const { signal } = control;
  const fail = () => {
    throw reason;
  };
  const changes = [{ signal, onTokens: () => control.abort(reason) }, { onTokens: fail }, { signal }, {}];
  const outcomes = await Promise.allSettled(changes.map((change) => sampler.sample({ ...request, ...change })));
  assert.deepEqual(
    outcomes.map((outcome) => outcome.reason ?? outcome.value),
    [reason, reason, reason, expected],
  );
  assert.equal(mock.callCount(), 1 + 20);
  await assert.rejects(sampler.sample({ ...request, signal }), reason);
});
