/** The self-test's steps, with faults planted in the emulator. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { SHORTCUTS } from "#dist/engine/device/device.js";
import { parseArchitecture } from "#dist/engine/model/files/config.js";
import { readConfigs } from "#dist/engine/model/files/open.js";
import { targetsOf } from "#dist/engine/model/parts.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { testShapeOf } from "#dist/engine/self-test/exercise.js";
import { runTrial } from "#dist/engine/self-test/trial.js";
import { findVerdict } from "#dist/engine/self-test/verdict.js";
import { addressesOf } from "../emulator/kernels.js";
import { withSwitch } from "../emulator/switches.js";

const architectureOf = (config) =>
  parseArchitecture(
    {
      model_type: "qwen3",
      num_hidden_layers: 2,
      hidden_size: 16,
      intermediate_size: 24,
      num_attention_heads: 2,
      num_key_value_heads: 1,
      head_dim: 16,
      vocab_size: 67,
      tie_word_embeddings: true,
      attention_bias: true,
      ...config,
    },
    "the test",
  );
const TRAINING = {
  architecture: architectureOf(),
  precision: "bf16",
  lora: { rank: 4, targets: PROJECTIONS },
  trains: true,
  tokens: 32,
  rows: 4,
};
const SAMPLING = { ...TRAINING, lora: undefined, trains: false };

const trial = (shape, off) => runTrial({ backend: "cuda-emulated", threads: 1, shape, off });
const verdictOf = (shape, unwanted) => findVerdict((off) => trial(shape, off), unwanted);
/** Some layers of a parity fixture, with adapters on all their projections. */
async function blocksOf(name) {
  const { architecture } = await readConfigs(
    fileURLToPath(new URL(`../../fixtures/parity/${name}/model`, import.meta.url)),
  );
  const plan = { shape: { architecture }, decode: { fillTokens: 32, rows: 4 } };
  return {
    ...TRAINING,
    architecture: testShapeOf(plan).architecture,
    lora: { rank: 4, targets: targetsOf(architecture) },
  };
}
const JOINED = addressesOf(/^swiglu_forward<8, true>/);

for (const [name, shape] of Object.entries({
  training: TRAINING,
  "training on nf4": { ...TRAINING, precision: "nf4", lora: { rank: 1, targets: ["v_proj", "down_proj"] } },
  "training Gemma 4's blocks": await blocksOf("gemma4"),
  "training Qwen3.5's blocks": await blocksOf("qwen3_5"),
  scoring: { ...SAMPLING, trains: true },
})) {
  test(`a sound card keeps every shortcut for ${name}`, async () => {
    const { off, worst } = await verdictOf(shape);
    assert.deepEqual(off, []);
    assert.ok(worst > 0 && worst < 0.5, `rounding took ${worst} of a tolerance`);
  });
}

test("at random shapes, rounding leaves half of each tolerance unused", async () => {
  const between = (min, max) => fc.integer({ min, max });
  const shapes = fc.record({
    model_type: fc.constantFrom("llama", "qwen2", "qwen3"),
    hidden_size: between(16, 160),
    intermediate_size: between(16, 160),
    num_attention_heads: between(1, 3),
    vocab_size: between(50, 300),
    attention_bias: fc.boolean(),
    mlp_bias: fc.boolean(),
  });
  const holds = fc.asyncProperty(
    shapes,
    fc.constantFrom(1, 1, 2, 8, 17),
    fc.constantFrom(64, 128),
    async (own, rank, tokens) => {
      const lora = { rank, targets: PROJECTIONS };
      const { failure, worst } = await trial({ ...TRAINING, architecture: architectureOf(own), lora, tokens });
      assert.ok(worst < 0.5, failure ?? `rounding took ${worst} of a tolerance`);
    },
  );
  await fc.assert(holds, { seed: 1, numRuns: 4, endOnFailure: true });
});

