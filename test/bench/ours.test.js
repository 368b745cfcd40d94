/** The replay hook on the real CLI. `measureCase` itself fails unless every completion has its planned length. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { mean, sum } from "#dist/support/numbers.js";
import { measureCase } from "../../bench/measure.js";
import { openCaseModel } from "../../bench/models.js";
import { planJob } from "../../bench/plan.js";
import { runOurs } from "../../bench/sides/ours.js";
import { PEERS } from "../../bench/sides/peers.js";
import { scratchFolder } from "../helpers/scratch.js";
import { writeTinyChatModel } from "../helpers/tiny-chat-model.js";

process.env.XDG_CACHE_HOME = scratchFolder();
const ceilings = () => ({ flops: 1e15, bandwidth: 1e15 });
const OPTIONS = { device: "cpu", threads: 1, problems: "generated", ceilings, log() {} };
const measure = async (spec) => (await measureCase({ model: "tiny", peers: [], ...spec }, OPTIONS)).sides.ours;

test("GRPO replays its lengths, a warm-up step is not counted, and a peer's short cuts are recorded", async (t) => {
  t.mock.method(PEERS.trl, "version", async () => "1");
  const run = t.mock.method(PEERS.trl, "run", async () => ({ seconds: 1 }));
  const spec = { work: "grpo", model: "tiny", prompts: 2, generations: 2, limit: 8, meanLength: 5, warmUp: 1 };
  const recorded = { trl: { version: "1", settings: { batch: 4 }, tried: [], isBorrowed: true } };
  const { ours, trl } = (await measureCase({ ...spec, peers: ["trl"] }, { ...OPTIONS, coldPeers: true, recorded }))
    .sides;
  assert.deepEqual([ours.tokens, ours.firstStep > 0], [20, true]);
  assert.deepEqual([trl.tokens, trl.isCold, trl.isBorrowed], [20, true, true]);
  const [job, settings] = run.mock.calls[0].arguments;
  assert.deepEqual([job.steps.length, job.untimedSteps, settings], [1, 0, { batch: 4 }]);
});

test("GRPO with tools replays its turns, and trains only their sampled tokens", async () => {
  const spec = { work: "grpo", model: "tiny", prompts: 2, generations: 2, turns: 3, limit: 70 };
  const [groups] = (await planJob(spec, await openCaseModel(spec), OPTIONS)).steps;
  assert.ok(groups.every(({ scripts, inserted }) => scripts[0].length === 3 && inserted[0] > 0));
  assert.equal((await measure(spec)).tokens, sum(groups.flatMap(({ lengths }) => lengths)));
});

test("SFT trains the planned tokens, and generate samples them", async () => {
  assert.ok((await measure({ work: "sft", batch: 2, steps: 1 })).tokens > 2);
  assert.equal((await measure({ work: "generate", limit: 5, meanLength: 5 })).tokens, 5);
});

test("replay goes on past end tokens", async () => {
  // All but one of this model's tokens end a reply.
  const config = { eos_token_id: Array.from({ length: 268 }, (_, i) => i + 1) };
  const files = await openModelFolder(await writeTinyChatModel(scratchFolder(), { config }));
  const job = await planJob({ work: "eval", problems: 3, limit: 12 }, files, OPTIONS);
  assert.deepEqual((await runOurs(job)).lengths, [job.steps[0].flatMap(({ lengths }) => lengths)]);
  assert.deepEqual((await runOurs({ ...job, replay: false })).lengths, [[1, 1, 1]]);
});

test("long prompts have about the length that is asked for", async () => {
  const spec = { work: "grpo", model: "tiny", prompts: 2, generations: 2, limit: 4, promptTokens: 600 };
  const { steps } = await planJob(spec, await openCaseModel(spec), OPTIONS);
  const excess = mean(steps[0].map(({ prompt }) => prompt.length)) - 600;
  // Words are added four at a time, and none has five tokens.
  assert.ok(excess >= 0 && excess < 20, `${excess}`);
});
