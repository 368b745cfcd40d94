/** Training on the activations that sampling kept, against the same training with none kept. */
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { readFloats } from "#dist/engine/device/memory.js";
import { openWeights } from "#dist/engine/model/files/open.js";
import { KeptTokens, NOWHERE } from "#dist/engine/model/kept-tokens.js";
import { microBatches } from "#dist/engine/model/micro-batches.js";
import { targetsOf } from "#dist/engine/model/parts.js";
import { sum } from "#dist/support/numbers.js";
import { checkedMetrics } from "#dist/train/grpo-metrics.js";
import { Trainer } from "#dist/train/trainer.js";
import { testBackends } from "../../helpers/backends.js";
import { assertAtMost, relativeError } from "../../helpers/compare.js";
import { LORA, randomAdapter, randomTokens, tinyEngine, tinyModel } from "../../helpers/engine.js";

const FIXTURES = fileURLToPath(new URL("../../fixtures/parity", import.meta.url));
const TEMPERATURE = 0.7;
const UPDATE = { learningRate: 0.01, weightDecay: 0, maxGradNorm: 1 };

const ids = (count, ...key) => randomTokens(count, ...key).map((token) => token % 50);

/** An engine that counts the rows which go through each op, and two trainers of equal adapters. */
async function setUp(t, files, options) {
  const rows = new Map();
  const wrap = (device) => {
    const programs = new Map();
    return {
      ...device,
      compile(ops, phase) {
        const program = device.compile(ops, phase);
        programs.set(program, new Set(ops.map(({ op, hidden }) => (op === "logProbs" && hidden ? "head" : op))));
        return program;
      },
      run(program, run) {
        const [tokens = 0, , , skipped = 0] = run?.extents ?? [];
        for (const op of programs.get(program)) rows.set(op, (rows.get(op) ?? 0) + tokens - skipped);
        return options.fails?.(programs.get(program)) ? Promise.reject(new Error("lost")) : device.run(program, run);
      },
    };
  };
  const lora = { ...LORA, targets: targetsOf(files.architecture) };
  const engine = await tinyEngine(t, files, { threads: 1, lora, kept: {}, stopTokens: [], wrap, ...options });
  const weightsOf = (seed) => randomAdapter(files.architecture, seed, lora);
  const trainerOf = async () => new Trainer(engine, await engine.adapter(weightsOf(1)));
  const [trainer, plain] = [await trainerOf(), await trainerOf()];
  return { engine, trainer, plain, rows, weightsOf, sampler: engine.sampler(trainer.adapter, true) };
}

/** One example of `turns` replies, with a tool's tokens between them. It is undefined if it was cancelled. */
async function play(sampler, prompt, { length, turns = 1, isCancelled, temperature = TEMPERATURE }, key) {
  const [episode, cancelling] = [turns > 1 ? {} : undefined, new AbortController()];
  const example = { prompt, completion: [], mask: [], sampledLogProbs: [] };
  const { signal } = cancelling;
  const onTokens = () => isCancelled && cancelling.abort();
  for (let turn = 0; turn < turns; turn++) {
    const result = turn > 0 ? ids(5, "result", ...key) : [];
    const request = { prompt: [...prompt, ...example.completion, ...result], maxNewTokens: length, temperature };
    const reply = await sampler
      .sample({ ...request, key: [...key, turn], episode, signal, onTokens })
      .catch((error) => {
        if (!signal.aborted) throw error;
      });
    if (!reply) return undefined;
    example.completion.push(...result, ...reply.tokens);
    example.mask.push(...result.map(() => false), ...reply.tokens.map(() => true));
    example.sampledLogProbs.push(...reply.logProbs);
  }
  if (episode) sampler.release(episode);
  return example;
}

async function sampleGroups(sampler, groups, round = 0) {
  const played = groups.map(({ shared = 0, own, replies }, g) => {
    const prompt = [...ids(shared, "tools"), ...ids(own, "question", round, g)];
    return Promise.all(replies.map((reply, i) => play(sampler, prompt, reply, [round, g, i])));
  });
  return (await Promise.all(played)).flatMap((examples, g) => (groups[g].isDropped ? [] : examples.filter(Boolean)));
}

async function step(trainer, examples, temperature = TEMPERATURE) {
  const objective = (example, logProbs) => ({
    loss: 0,
    weights: logProbs.map((_, i) => Math.sin(i + examples.indexOf(example))),
  });
  const result = await trainer.accumulate(examples, objective, temperature);
  return { ...result, gradient: await readFloats(trainer.adapter.device, trainer.gradient.flat) };
}

const between = (min, max) => fc.integer({ min, max });
const rarely = fc.constantFrom(false, false, false, true);
const reply = fc.record({
  length: between(1, 18),
  turns: fc.constantFrom(1, 1, 2),
  isCancelled: rarely,
  temperature: fc.constantFrom(...Array(10).fill(TEMPERATURE), 0, 1),
});
const group = fc.record({
  shared: fc.constantFrom(0, 3, 66),
  own: between(1, 20),
  replies: fc.array(reply, { minLength: 1, maxLength: 4 }),
  isDropped: rarely,
});