test("turning any one shortcut off changes no bit", async () => {
  const digests = [];
  for (const off of [[], ...SHORTCUTS.map((each) => [each])]) digests.push(...(await trial(TRAINING, off)).digests);
  assert.equal(new Set(digests).size, 1);
});

// biome-ignore format: one case a line
const STEPS_DOWN = [
  ["kernels that start early lose work", "SPOIL", "earlyStart", ["early-starts"], /./],
  ["an early start is refused", "FAIL", "earlyStart", ["early-starts"], /a launch failed/],
  ["graphs lose work", "SPOIL", "graph", ["graphs"], /drew no token/],
  ["a graph is refused", "FAIL", "cudaGraphLaunch", ["graphs"], /cannot launch a graph/],
  ["a joined kernel loses work", "SPOIL", JOINED, ["joined-kernels"], /the results changed/],
  ["graphs and a joined kernel do", "SPOIL", `graph,${JOINED}`, ["graphs", "joined-kernels"], /drew no token/],
  ["all three do", "SPOIL", `earlyStart,graph,${JOINED}`, SHORTCUTS, /./],
];

for (const [fault, name, value, off, cause] of STEPS_DOWN) {
  test(`only ${off.join(" and ")} go where ${fault}`, async () => {
    const verdict = await withSwitch(name, value, () => verdictOf(SAMPLING));
    assert.deepEqual(verdict.off, off);
    assert.match(verdict.cause, cause);
  });
}

test("a shortcut that the user has turned off is never tried", async () => {
  const verdict = await withSwitch("FAIL", "cudaGraphLaunch", () => verdictOf(SAMPLING, ["graphs"]));
  assert.deepEqual([verdict.off, verdict.cause], [[], undefined]);
});

/** A kernel of each op. The emulator leaves out one of its blocks. */
const KERNELS = {
  embed: /^embed_rows/,
  rmsNorm: /^rms_norm_forward/,
  linear: /^sliced_product/,
  rope: /^rope_forward/,
  pagedAttention: /^paged_decode/,
  swiglu: /^swiglu_forward/,
  sample: /^sample_rows/,
  groupAdvantage: /^advantages_by_group/,
  attention: /^attention_forward/,
  gather: /^gather_rows/,
  logProbs: /^reduce_logits/,
  rmsNormBackward: /^rms_norm_backward/,
  linearBackward: /^lora_gradient_shares/,
  swigluBackward: /^swiglu_backward/,
  attentionBackward: /^query_gradients/,
  ropeBackward: /^rope_backward/,
  gradNorm: /^root_of_shares/,
  adamW: /^adamw_step/,
};

// biome-ignore format: one case a line
const STOPS = [
  ...Object.entries(KERNELS).map(([op, kernel]) => ["a kernel loses work", "SPOIL", addressesOf(kernel), op, /./]),
  ["cuBLASLt is 3% off", "SPOIL", "cublasLt", "linear", /y \[4, 67\] is 3.0% off the CPU's/],
  ["no kernel can be launched", "FAIL", "cudaLaunchKernelEx", "pack", /a launch failed/],
];

for (const [fault, name, value, op, message] of STOPS) {
  test(`it stops and names ${op} where ${fault}`, () =>
    withSwitch(name, value, () => assert.rejects(verdictOf(TRAINING), { name: "SelfTestError", op, message })));
}

test("where activations are kept, it also stops if their copies lose work", async () => {
  const keeping = { ...TRAINING, keeps: true };
  assert.equal((await trial(keeping)).failure, undefined);
  await withSwitch("SPOIL", addressesOf(/^copy_stored_rows<true>/), () =>
    assert.rejects(verdictOf(keeping), { name: "SelfTestError" }),
  );
});

test("it stops if the plainest path does not repeat itself", async () => {
  const attempt = async (off) => ({ digests: off ? ["a", "a", "b"] : ["a"] });
  await assert.rejects(findVerdict(attempt), { name: "SelfTestError", message: /with every shortcut off/ });
});
