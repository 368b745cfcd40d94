/** Loading an engine on an emulated card, whose trials run in processes of their own. */
import assert from "node:assert/strict";
import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { planMemory } from "#dist/engine/sampling/memory-plan.js";
import { testShapeOf } from "#dist/engine/self-test/exercise.js";
import { retestCard } from "#dist/engine/self-test/self-test.js";
import { runApart } from "#dist/engine/self-test/trial.js";
import { tinyModel } from "../../helpers/engine.js";
import { scratchFolder } from "../../helpers/scratch.js";
import { withSwitch } from "../emulator/switches.js";

const files = await tinyModel();

beforeEach(() => {
  process.env.XDG_CACHE_HOME = scratchFolder();
  delete process.env.RL_TRAIN_CUDA_OFF;
});

async function open(t, precision = "bf16") {
  const device = await openBackend("cuda-emulated");
  t.after(() => device.close());
  const workload = { sequenceTokens: 16, replies: 1 };
  return { device, plan: planMemory(files.architecture, workload, device.info, { precision, memory_budget: null }) };
}

/** Loads an engine and samples from it for long enough to take a graph. */
async function load(t, precision) {
  const { device, plan } = await open(t, precision);
  const [infos, warnings] = [[], []];
  const observer = { info: (text) => infos.push(text), warn: (text) => warnings.push(text) };
  const engine = await Engine.load(device, { ...files, stopTokens: [] }, plan, observer);
  const reply = await engine.sampler().sample({ prompt: [1, 2, 3], maxNewTokens: 4, temperature: 1, key: [0] });
  return { isTested: infos.length > 0, warnings, reply, device, plan };
}

test("a verdict is kept for its card and shape, until it is damaged or the card is tested again", async (t) => {
  const { isTested, warnings, device, plan } = await load(t);
  assert.deepEqual([isTested, warnings], [true, []]);
  assert.equal((await load(t)).isTested, false);

  // Each of these is tested afresh, and so meets the fault.
  const meetsFault = (work) => withSwitch("SPOIL", "cublasLt", () => assert.rejects(work(), { op: "linear" }));
  await meetsFault(() => load(t, "int8"));
  await meetsFault(() => withSwitch("CARD", "large", () => load(t)));
  process.env.CUDA_LAUNCH_BLOCKING = "1";
  await meetsFault(() => load(t));
  delete process.env.CUDA_LAUNCH_BLOCKING;
  const folder = join(process.env.XDG_CACHE_HOME, "rl-train", "self-test");
  const kept = () => readdirSync(folder, { recursive: true }).filter((name) => name.endsWith(".json"));
  assert.equal(kept().length, 1);
  writeFileSync(join(folder, kept()[0]), "{}");
  await meetsFault(() => load(t));
  await meetsFault(() => retestCard(device.card, 1, testShapeOf(plan)));
  assert.deepEqual(kept(), []);
});

test("where graphs end their process, the job goes on without them, says so once, and gives the same reply", async (t) => {
  const [first, second] = await withSwitch("FAIL", "graphProcess", async () => [await load(t), await load(t)]);
  assert.match(first.warnings.join("|"), /^[^|]*without graphs \(otherwise its process ended with 139\)[^|]*$/);
  assert.deepEqual([second.isTested, second.warnings], [false, []]);
  process.env.XDG_CACHE_HOME = scratchFolder();
  assert.deepEqual(first.reply, (await load(t)).reply);
});

test("RL_TRAIN_CUDA_OFF turns shortcuts off with no warning, and refuses other names", async (t) => {
  process.env.RL_TRAIN_CUDA_OFF = "Graphs, early-starts";
  assert.deepEqual((await withSwitch("FAIL", "cudaGraphLaunch,earlyStart", () => load(t))).warnings, []);
  process.env.RL_TRAIN_CUDA_OFF = "graph";
  await assert.rejects(load(t), { name: "InputError", message: /has "graph". It takes any of: early-starts, graphs/ });
});

test("a trial that runs out of time has failed", async (t) => {
  const trial = { backend: "cuda-emulated", threads: 1, shape: testShapeOf((await open(t)).plan), off: [] };
  assert.match((await runApart(trial, 0.001)).failure, /did not end/);
});

test("a card that admits no second process is tested in this one", async (t) => {
  const trial = { backend: "cuda-emulated", threads: 1, shape: testShapeOf((await open(t)).plan), off: [] };
  // The other process has its copy of the environment once the call returns.
  process.env.RL_EMULATOR_FAIL = "cudaGetDeviceCount";
  const outcome = runApart(trial, 600);
  delete process.env.RL_EMULATOR_FAIL;
  assert.equal((await outcome).digests.length, 3);
});

test("running out of memory is no verdict on the card", async (t) => {
  const shape = testShapeOf((await open(t)).plan);
  const huge = { ...shape, architecture: { ...shape.architecture, vocab: 2 ** 26 } };
  await assert.rejects(
    runApart({ backend: "cuda-emulated", threads: 1, shape: huge, off: [] }, 600),
    /needs more memory/,
  );
});

test("a trial that is killed from outside is no verdict on the card", async (t) => {
  const trial = { backend: "cuda-emulated", threads: 1, shape: testShapeOf((await open(t)).plan), off: [] };
  const env = process.env;
  process.env = { ...env, NODE_OPTIONS: "--import=data:text/javascript,process.kill(process.pid,9)" };
  const outcome = runApart(trial, 600);
  process.env = env;
  await assert.rejects(outcome, /stopped by SIGKILL. The host may have run out of memory/);
});

test("where the CPU's first kernels cannot be had, the card is compared with others", async (t) => {
  const env = process.env;
  process.env = { ...env, RL_TRAIN_CPU_KERNELS: "absent" };
  t.after(() => {
    process.env = env;
  });
  assert.deepEqual((await load(t)).warnings, []);
});
