/** More cases for the op table, at the sizes where the CUDA kernels take another path, on a small card and a large one. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";
import fc from "fast-check";
import { openBackend } from "#dist/engine/device/backends.js";
import { testBackends } from "../../helpers/backends.js";
import { scratchFolder } from "../../helpers/scratch.js";
import { OP_CASES, runCase } from "../device/table.js";
import { CHAINS, checkChain } from "./chains.js";
import { withSwitch } from "./switches.js";

const LINEAR = ["linear", "linearBackward"];
const FLAT = ["attention", "attentionBackward"];

// biome-ignore format: one case a line
const PATHS = [
  ["tall blocks and several ranges of rows", LINEAR, { T: 549, K: 16, N: 40, rank: 4, parts: [[0, 16], [24, 8]], bias: true }],
  ["a long input", LINEAR, { T: 3, K: 1288, N: 24, rank: 8, parts: [[8, 16]] }],
  ["a long output", LINEAR, { T: 3, K: 24, N: 1048, rank: 8, parts: [[8, 1032]] }],
  ["several rounds of columns in a block", ["linear"], { T: 2050, K: 3, N: 261, rank: 1, parts: [[0, 261]] }],
  ["the largest rank", LINEAR, { T: 17, K: 24, N: 32, rank: 256, parts: [[0, 8], [8, 8], [16, 16]] }],
  ["slices of rows", ["linearBackward"], { T: 1350, K: 8, N: 24, rank: 256, parts: [[0, 8], [8, 8], [16, 8]] }],
  ["blocks of 32 rows", LINEAR, { T: 140, K: 264, N: 16, rank: 8, parts: [[0, 16]] }],
  ["blocks of 32 rows on 132 multiprocessors", LINEAR, { T: 99, K: 8, N: 24, rank: 256, parts: [[0, 8], [8, 8], [16, 8]] }],
  ["blocks of 64 rows on 132 multiprocessors", LINEAR, { T: 195, K: 8, N: 24, rank: 256, parts: [[0, 8], [8, 8], [16, 8]] }],
  ["few rows in two blocks", ["linear"], { T: 131, K: 24, N: 24, rank: 16, parts: [[0, 8], [16, 8]], forwardOnly: true }],
  ["few rows and a high rank", ["linear"], { T: 67, K: 296, N: 144, rank: 37, parts: [[0, 136]], forwardOnly: true }],
  ["few rows and no adapter", ["linear"], { T: 1, K: 1288, N: 136, bias: true, forwardOnly: true }],
  ["a parent in pieces", ["attentionBackward"], { groups: [[70, ...Array(11).fill(50)], [5, 3]], heads: 2, kvHeads: 1, headDim: 16 }],
  ["too many pieces", ["attentionBackward"], { groups: [[600, 400]], heads: 1, kvHeads: 1, headDim: 16, spread: 1 }],
  ["pieces in two slices of columns", ["attentionBackward"], { groups: [[3, ...Array(40).fill(13)]], heads: 2, kvHeads: 2, headDim: 144 }],
  ["a window over a parent in pieces", ["attentionBackward"], { groups: [[70, ...Array(11).fill(50)]], heads: 1, kvHeads: 1, headDim: 16, window: 20, accumulate: true }],
  ["several rounds of a wide row", ["rmsNorm", "rmsNormBackward"], { T: 2, H: 4104 }],
  ["several blocks to a row", ["rope", "ropeBackward"], { T: 2, heads: 32, kvHeads: 8, headDim: 80, gains: true }],
  ["a padded head", FLAT, { groups: [[40, 37]], heads: 1, kvHeads: 1, headDim: 80 }],
  ["a padded second slice of columns", FLAT, { groups: [[37, 35], [3]], heads: 2, kvHeads: 1, headDim: 144 }],
  ["several pages to a warp", ["pagedAttention"], { groups: [[290, 2, 1]], chunks: [290, 1], heads: 2, kvHeads: 1, headDim: 64 }],
  ["two warps and a padded head", ["pagedAttention"], { groups: [[97, 2]], chunks: [60, 37, 1], heads: 1, kvHeads: 1, headDim: 208 }],
  ["a group of over 16 heads", ["pagedAttention"], { groups: [[3, 2, 1]], chunks: [3, 1], heads: 38, kvHeads: 2, headDim: 16, masked: true }],
  ["all four warps on a small card", ["pagedAttention"], { groups: [[130, 1]], chunks: [130, 1], heads: 1, kvHeads: 1, headDim: 128 }],
  ["Qwen3's heads in a step of 128 rows", ["pagedAttention"], { groups: [[2, ...Array(128).fill(1)]], chunks: [2, 1], heads: 16, kvHeads: 8, headDim: 128 }],
  ["Qwen's vocabulary", ["logProbs"], { T: 2, H: 4, V: 151936, C: 2, temperature: 0.7, spread: 3, gradient: true }],
  ["all 32 warps", ["sample"], { T: 3, V: 32776, stops: [] }],
];

const between = (min, max) => fc.integer({ min, max });
const someOf = (item) => fc.array(item, { minLength: 1, maxLength: 3 });

/** Sizes are in units of 1 or 8, so that aligned and ragged kernels both come up. */
const linearShapes = fc
  .tuple(
    fc.constantFrom(1, 8),
    between(1, 40),
    between(1, 12),
    between(1, 36),
    someOf(fc.tuple(between(0, 2), between(1, 9))),
  )
  .map(([unit, T, K, rank, gapsAndWidths]) => {
    let N = 0;
    const parts = gapsAndWidths.map(([gap, width]) => {
      N += unit * (gap + width);
      return [N - unit * width, unit * width];
    });
    return { T, K: unit * K, N, rank, parts, bias: T % 2 === 0, forwardOnly: K % 2 === 0 };
  });