/** What may happen between sampling and training. Both trainers' adapters must stay equal. */
const EVENTS = {
  nothing() {},
  reference: ({ trainer }, examples) => trainer.score(examples, undefined, TEMPERATURE),
  validation: ({ engine, trainer }) => play(engine.sampler(trainer.adapter), ids(9, "held out"), { length: 4 }, []),
  checkpoint: ({ trainer }) => trainer.state(),
  async otherAdapter({ engine, weightsOf }, [{ prompt = [1] } = {}]) {
    await play(engine.sampler(await engine.adapter(weightsOf(2)), true), prompt, { length: 4 }, []);
  },
  resume: ({ trainer, plain, weightsOf }) =>
    Promise.all([trainer, plain].map(async (each) => each.restore({ ...(await each.state()), adapter: weightsOf(3) }))),
};

const scenario = fc.record({
  kept: fc.record({
    tokens: fc.oneof(fc.constant(1024), between(0, 250)),
    heads: fc.oneof(fc.constant(1024), between(0, 60)),
    headRows: between(1, 20),
  }),
  decode: fc.record({ rows: between(1, 8), pages: between(6, 20), fillTokens: between(8, 100), steps: between(1, 3) }),
  passes: fc.record({ tokens: between(128, 200), recompute: fc.constantFrom(...Array(7).fill(false), true) }),
  keepAll: rarely,
  rounds: fc.array(fc.array(group, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 2 }),
  event: fc.constantFrom("nothing", "reference", "reference", ...Object.keys(EVENTS)),
  temperature: fc.constantFrom(TEMPERATURE, TEMPERATURE, TEMPERATURE, 1),
});

for (const [seed, family] of readdirSync(FIXTURES).entries()) {
  test(`${family} trains to the same bytes, whatever share of its activations is kept`, async (t) => {
    const files = await openWeights(join(FIXTURES, family, "model"));
    const property = fc.asyncProperty(scenario, async ({ rounds, event, temperature, keepAll, passes, ...sizes }) => {
      const all = await setUp(t, files, { ...sizes, passes: { ...passes, keepAll } });
      const examples = [];
      for (const [i, groups] of rounds.entries()) examples.push(...(await sampleGroups(all.sampler, groups, i)));
      await EVENTS[event](all, examples);
      for (let update = 0; update < 2; update++) {
        assert.deepEqual(await step(all.trainer, examples, temperature), await step(all.plain, examples, temperature));
        for (const each of [all.trainer, all.plain]) await each.update(UPDATE);
      }
    });
    await fc.assert(property, { seed, numRuns: Number(process.env.RL_TRAIN_TEST_RUNS ?? 3), endOnFailure: true });
  });
}

const files = await tinyModel();
const replies = (...lengths) => lengths.map((length) => ({ length }));
const GROUPS = [
  { shared: 66, own: 20, replies: [...replies(30, 9, 22), { length: 11, turns: 3 }] },
  { shared: 66, own: 7, replies: replies(17, 28, 1, 25) },
];
const PASSES = { tokens: 136 };

test("with room for all, training runs no layer and no head forward; with less, it runs what is missing", async (t) => {
  const forwardRows = async (kept) => {
    const { trainer, plain, sampler, rows } = await setUp(t, files, { kept, passes: PASSES });
    const examples = await sampleGroups(sampler, GROUPS);
    rows.clear();
    const result = await step(trainer, examples);
    const counts = [rows.get("attention") ?? 0, rows.has("head")];
    assert.deepEqual(result, await step(plain, examples));
    return counts;
  };
  assert.deepEqual(await forwardRows({}), [0, false]);
  const [all, hasHead] = await forwardRows({ tokens: 0 });
  assert.ok(all > 200 && !hasHead);
  for (const tokens of [50, 120, 170]) {
    const [left] = await forwardRows({ tokens });
    // What is lost is the rounding to 8 rows, and a younger group's prompt.
    assert.ok(left >= all - tokens - 16 && left <= all - tokens + 24, `${left} of ${all} rows with ${tokens} kept`);
  }
});

test("taking the store's pages ahead spoils nothing that is kept", async (t) => {
  const wide = await tinyModel({ intermediate: 4096 });
  const { trainer, plain, sampler, rows } = await setUp(t, wide, { passes: PASSES });
  const examples = await sampleGroups(sampler, GROUPS);
  assert.ok(trainer.engine.plan.bytes.kept > 2 ** 24 && rows.has("stash"));
  assert.deepEqual(await step(trainer, examples), await step(plain, examples));
});

