import assert from "node:assert/strict";
import { test } from "node:test";
import { z } from "zod";
import { playEpisode } from "#dist/agents/episode.js";
import { engineModel } from "#dist/chat/engine-model.js";
import { Fault } from "#dist/index.js";
import { openQwen3, user } from "../engine/text/helpers.js";
import { barrier, call, play, questions, resultsOf, scripted, toolWith } from "../helpers/episodes.js";
import { assertRefused } from "../helpers/refusals.js";

const ANSWER = "Final Answer: 7";
const only = async (...args) => (await play(...args)).samples[0];

test("the model acts, sees each result in order, and is judged by its last reply", async () => {
  const calls = call("calculator", { expression: "3+4" }) + call("json");
  const model = scripted(`Final Answer: 1\n${calls}`, (messages) => `Final Answer: ${messages.at(-2).content}`);
  const { samples, summary } = await play(model, { tools: ["calculator", toolWith(() => ({ n: 1n }), "json")] });
  assert.deepEqual([resultsOf(samples[0]), samples[0].completion], [["7", '{"n":"1"}'], ANSWER]);
  assert.deepEqual([summary.accuracy, summary.mean_tokens], [1, 2]);
  assert.deepEqual(summary.episodes, {
    faults: 0,
    mean_turns: 2,
    mean_tool_calls: 2,
    tool_use_share: 1,
    tool_error_share: 0,
    turn_limit_share: 0,
  });
});

test("a bad call or a tool's error goes back to the model as text", async () => {
  const calls = [
    "<tool_call>{oops</tool_call>",
    call("nope"),
    call("calculator", { expression: 1 }),
    call("t"),
    call("t"),
  ];
  const failing = toolWith(() => Promise.reject(new Error("no such city")));
  const sample = await only(scripted(calls.join(""), ANSWER), {
    tools: ["calculator", failing],
    episode: { max_calls_per_turn: 4 },
  });
  assert.deepEqual(resultsOf(sample), [
    "Error: the call cannot be read: it is not valid JSON.",
    'Error: there is no tool "nope". Use: calculator, t.',
    "Error: wrong arguments. expression: Invalid input: expected string, received number",
    "Error: no such city",
    "Error: not run, as a turn may make only 4 calls.",
  ]);
  assert.equal(sample.reward, 1);
});

test("turns and results are limited, and the last turn's calls are not run", async () => {
  let runs = 0;
  const tools = [toolWith(() => `${++runs}23🙂567`)];
  const sample = await only(scripted(call("t")), { tools, episode: { max_turns: 3, max_result_characters: 4 } });
  assert.deepEqual(resultsOf(sample), ["123\n[5 more characters]", "223\n[5 more characters]"]);
  assert.deepEqual([runs, sample.episode.ending, sample.finish_reason], [2, "turn_limit", "length"]);
});

test("64 episodes wait for their tools side by side, and one that is slow holds up no other", async () => {
  const model = scripted(call("t"), call("t"), ANSWER);
  const data = { test: questions(64) };
  assert.equal((await play(model, { data, tools: [toolWith(barrier(64))] })).summary.accuracy, 1);

  const othersDone = barrier(2);
  const observer = { progress: ({ done }) => done === 63 && othersDone() };
  const slow = toolWith((_, { row }) => row.n === 0 && othersDone());
  assert.equal((await play(scripted(call("t"), ANSWER), { data, tools: [slow] }, { observer })).summary.accuracy, 1);
});

test("episode.concurrency bounds the calls in flight", async () => {
  let [running, most] = [0, 0];
  const together = barrier(3);
  const tool = toolWith(async () => {
    most = Math.max(most, ++running);
    await together();
    running--;
  });
  await play(scripted(call("t"), ANSWER), { data: { test: questions(9) }, tools: [tool], episode: { concurrency: 3 } });
  assert.equal(most, 3);
});

