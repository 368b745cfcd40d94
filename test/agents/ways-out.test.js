/** Nothing that a policy can do to an episode earns more than playing it badly, and a dead back end stops the work. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate } from "node:timers/promises";
import { z } from "zod";
import { Agent } from "#dist/agents/agent.js";
import { Fault } from "#dist/index.js";
import { parseConfig } from "#dist/run/config/file.js";
import { openTask } from "#dist/run/task.js";
import { rollGroup } from "#dist/tasks/group.js";
import { openRewards } from "#dist/tasks/rewards.js";
import { numberedProblems } from "../data/helpers.js";
import { call, play, questions, scripted, toolWith } from "../helpers/episodes.js";
import { fileWith, scratchFolder } from "../helpers/scratch.js";

const [problem] = await numberedProblems(1, 7);
const RUNS_ON = { reply: async () => ({ text: "la la", finishReason: "length", tokenCount: 9 }) };
const ANSWER = "Final Answer: 7";

/** Gives a function that plays a training group, with an episode of each of `models`. */
async function rollerOf(t, settings, models) {
  const config = parseConfig({ model: { base_model: "none" }, ...settings });
  const plain = await openTask("math", config);
  const task = { ...plain, agent: await Agent.open(plain, config) };
  t.after(() => task.agent.close());
  const scorer = await openRewards(config, task);
  const model = { reply: (messages, options) => models[options.key[1]].reply(messages, options) };
  const options = { model, task, scorer, problem, size: models.length, key: [], training: true };
  return async () => (await rollGroup(options)).episodes;
}
const groupOf = async (...args) => (await rollerOf(...args))();
const rewardsOf = async (...args) => (await groupOf(...args)).map(({ reward }) => reward);

/** Each wrong guess costs 1, and the fourth ends the game. */
const guessing = (more = {}) => ({
  start: () => ({ state: { steps: 0 } }),
  step(state, { reply }) {
    if (reply === "odd") throw new Error("cannot read that");
    state.won = reply === "7";
    return { observation: "No.", reward: state.won ? 0 : -1, done: state.won || ++state.steps === 4 };
  },
  tools: [toolWith(() => "ok")],
  ...more,
});
const WINS_LATE = scripted("1", "2", "3", "7");

test("running on, stalling with tools or breaking a step costs as much as losing, alone and in a group", async (t) => {
  const environment = { module: guessing() };
  const stalls = scripted(...Array(7).fill(call("t")), "1");
  const ways = [RUNS_ON, scripted(call("t")), stalls, scripted("1", "odd")];
  assert.deepEqual(await rewardsOf(t, { environment }, [WINS_LATE, ...ways]), [-3, -4, -4, -4, -4]);
  for (const way of ways) assert.equal((await play(way, { environment })).summary.score, -4);
});

test("steps that were not played earn nothing, win nothing, and need not be answered", async (t) => {
  const surviving = guessing({
    step: (state) => ({ observation: "On.", reward: 1, done: ++state.steps === 2 }),
    succeeded: ({ steps }) => steps === 2,
  });
  const [sample] = (await play(RUNS_ON, { environment: { module: surviving } })).samples;
  assert.deepEqual([sample.reward, sample.correct, sample.episode.unplayed_costs], [0, false, undefined]);

  const strict = guessing({ step: (_, { reply }) => ({ reward: -JSON.parse(reply), done: true }) });
  const settings = { environment: { module: strict }, episode: { max_faults: 0 } };
  assert.deepEqual(await rewardsOf(t, settings, [scripted("2"), scripted("5"), RUNS_ON]), [-2, -5, -5]);
});

test("an episode that makes a tool time out ranks last, whatever the rewards make of it", async (t) => {
  const settings = { tools: [toolWith(() => new Promise(() => {}))], episode: { timeout_seconds: 0.02 } };
  const hangs = scripted(`${ANSWER}\n${call("t")}`);
  const models = [scripted(ANSWER), scripted("Final Answer: 1"), hangs];
  assert.deepEqual(await rewardsOf(t, settings, [scripted(ANSWER), hangs]), [1, 0]);
  for (const [module, expected] of [
    [({ completion }) => -completion.length, [-15, -15, -15]],
    [({ completion }) => (completion.match(/\d/)[0] === "7" ? 1 : -1), [1, -1, -1]],
  ]) {
    assert.deepEqual(await rewardsOf(t, { ...settings, rewards: [{ module }] }, models), expected);
  }
});

