/** What only the CUDA back end does: graphs, refusals, and its own order of rounding. */
import assert from "node:assert/strict";
import { totalmem } from "node:os";
import { after, afterEach, beforeEach, test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { randomStream, streamWords } from "#dist/support/random.js";
import { sampleRow } from "../device/reference/sample.js";
import { Rig } from "../device/rig.js";
import { OP_CASES, runCase } from "../device/table.js";
import { withSwitch } from "./switches.js";

const device = await openBackend("cuda-emulated");
after(() => device.close());

let rig;
beforeEach(() => {
  rig = new Rig(device, "bf16");
});
afterEach(() => rig.free());

/** A program whose every pass adds 1 to `count`, and then looks up `token` in a table of two rows. */
async function counter() {
  const count = rig.state("f32", 1, 1, [0]);
  const token = rig.state("i32", 1, 1, [0]);
  const [add, gain, y] = [rig.input("bf16", 1, 1, [1]), rig.input("f32", 1, 1, [1]), rig.output("bf16", 1, 1)];
  const program = device.compile([
    { op: "rmsNorm", x: count, add, sum: count, gain, eps: 0, y },
    { op: "embed", tokens: token, weight: await rig.weight(2, 1, 1), y: rig.output("f32", 1, 1) },
  ]);
  return {
    token,
    run: (repeat) => device.run(program, { repeat }),
    count: async () => (await rig.read(count)).at(0, 0),
  };
}

test("a program's third pass is a graph, which is replayed with no further launches", async () => {
  const { run, count } = await counter();
  await withSwitch("FAIL", "cudaGraphLaunch", async () => {
    await run(2);
    await assert.rejects(run(1), { message: /^run: cannot launch a graph/ });
  });
  await withSwitch("FAIL", "cudaLaunchKernelEx", () => run(5));
  assert.equal(await count(), 7);
});

test("a failure during a capture names the op, and the next run captures again", async () => {
  const { run, count } = await counter();
  await run(2);
  await withSwitch("FAIL", "cudaLaunchKernelEx", () =>
    assert.rejects(run(1), { message: /^rmsNorm: a launch failed/ }),
  );
  await run(2);
  assert.equal(await count(), 4);
});

test("a graph reads its inputs afresh, and reports a bad one by its op", async () => {
  const { token, run } = await counter();
  await run(3);
  await device.write(token, Int32Array.of(2));
  await assert.rejects(run(2), { message: "embed: a token is out of range" });
  await device.write(token, Int32Array.of(1));
  await assert.doesNotReject(run(2));
});

test("a kernel starts early, unless it is the first or an earlier op writes what it would read meanwhile", async () => {
  const [x, y] = [rig.input("f32", 1, 8, 1), rig.output("bf16", 1, 8)];
  const gains = rig.state("f32", 3, 8, 1);
  const row = (i) => ({ ...gains, offset: gains.offset + 32 * i, rows: 1 });
  const copy = { op: "gather", x, index: rig.input("i32", 1, 1, [0]), y: row(1) };
  const norm = (gain) => ({ op: "rmsNorm", x, gain, eps: 0, y });
  await withSwitch("FAIL", "earlyStart", async () => {
    await rig.run([norm(row(0))], { repeat: 3 });
    await rig.run([copy, norm(row(1))]);
    await rig.run([copy, norm({ ...row(0), offset: gains.offset + 16 })]);
    for (const i of [0, 2]) await assert.rejects(rig.run([copy, norm(row(i))]), /rmsNorm: a launch failed/);
  });
});

test("buffers can be allocated during a run", async () => {
  const op = { op: "gradNorm", grad: rig.state("f32", 1, 2, [0, 0]), norm: rig.output("f32", 1, 1) };
  await rig.run([op]);
  await device.write(op.grad, Float32Array.of(3, 4));
  const run = device.run(device.compile(Array(1000).fill(op)), { repeat: 3 });
  for (let i = 0; i < 5000; i++) device.free(device.allocate(16));
  await run;
  await rig.expectExactly("norm", op.norm, [5]);
});

test("running out of memory says so, and leaves the device usable", async () => {
  assert.throws(() => device.allocate(device.info.freeBytes + 1), {
    message: /cannot allocate \d+ bytes on the GPU: out of memory/,
    code: "OUT_OF_MEMORY",
  });
  await (await counter()).run(1);
});

test("fp32 weights and activations are refused", async () => {
  for (const op of ["pack", "rmsNorm", "rope", "attention", "pagedAttention", "swiglu"]) {
    const opCase = OP_CASES.find((each) => each.op === op);
    await assert.rejects(runCase(device, "fp32", opCase), { message: new RegExp(`^${op}: .*must be bf16 on CUDA`) });
  }
});

test("opening gives the runtime's reason, and refuses an old card", async () => {
  const assertRefused = (message) => assert.rejects(openBackend("cuda-emulated"), { message });
  await withSwitch("FAIL", "cudaGetDeviceCount", () => assertRefused(/no usable NVIDIA GPU: the emulator was told/));
  await withSwitch("FAIL", "cudaFuncGetAttributes", () => assertRefused(/the kernels cannot be loaded/));
  await withSwitch("CAPABILITY", "7.5", () => assertRefused(/compute capability 7\.5, and 8\.0 or newer is needed/));
});

for (const [how, failure] of [
  ["cuBLASLt adds it", ""],
  ["cuBLASLt cannot add it", "biasAlgorithm"],
]) {
  test(`a large bias does not round the adapter's term away where ${how}`, async () => {
    // bf16 has steps of 0.5 near 100. The two terms of 3/16 each vanish alone, and reach the next step together.
    const one = (dtype, value) => rig.input(dtype, 1, 1, [value]);
    const parts = [{ column: 0, up: one("f32", 3 / 16) }];
    const lora = { down: one("f32", 1), parts, scale: 1, hidden: rig.output("f32", 1, 1) };
    const y = rig.output("bf16", 1, 1);
    const weight = await rig.weight(1, 1, [3 / 16]);
    const op = { op: "linear", x: one("bf16", 1), weight, bias: one("f32", 100), lora, y };
    await withSwitch("FAIL", failure, () => rig.run([op]));
    await rig.expectExactly("y", y, [100.5]);
  });
}

test("a bias that cuBLASLt cannot add is still right, also where the rows go in slices", () =>
  withSwitch("FAIL", "biasAlgorithm", async () => {
    for (const opCase of OP_CASES) if (opCase.settings.bias) await runCase(device, "bf16", opCase);
    // A slice has 32 rows at this width.
    const [T, N] = [33, 131075];
    const x = rig.input("bf16", T, 1, (_, row) => row);
    const y = rig.output("bf16", T, N);
    const ones = new Float32Array(N).fill(1);
    await rig.run([{ op: "linear", x, weight: await rig.weight(N, 1, ones), bias: rig.input("f32", 1, N, ones), y }]);
    assert.ok((await rig.read(y)).values.every((value, i) => value === 1 + Math.floor(i / N)));
  }));

test("a product with no algorithm at all is refused with its shape", () =>
  withSwitch("FAIL", "anyAlgorithm", () =>
    assert.rejects(runCase(device, "bf16", { op: "linear", settings: { T: 5, K: 33, N: 65 } }), {
      message: "linear: cuBLASLt has no algorithm for [5, 33] times [33, 65], into bf16",
    }),
  ));

test("a card with unified memory has the host's free memory, which its file cache does not use up", async () => {
  const unified = await withSwitch("CARD", "unified", () => openBackend("cuda-emulated"));
  await unified.close();
  // Opening a card makes it the emulator's own.
  await (await openBackend("cuda-emulated")).close();
  assert.ok(unified.info.freeBytes > 0 && unified.info.freeBytes <= totalmem());
});

test("sampling finds likely tokens anywhere in Qwen's vocabulary", async () => {
  const [T, V] = [12, 151936];
  const random = randomStream(["peaks"]);
  const row = Float32Array.from({ length: V }, (_, token) => (token === V - 1 || random() < 2e-4 ? 14 + random() : 0));
  const temperatures = Array.from({ length: T }, (_, i) => (i === 0 ? 0 : 0.75));
  const keys = temperatures.map((_, i) => streamWords(["peaks", i]));
  const zeros = (dtype) => rig.state(dtype, T, 1, () => 0);
  const op = {
    op: "sample",
    logits: rig.scratch("f32", T, V),
    temperatures: rig.input("f32", T, 1, temperatures),
    keys: rig.input("i32", T, 2, keys.flat()),
    stopTokens: rig.input("i32", 0, 1, []),
    logProbs: zeros("f32"),
    ...Object.fromEntries(
      ["lastPositions", "tokens", "positions", "counts", "sampled"].map((key) => [key, zeros("i32")]),
    ),
  };
  await rig.run([{ op: "gather", x: rig.input("f32", 1, V, row), index: zeros("i32"), y: op.logits }, op]);
  const expected = keys.map((key, i) => {
    const start = { token: 0, position: 0, lastPosition: 0, count: 0, temperature: temperatures[i], key };
    return sampleRow(start, { steps: 1, stopTokens: [], logitsAfter: () => row }).token;
  });
  assert.ok(new Set(expected).size > T / 2);
  await rig.expectExactly("tokens", op.tokens, expected);
});