test("a Fault leaves the episode out of every score, unseen by the rewards, and a time-out scores as no answer", async () => {
  const [seen, warnings] = [[], []];
  let isAborted = false;
  const tool = toolWith((_, { row, signal }) => {
    if (row.n === 1) throw new Fault("the database is down");
    signal.onabort = () => {
      isAborted = true;
    };
    return row.n === 0 ? new Promise(() => {}) : "";
  });
  const rewards = [{ type: "accuracy" }, { module: ({ row }) => seen.push(row.n) && 1 }];
  const { samples, summary } = await play(
    scripted(call("t"), ANSWER),
    { data: { test: questions(3) }, tools: [tool], rewards, episode: { timeout_seconds: 0.05 } },
    { observer: { warn: (message) => warnings.push(message) } },
  );
  assert.deepEqual(
    samples.map(({ correct, reward, episode }) => [correct, reward, episode.fault ?? episode.failure]),
    [
      [false, 1, "The tool t timed out after 0.05 s in t"],
      [null, null, "The tool t failed in t: the database is down"],
      [true, 2, undefined],
    ],
  );
  assert.deepEqual([summary.accuracy, summary.format_rate, summary.reward_failures], [0.5, 0.5, 0]);
  assert.deepEqual([summary.episodes.faults, summary.episodes.failed, seen, isAborted], [1, 1, [2, 0], true]);
  assert.match(warnings[0], /^1 of 3 episodes broke a call.*1 of 3 episodes met a fault/s);
});

test("too many faults stop the work", async () => {
  const tools = [toolWith(() => Promise.reject(new Fault("down")))];
  const settings = { data: { test: questions(4) }, tools };
  await assert.rejects(play(scripted(call("t")), settings), /Every episode met a fault. The first.*down/);
  await assert.rejects(
    play(scripted(call("t")), { ...settings, episode: { max_faults: 2 } }),
    /faults in 3 of the last 3 calls of t; .*down/,
  );
});

test("a row chooses its own tools, by name, by description or in code", async () => {
  const described = { type: "function", function: { name: "t", description: "Mine.", parameters: { type: "object" } } };
  const cells = [
    undefined,
    ["calculator"],
    "t, calculator",
    JSON.stringify([described]),
    [toolWith(() => "own", "u")],
    [],
  ];
  const test = cells.map((tools, n) => ({ ...questions(6)[n], tools }));
  const offered = (_, { tools }) => tools.map(({ name, description }) => name + description.slice(0, 5)).join();
  const { samples } = await play(scripted(call("t") + call("u"), offered), {
    data: { test },
    tools: [toolWith(() => "ran")],
  });
  assert.deepEqual(
    samples.slice(0, 5).map((sample) => [sample.completion, resultsOf(sample).filter((text) => !/^Error/.test(text))]),
    [
      ["t", ["ran"]],
      ["calculatorWorks", []],
      ["t,calculatorWorks", ["ran"]],
      ["tMine.", ["ran"]],
      ["u", ["own"]],
    ],
  );
  assert.deepEqual(resultsOf(samples[5]), []);
});

test("by default an episode has 2,048 tokens, or twice its prompt", async () => {
  for (const [promptTokenCount, limit] of [
    [100, 2048],
    [3000, 6000],
  ]) {
    const limits = [];
    const reply = async (_, { maxTokens }) => {
      const text = limits.push(maxTokens) === 1 ? call("t") : "Done";
      return { text, finishReason: "stop", tokenCount: 1, promptTokenCount };
    };
    await play({ reply }, { data: { test: questions(1) }, tools: [toolWith(() => 1)] });
    assert.deepEqual(limits, [undefined, limit]);
  }
});

test("tools that cannot be offered are refused before any episode", async () => {
  const withRow = (tools) => ({ tools: ["calculator"], data: { test: [{ ...questions(1)[0], tools }] } });
  for (const [settings, message] of [
    [withRow(["./evil.ts"]), /row 1: there is no tool or server ".\/evil.ts"/],
    [withRow([{ name: "weather" }]), /"weather" is only described/],
    [withRow(5), /"tools" is not a list of tools/],
    [{ tools: [toolWith(() => 1), toolWith(() => 2)] }, /two tools are called "t"/],
    [{ tools: [toolWith(() => 1, "a b")] }, /tools.0: the tool name "a b"/],
    [{ tools: [{ ...toolWith(() => 1), parameters: z.string() }] }, /not a z.object/],
    [{ tools: ["calculater"] }, /calculater does not exist.*built-in calculator/],
    [{ rewards: [{ type: "environment" }] }, /needs an "environment"/],
  ]) {
    await assertRefused(() => play(scripted(assert.fail), settings), message);
  }
});