const UNRULY = fileWith(
  "tools.mjs",
  `import { setTimeout } from "node:timers/promises";
  import { z } from "zod";
  const runs = { ok: () => 1, wait: () => setTimeout(500), crash: () => process.exit(1), spin() { for (;;); } };
  export default Object.entries(runs).map(([name, run]) => ({ name, description: "", parameters: z.object({}), run }));`,
);

test("a call that crashes or blocks its module fails, and one that waited behind it is only left out", async (t) => {
  await Promise.all(
    ["crash", "spin"].map(async (name) => {
      const models = [scripted(call(name)), scripted(call("ok"), ANSWER)];
      const episodes = await groupOf(t, { tools: [UNRULY], episode: { timeout_seconds: 2 } }, models);
      const outcomes = episodes.map(({ reward, reply }) => [reward, reply.transcript.ending]);
      assert.deepEqual(
        outcomes,
        [
          [0, "failed"],
          [null, "fault"],
        ],
        name,
      );
    }),
  );
});

test("a module that dies under several calls fails none of them, and the call that ends it again is found", async (t) => {
  const models = [scripted(call("wait"), ANSWER), scripted(call("crash"))];
  const roll = await rollerOf(t, { tools: [UNRULY] }, models);
  const rewards = async () => (await roll()).map(({ reward }) => reward);
  assert.deepEqual(await rewards(), [null, null]);
  assert.deepEqual(await rewards(), [1, 0]);
});

test("a call that is late because another blocks its module does not fail", async (t) => {
  const models = [scripted(call("wait"), ANSWER), scripted(call("spin"))];
  assert.deepEqual(await rewardsOf(t, { tools: [UNRULY], episode: { timeout_seconds: 1 } }, models), [null, null]);
});

test("an environment can say that a failure is not the policy's", async (t) => {
  const module = guessing({ step: () => Promise.reject(new Fault("the simulator is down")) });
  assert.deepEqual(await rewardsOf(t, { environment: { module } }, [scripted("7")]), [null]);
});

test("a tool that gives only errors stops the work, unless they are plainly the model's", async () => {
  const data = { test: questions(60) };
  const down = toolWith((_, { row }) => Promise.reject(new Error(`503 for order ${row.n}`)), "shop");
  const shopping = scripted(call("shop"), ANSWER);
  const stopped = /tool shop gave nothing but errors in 51 episodes in a row; the last was: 503 .*resume: true/;
  await assert.rejects(play(shopping, { data, tools: [down] }), stopped);
  await assert.rejects(play(shopping, { data, environment: { module: guessing({ tools: [down] }) } }), stopped);

  const picky = toolWith((_, { row }) => row.n % 30 === 0 || Promise.reject(new Error("no such order")), "shop");
  for (const [model, settings] of [
    [shopping, { tools: [picky] }],
    [shopping, { tools: [down], episode: { max_tool_errors: null } }],
    [shopping, { tools: [{ ...down, parameters: z.object({ order: z.int() }) }] }],
    [scripted(call("calculator", { expression: "1 +" }), ANSWER), { tools: ["calculator"] }],
    [scripted(call("shop").repeat(8), call("shop").repeat(8), ANSWER), { tools: [down], data: { test: questions(5) } }],
  ]) {
    assert.equal((await play(model, { data, ...settings })).summary.accuracy, 1);
  }
});

test("an evaluation that an outage stopped keeps only the episodes from before it", async () => {
  let [calls, isDown] = [0, true];
  const tools = [
    toolWith(() => setImmediate().then(() => (++calls > 2 && isDown ? Promise.reject(new Error("fetch failed")) : 7))),
  ];
  const model = scripted(call("t"), (messages) => `Final Answer: ${messages.at(-1).content}`);
  const settings = { data: { test: questions(8) }, tools, episode: { max_tool_errors: 5, concurrency: 1 } };
  const out = scratchFolder();
  await assert.rejects(play(model, settings, { out }), /nothing but errors/);
  [calls, isDown] = [0, false];
  assert.deepEqual([(await play(model, settings, { out })).summary.accuracy, calls], [1, 6]);
});