test("when other programs take the host's memory, the store gives its own back, and grows again later", async (t) => {
  const { engine, trainer, plain, sampler, rows } = await setUp(t, files, { passes: PASSES });
  const { device } = engine.model;
  const discard = t.mock.method(device, "discard");
  /** Gives whether the step computed any layer again. Free memory is judged against what was free at the start. */
  const stepWith = async (freeAtStart, round) => {
    device.info.freeBytes = freeAtStart;
    const examples = await sampleGroups(sampler, GROUPS, round);
    rows.clear();
    const result = await step(trainer, examples);
    const isComputed = rows.has("attention");
    assert.deepEqual(result, await step(plain, examples));
    for (const each of [trainer, plain]) await each.update(UPDATE);
    return [isComputed, discard.mock.callCount()];
  };
  assert.deepEqual(await stepWith(0, 0), [false, 0]);
  assert.deepEqual(await stepWith(2 ** 50, 1), [true, 1]);
  assert.deepEqual(await stepWith(0, 2), [false, 1]);
});

test("a sampler whose replies are not trained on stores nothing", async (t) => {
  const { engine, trainer, rows } = await setUp(t, files, {});
  await sampleGroups(engine.sampler(trainer.adapter), GROUPS);
  assert.deepEqual([rows.has("sample"), rows.has("stash")], [true, false]);
});

test("after a run that failed, nothing is taken for kept", async (t) => {
  let left = 3;
  const { trainer, plain, sampler } = await setUp(t, files, { fails: (ops) => ops.has("sample") && left-- === 0 });
  await assert.rejects(sampleGroups(sampler, GROUPS), /lost/);
  const examples = await sampleGroups(sampler, GROUPS);
  assert.deepEqual(await step(trainer, examples), await step(plain, examples));
});

test("no two tokens have one slot, and older sequences are kept whole", () => {
  const lists = fc.array(fc.array(fc.nat(2), { minLength: 1, maxLength: 6 }), { minLength: 1, maxLength: 5 });
  const property = fc.property(lists, fc.nat(20), (completions, room) => {
    const kept = new KeptTokens({ heads: 0, hasSlot: (slot) => slot < room });
    const examples = completions.map((completion, i) => ({ prompt: [10 + i], completion: [...completion, 0] }));
    const last = examples.map(() => kept.root);
    for (let at = 0; at < 7; at++) {
      for (const [i, example] of examples.entries()) {
        if (at >= example.completion.length) continue;
        last[i] = kept.add(last[i], [...example.prompt, ...example.completion][at]);
        kept.claimSlot(last[i], example);
      }
    }
    const { slots } = kept.placesOf(microBatches(examples, 100)[0]);
    const count = Math.min(room, slots.length);
    assert.deepEqual(new Set(slots.slice(0, count)), new Set(Array(count).keys()));
    assert.ok(slots.slice(count).every((slot) => slot === NOWHERE));
  });
  fc.assert(property, { seed: 1 });
});

const narrow = await tinyModel({ hidden: 16, intermediate: 16, heads: 1, kvHeads: 1 });

for (const { name: backend } of await testBackends()) {
  test(`${backend} trains on kept activations, and sampler_gap still shows a wrong sampler`, async (t) => {
    const { trainer, plain, sampler, rows } = await setUp(t, narrow, { backend, passes: { tokens: 16 } });
    const examples = await sampleGroups(sampler, [{ own: 10, replies: replies(5, 4, 5, 4) }]);
    rows.clear();
    const kept = await step(trainer, examples);
    const isCpu = backend.startsWith("cpu");
    assert.equal(rows.get("attention"), isCpu ? undefined : 9 + 5);
    assert.deepEqual(
      kept.scores.map(({ isUnchecked }) => isUnchecked === true),
      [false, !isCpu, !isCpu, !isCpu],
    );
    // On a GPU the two passes round apart, by 2^-9 at each of a few dozen ops.
    const error = relativeError(kept.gradient, (await step(plain, examples)).gradient);
    assertAtMost(error, isCpu ? 0 : 0.03, "the gradient's error");

    // A wrong kernel would move the sampler's log-probabilities and all that rests on its work alike.
    const off = (values, isOff) => Float32Array.from(values, (value) => value - (isOff ? 1 : 0));
    const episodes = [{ reply: {}, terms: {}, grade: {} }];
    const batch = {
      groups: [],
      sampled: [{ episodes }],
      advantages: [],
      examples: examples.map((example) => ({ sampledLogProbs: off(example.sampledLogProbs, true) })),
    };
    const scores = kept.scores.map((each) => ({ ...each, logProbs: off(each.logProbs, each.isUnchecked) }));
    assert.equal(sum(scores.map(({ logProbs }) => logProbs.length)), kept.tokens);
    const check = () => checkedMetrics(batch, { ...kept, scores }, { temperature: 1 });
    assert.throws(check, /sampler_gap is (0\.9|1\.0)/);
  });
}