test("a column that only happens to be called tools changes nothing", async () => {
  const sample = await only(scripted(ANSWER), { data: { test: [{ ...questions(1)[0], tools: "hammer, saw" }] } });
  assert.deepEqual([sample.correct, "episode" in sample], [true, false]);
});

const paying = (rewards, more = {}) => ({
  start: () => ({ state: { steps: 0 }, observation: "Go." }),
  step: (state) => ({ observation: "On.", reward: rewards[state.steps++], done: state.steps === rewards.length }),
  ...more,
});
const NO_QUESTIONS = { test: [{ level: 1, target: 7 }] };

test("an environment's step rewards are summed with a discount, and are the score by default", async () => {
  for (const [gamma, expected] of [
    [1, 1],
    [0.5, 0.275],
    [0, 0.1],
  ]) {
    const environment = { module: paying([0.1, 0.1, 0.2, 0.6]), gamma };
    const { samples, summary } = await play(scripted("x"), { data: NO_QUESTIONS, environment });
    // Four terms in doubles.
    assert.ok(Math.abs(summary.score - expected) < 1e-15, `${summary.score}`);
    assert.deepEqual([summary.metric, Object.keys(summary.reward_terms)], ["reward", ["environment"]]);
    assert.deepEqual(samples[0].episode.prompt, [user("Go.")]);
  }
});

test("an environment's tools share its state, and it judges and closes every episode", async () => {
  const closed = [];
  const module = paying([1, 1, 1], {
    tools: [toolWith((_, { state }) => `${state.steps} steps`)],
    succeeded: ({ steps }) => steps === 3,
    close: (state) => closed.push(state.steps),
  });
  const model = scripted("x", call("t"), "x");
  const settings = { data: NO_QUESTIONS, environment: { module }, eval: { metric: "accuracy" } };
  const whole = await only(model, settings);
  const short = await only(model, { ...settings, episode: { max_turns: 3 } });
  assert.deepEqual([resultsOf(whole), whole.correct, whole.reward], [["1 steps"], true, 3]);
  assert.deepEqual(
    [short.correct, short.reward, short.episode.ending, short.finish_reason],
    [false, 2, "turn_limit", "stop"],
  );
  // Each evaluation first checks that the environment starts.
  assert.deepEqual(closed, [0, 3, 0, 2]);
});

test("an environment in code that plays on its row or its options changes them for no other episode", async () => {
  const module = {
    start: ({ row, options }) => ({ state: [row.cards, options.deck.cards], observation: "Go." }),
    step: ([own, deck]) => ({ reward: own.pop() + deck.pop(), done: true }),
  };
  const environment = { module, options: { deck: { cards: [10, 20, 30] } } };
  const sample = await only(scripted("x"), { data: { test: [{ cards: [1, 2, 3] }] }, environment, eval: { k: 3 } });
  assert.deepEqual(
    [sample, ...sample.tries].map(({ episode }) => episode.return),
    [33, 33, 33],
  );
});

test("a try with a fault is not a wrong try", async () => {
  const model = scripted((messages, { temperature }) =>
    messages.at(-1).content === "Q1" ? ANSWER : temperature > 0 ? call("t") : "Final Answer: 0",
  );
  const tools = [toolWith(() => Promise.reject(new Fault("down")))];
  const { summary } = await play(model, { data: { test: questions(2) }, tools, eval: { k: 2 } });
  assert.deepEqual([summary.accuracy, summary.accuracy_at_k], [0.5, 1]);
});

test("every try of a problem starts alike, and the seed decides how", async () => {
  const module = paying([1], { start: ({ random }) => ({ state: { steps: 0 }, observation: String(random()) }) });
  const openings = async (seed) => {
    const sample = await only(scripted("x"), { data: NO_QUESTIONS, environment: { module }, eval: { k: 3 }, seed });
    return [...new Set([sample, ...sample.tries].map(({ episode }) => episode.prompt[0].content))];
  };
  const [first, again, other] = [await openings(1), await openings(1), await openings(2)];
  assert.deepEqual([first.length, again], [1, first]);
  assert.notDeepEqual(other, first);
});

