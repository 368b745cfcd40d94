/** Results must not depend on the thread count or the run, and on the CPU a row's must not depend on its batch. */
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import fc from "fast-check";
import { openBackend } from "#dist/engine/device/backends.js";
import { testBackends } from "../../helpers/backends.js";
import { segmentsOf } from "./cases/segments.js";
import { headsOf, seededQkv, throughCache } from "./paging.js";
import { Rig } from "./rig.js";
import { OP_CASES, OPS, runCase } from "./table.js";

/** Large enough that the work is split between threads. */
// biome-ignore format: one case a line
const LARGE = {
  embed: { T: 301, V: 70, H: 257 },
  gather: { T: 301, n: 70, H: 257, from: "f32", to: "act", scaled: true },
  linear: { T: 101, K: 70, N: 261, rank: 8, parts: [[0, 130], [133, 128]], bias: true },
  linearBackward: { T: 101, K: 133, N: 135, rank: 8, parts: [[0, 70], [70, 65]] },
  expand: { T: 101, K: 133, N: 261, form: "nf4" },
  rmsNorm: { T: 301, H: 257, add: true },
  rmsNormBackward: { T: 301, H: 257, accumulate: true },
  rope: { T: 301, heads: 3, kvHeads: 1, headDim: 48, gains: true },
  ropeBackward: { T: 301, heads: 3, kvHeads: 1, headDim: 48, gains: true },
  attention: { groups: [[35, 40, 9, 33], [20, 5]], heads: 4, kvHeads: 2, headDim: 16 },
  attentionBackward: { groups: [[35, 100, 9], [26, 5]], heads: 24, kvHeads: 2, headDim: 16 },
  pagedAttention: { groups: [[70, 5, 3], [40, 2]], chunks: [70, 2, 1], heads: 4, kvHeads: 2, headDim: 16 },
  convolve: { groups: [[35, 40, 9], [20, 5]], W: 4, C: 528 },
  convolveBackward: { groups: [[35, 40, 9], [20, 5]], W: 3, C: 272, gated: true },
  deltaRule: { groups: [[35, [3, 40, 9], 2], [20, 5]], heads: 2, keyHeads: 1, keyDim: 16, valueDim: 128 },
  deltaRuleBackward: { groups: [[35, 40, 9], [20, 5]], heads: 2, keyHeads: 1, keyDim: 16, valueDim: 16 },
  swiglu: { T: 301, I: 257 },
  swigluBackward: { T: 301, I: 257 },
  logProbs: { T: 70, H: 33, V: 519, C: 50, temperature: 0.7, spread: 2, gradient: true },
  sample: { T: 33, V: 1031, stops: [5] },
  gradNorm: { n: 150001 },
  adamW: { n: 70001, step: 3, norm: "2", size: 1 },
};
const ROW_OPS = [
  "linear",
  "linearBackward",
  "expand",
  "rmsNorm",
  "rmsNormBackward",
  "rope",
  "ropeBackward",
  "logProbs",
  "swiglu",
  "swigluBackward",
];

function assertSameBytes(actual, expected, what) {
  assert.equal(actual.length, expected.length);
  for (const [i, { bytes }] of actual.entries()) assert.ok(bytes.equals(expected[i].bytes), `output ${i} ${what}`);
}

const between = (min, max) => fc.integer({ min, max });
const replies = fc.array(between(1, 40), { minLength: 1, maxLength: 4 });
const prompt = fc.tuple(between(1, 300), replies).map((lengths) => lengths.flat());
const prompts = fc.tuple(between(1, 16), prompt, prompt).map(([pages, ...groups]) => [32 * pages, ...groups]);

/** Long enough for several spans of keys, with prefixes that end anywhere in a page. */
const DECODING = fc.record({
  groups: fc.tuple(prompts, prompt),
  heads: between(1, 3),
  kvHeads: fc.constant(1),
  headDim: fc.constantFrom(16, 48),
  window: fc.oneof(fc.constant(0), between(1, 400)),
  chunks: fc.tuple(between(200, 512), fc.constant(512), between(260, 300), fc.constantFrom(1, 1, 7), fc.constant(1)),
  masked: fc.boolean(),
  borrows: fc.boolean(),
});

async function withRig(device, precision, use) {
  const rig = new Rig(device, precision);
  return use(rig).finally(() => rig.free());
}

async function flatResults(rig, settings, qkv) {
  const segments = segmentsOf(settings.groups);
  const op = {
    op: "attention",
    ...headsOf(settings),
    qkv: rig.input(rig.act, qkv.rows, qkv.cols, qkv.values),
    segments: rig.input("i32", segments.length, 3, segments.flat()),
    y: rig.output(rig.act, qkv.rows, settings.heads * settings.headDim),
    logSums: rig.output("f32", qkv.rows, settings.heads),
  };
  await rig.run([op]);
  return { y: await rig.read(op.y), logSums: await rig.read(op.logSums) };
}