const attentionShapes = fc
  .tuple(
    someOf(someOf(between(1, 70))),
    between(1, 3),
    between(1, 5),
    between(1, 70),
    fc.boolean(),
    between(0, 150),
    fc.boolean(),
  )
  .map(([groups, heads, dim, chunk, masked, window, borrows]) => {
    return { groups, heads, kvHeads: 1, headDim: 16 * dim, chunks: [chunk, 1, 40, 1, 70], masked, window, borrows };
  });

const RANDOM = [
  [LINEAR, linearShapes],
  [[...FLAT, "pagedAttention"], attentionShapes],
];

function testPaths(deviceOf) {
  for (const [path, ops, settings] of PATHS) {
    for (const op of ops) test(`${op} with ${path}`, () => runCase(deviceOf(), "bf16", { op, settings }));
  }
}

function testRandomShapes(deviceOf) {
  for (const [ops, shapes] of RANDOM) {
    for (const op of ops) {
      const holds = fc.asyncProperty(
        shapes,
        async (settings) => void (await runCase(deviceOf(), "bf16", { op, settings })),
      );
      test(`${op} at random shapes`, () => fc.assert(holds, { seed: 1, numRuns: 6 }));
    }
  }
}

/** Follows `testPaths`, with the emulator noting each launch in `log`. */
function testVariants(deviceOf, log) {
  test("the op table launches every variant of every kernel", async () => {
    const { DECLARED, VARIANTS } = await import("./kernels.js");
    assert.deepEqual(new Set([...VARIANTS.values()].map((variant) => variant.split("<")[0])), new Set(DECLARED));
    // To save time, one case stands for all with its op and size of head.
    const keyOf = ({ op, name, settings }) => (settings.headDim ? `${op} ${settings.headDim}` : name);
    for (const opCase of new Map(OP_CASES.map((each) => [keyOf(each), each])).values())
      await runCase(deviceOf(), "bf16", opCase);
    for (const [, chain, settings] of CHAINS) await checkChain(deviceOf(), chain, settings);
    await withSwitch("FAIL", "biasAlgorithm", () =>
      runCase(
        deviceOf(),
        "bf16",
        OP_CASES.find(({ settings }) => settings.bias),
      ),
    );

    const launches = readFileSync(log, "utf8")
      .trimEnd()
      .split("\n")
      .map((line) => line.split(" "));
    assert.deepEqual(new Set(launches.map(([address]) => VARIANTS.get(address))), new Set(VARIANTS.values()));
    const decoding = launches.filter(([address]) => VARIANTS.get(address) === "paged_decode<128>");
    for (const threads of ["32", "128"])
      assert.ok(
        decoding.some((launch) => launch[1] === threads),
        `no decoding in blocks of ${threads}`,
      );
  });
}

const CARDS = { cuda: ["real"], "cuda-emulated": ["small", "large"] };

for (const { name } of await testBackends()) {
  for (const card of CARDS[name] ?? []) {
    describe(`${name}, on a ${card} card`, () => {
      const log = join(scratchFolder(), "launches");
      let device;
      before(async () => {
        process.env.RL_EMULATOR_LAUNCHES = log;
        device = await withSwitch("CARD", card, () => openBackend(name));
      });
      after(() => device?.close());
      testPaths(() => device);
      if (card !== "large") testRandomShapes(() => device);
      if (card !== "real") testVariants(() => device, log);
    });
  }
}