test("an environment that breaks is named, and one that cannot start is refused", async () => {
  const playing = (more) => play(scripted("x"), { data: NO_QUESTIONS, environment: { module: paying([1], more) } });
  const failure = async (step) => (await playing({ step })).samples[0].episode.failure;
  assert.match(await failure(() => ({ done: true, reward: Number.NaN })), /in step: .*reward/);
  assert.match(await failure(() => ({ reward: 1 })), /neither an observation nor done/);
  await assertRefused(() => playing({ start: () => assert.fail("no level") }), /row 1: .*in start: no level/);
  await assertRefused(() => playing({ start: () => ({ state: 1 }) }), /no question, and .* no observation/);
});

const { chat } = await openQwen3();

/** Plays one episode on a sampler that gives `turns`, each a list of ids. */
async function sampled(turns, { thinking = true, max_tokens = 2048, result = "ok" } = {}) {
  const [requests, released] = [[], []];
  const sampler = {
    maxPositions: 4096,
    async sample(request) {
      const tokens = turns[requests.push(request) - 1].slice(0, request.maxNewTokens);
      const finishReason = tokens.at(-1) === chat.endOfTurn ? "stop" : "length";
      return { tokens, logProbs: tokens.map((id) => -id), finishReason };
    },
    release: (episode) => released.push(episode),
  };
  const surroundings = {
    prompt: [user("Hi")],
    tools: [{ name: "t", description: "", parameters: {} }],
    call: async () => (result instanceof Error ? Promise.reject(result) : { text: result, isError: false }),
  };
  const limits = { max_turns: 8, max_tokens, max_calls_per_turn: 8, max_result_characters: 4000 };
  const sampling = { maxNewTokens: 200, temperature: 1, key: [1] };
  const reply = await playEpisode(engineModel(sampler, chat, thinking), async () => surroundings, limits, sampling);
  assert.deepEqual(released, [requests[0].episode]);
  return { reply, requests };
}

/** A token for each character, which no tokenizer would choose. */
const letterByLetter = (text) => [...[...text].flatMap((each) => chat.encodeReply(each).slice(0, -1)), chat.endOfTurn];
const TURNS = [letterByLetter(`<think>Hm.</think>${call("t")}`), letterByLetter(call("t")), letterByLetter("Hello")];

test("history is never tokenised again: each prompt extends the sampled ids, and only those are trained", async () => {
  for (const thinking of [true, false]) {
    const { reply, requests } = await sampled(TURNS, { thinking });
    const { promptTokens, tokens, mask, logProbs } = reply.trace;
    const whole = [...promptTokens, ...tokens];
    for (const [turn, { prompt }] of requests.entries())
      assert.deepEqual(whole.slice(0, prompt.length + TURNS[turn].length), [...prompt, ...TURNS[turn]]);
    assert.deepEqual(
      tokens.filter((_, i) => mask[i]),
      TURNS.flat(),
    );
    assert.deepEqual(
      logProbs,
      TURNS.flat().map((id) => -id),
    );
    assert.deepEqual([reply.text, reply.tokenCount], ["Hello", TURNS.flat().length]);
    assert.equal(new Set(requests.map(({ key }) => String(key))).size, 3);
    // Qwen3's template would drop the thought, or keep the empty block of the last turn only.
    assert.match(chat.spell(whole), /Hm\./);
    assert.equal(chat.spell(whole).split("<think>\n\n</think>").length - 1, thinking ? 0 : 3);
  }
});

test("an episode never outgrows its tokens, whether a reply or a result would take it past them", async () => {
  const { promptTokens, tokens } = (await sampled(TURNS)).reply.trace;
  const max_tokens = promptTokens.length + tokens.length - 2;
  const cut = (await sampled(TURNS, { max_tokens })).reply;
  assert.deepEqual([cut.trace.tokens, cut.finishReason], [tokens.slice(0, -2), "length"]);
  const flooded = (await sampled(TURNS, { max_tokens, result: "word ".repeat(500) })).reply;
  assert.deepEqual([flooded.trace.tokens, flooded.transcript.ending], [TURNS[0], "token_limit"]);
});

test("an episode's cache is released after a fault too", async () => {
  assert.equal((await sampled(TURNS, { result: new Fault("down") })).reply.transcript.fault, "down");
});