function describeCpu(name, precision) {
  const devices = [];
  before(async () => {
    for (const threads of [1, 2, 3]) devices.push(await openBackend(name, { threads }));
  });
  after(() => Promise.all(devices.map((device) => device.close())));

  for (const [op, settings] of Object.entries(LARGE)) {
    test(`${op} gives the same bytes on 1, 2 and 3 threads`, async () => {
      const first = await runCase(devices[0], precision, { op, settings });
      for (const device of devices.slice(1)) {
        assertSameBytes(await runCase(device, precision, { op, settings }), first, "depends on the threads");
      }
    });
  }

  test("a product of any shape gives the same bytes on one thread and on many", async (t) => {
    const many = await openBackend(name, { threads: 11 });
    t.after(() => many.close());
    const upTo = (max) => fc.integer({ min: 1, max });
    // One long side at a time crosses every limit of a task, and keeps the reference cheap.
    const sizes = fc.oneof(
      fc.record({ T: upTo(400), K: upTo(12), N: upTo(70) }),
      fc.record({ T: upTo(20), K: upTo(2200), N: upTo(8) }),
      fc.record({ T: upTo(20), K: upTo(8), N: upTo(3200) }),
    );
    const ops = fc.constantFrom("linear", "linearBackward");
    const property = fc.asyncProperty(ops, sizes, upTo(5), upTo(100), async (op, size, rank, percent) => {
      const column = Math.floor(((size.N - 1) * percent) / 100);
      const opCase = { op, settings: { ...size, rank, parts: [[column, size.N - column]] } };
      const one = await runCase(devices[0], precision, opCase);
      assertSameBytes(await runCase(many, precision, opCase), one, "depends on the threads");
    });
    await fc.assert(property, { seed: 1, numRuns: 8 });
  });

  for (const op of ROW_OPS) {
    test(`a row of ${op} does not depend on its batch`, async () => {
      const batchOutputs = async (firstRow, T) => {
        const outputs = await runCase(devices[1], precision, { op, settings: { ...LARGE[op], firstRow, T } });
        return outputs.filter(({ inBatch }) => inBatch);
      };
      const whole = await batchOutputs(0, 70);
      assert.ok(whole.length > 0);
      for (const [first, count] of Object.entries({ 0: 1, 69: 1, 4: 2, 13: 5, 21: 7, 30: 33 })) {
        const part = whole.map(({ bytes }) => {
          const rowBytes = bytes.length / 70;
          return { bytes: bytes.subarray(first * rowBytes).subarray(0, count * rowBytes) };
        });
        assertSameBytes(await batchOutputs(Number(first), count), part, `differs in a batch of ${count}`);
      }
    });
  }

  for (const op of ["attention", "attentionBackward"]) {
    test(`a group in ${op} does not depend on the others`, async () => {
      const outputs = (groups, firstRow) =>
        runCase(devices[1], precision, { op, settings: { ...LARGE[op], groups, firstRow } });
      const group = [35, 40, 9];
      const among = await outputs([[7, 6], group, [70]], 0);
      const part = among.map(({ bytes }) => {
        const rowBytes = bytes.length / (13 + 84 + 70);
        return { bytes: bytes.subarray(13 * rowBytes, (13 + 84) * rowBytes) };
      });
      assertSameBytes(await outputs([group], 13), part, "depends on the other groups");
    });
  }

  for (const op of ["convolve", "deltaRule"]) {
    test(`a row of ${op} has the same bytes among segments and through slots, however it is cut up`, async () => {
      const [flat, ...others] = await Promise.all(
        [undefined, [70], [1], [13, 5, 1, 7]].map(async (chunks) => {
          const rig = new Rig(devices[1], precision);
          return OPS[op]
            .check(rig, { ...LARGE[op], ...(op === "convolve" && { C: 32 }), chunks })
            .finally(() => rig.free());
        }),
      );
      for (const each of others) assert.deepEqual(each.values, flat.values);
    });
  }

  test("pagedAttention gives the bytes of attention, however rows are batched, cut up and shared out", () => {
    const holds = fc.asyncProperty(DECODING, between(0, 2), async (settings, index) => {
      const flat = await withRig(devices[1], precision, (rig) => flatResults(rig, settings, seededQkv(rig, settings)));
      const paged = await withRig(devices[index], precision, (rig) =>
        throughCache(rig, settings, seededQkv(rig, settings)),
      );
      for (const name of ["y", "logSums"]) assert.deepEqual(paged[name].values, flat[name].values, name);
    });
    return fc.assert(holds, { seed: 1, numRuns: 4, endOnFailure: true });
  });

  test("a row of attention does not depend on where its sequence is cut into segments", () =>
    withRig(devices[1], precision, async (rig) => {
      const settings = { ...LARGE.attention, groups: [[300]] };
      const qkv = seededQkv(rig, settings);
      const cut = await flatResults(rig, { ...settings, groups: [[37, [220, 43]]] }, qkv);
      assert.deepEqual(cut.y.values, (await flatResults(rig, settings, qkv)).y.values);
    }));
}

function describeGpu(name, precision) {
  test("each op gives the same bytes twice", async (t) => {
    const device = await openBackend(name);
    t.after(() => device.close());
    for (const op of Object.keys(OPS)) {
      const opCase = OP_CASES.find((each) => each.op === op);
      const first = await runCase(device, precision, opCase);
      assertSameBytes(await runCase(device, precision, opCase), first, `of ${op} differs between runs`);
    }
  });
}

for (const { name, precisions } of await testBackends()) {
  for (const precision of precisions) {
    describe(`${name} in ${precision}`, () => (name.startsWith("cpu") ? describeCpu : describeGpu)(name, precision));
  }
}
