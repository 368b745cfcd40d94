import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import fc from "fast-check";
import { answeringTo } from "#dist/chat/answering/ask.js";
import { listenForKeys } from "#dist/chat/openai/server/app.js";
import { startChat } from "#dist/chat/openai/server/chat.js";
import { chatRequest } from "#dist/chat/openai/server/chat-request.js";
import { evaluate, Fault } from "#dist/index.js";
import { scoreRows } from "#dist/report/scores.js";
import { rollout as rolloutReward } from "#dist/scoring/rewards/rollout.js";
import { barrier, call, questions, scripted } from "../helpers/episodes.js";
import { assertRefused } from "../helpers/refusals.js";
import { chat, complete, player, scriptedTokens, T, toolLoop, trainedTexts, user } from "../helpers/rollouts.js";
import { fileWith } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";
import { scriptedServer } from "../helpers/serving.js";

const END = "<|im_end|>";
const saying = (text) => scriptedTokens(() => text);
const endless = () => new Promise(() => {});
const startsWith = (whole, start) => assert.deepEqual(whole.slice(0, start.length), start);

test("a history that a client has reserialised goes on from the sampled ids, and an edited one does not", async (t) => {
  const written =
    '<think>\nhm\n</think>\n\n Let me see. \n<tool_call>{"arguments":{"b":1.0,  "a":"x"},"name":"t"}</tool_call>';
  const play = await player(t, async ({ llm, row: { id, content, args, result, tools } }) => {
    await complete(llm, user("Q"), { tools: T });
    const tool_calls = [{ id, type: "function", function: { name: "t", arguments: args } }];
    const history = [
      user("Q"),
      { role: "assistant", content, tool_calls },
      { role: "tool", tool_call_id: id, content: result },
    ];
    return (await complete(llm, history, { tools })).content;
  });
  const same = { id: "c", content: "Let me see.", args: '{"a":"x","b":1}', result: "ok", tools: T };
  const episodeOf = async (changes) => {
    const model = scriptedTokens((prompt) => (prompt.includes("<tool_response>") ? "7" : written), { thinking: true });
    return { reply: await play(model, { ...same, ...changes }), requests: model.requests };
  };
  const rewritten = fc.record({
    id: fc.stringMatching(/^\w{1,9}$/),
    content: fc.constantFrom(
      "Let me see.",
      "\nLet me see.\n",
      [{ type: "text", text: "Let me see. " }],
      "<think>hm</think>Let me see.",
    ),
    args: fc.constantFrom('{"b": 1.0, "a": "x"}', '{\n "a": "\\u0078",\n "b": 1e0\n}'),
    tools: fc.constantFrom(T, [
      { function: { parameters: { properties: {}, type: "object" }, name: "t" }, type: "function" },
    ]),
  });
  const extendsItsSequence = async (changes) => {
    const { reply, requests } = await episodeOf(changes);
    assert.deepEqual(trainedTexts(reply), [`${written}${END}7${END}`]);
    assert.deepEqual([...reply.trace.promptTokens, ...reply.trace.tokens].slice(0, -2), requests[1].prompt);
    assert.equal(requests[1].episode, requests[0].episode);
  };
  await fc.assert(fc.asyncProperty(rewritten, extendsItsSequence), { seed: 1, numRuns: 15 });
  for (const changes of [{ content: "Other." }, { args: '{"a":"y","b":1}' }, { tools: [] }])
    assert.deepEqual(trainedTexts((await episodeOf(changes)).reply), [`7${END}`, written + END]);
});

test("null and empty content are the same, and a reply that was cut off goes on after an end token", async (t) => {
  const play = await player(t, async ({ llm, row }) => {
    const reply = await complete(llm, user("Q"), { tools: T, max_tokens: row.limit });
    const next = reply.tool_calls ? { role: "tool", content: "ok" } : user("Go on.");
    return (await complete(llm, [user("Q"), { ...reply, ...row.changes }, next], { tools: T })).content;
  });
  const model = (first) => scriptedTokens((prompt) => (prompt.split("assistant").length > 2 ? "7" : first));
  for (const content of [null, "", undefined])
    assert.deepEqual(trainedTexts(await play(model(call("t")), { changes: { content } })), [
      `${call("t")}${END}7${END}`,
    ]);
  const cut = await play(model("abcdef"), { limit: 3 });
  assert.deepEqual([trainedTexts(cut), cut.finishReason], [[`abc7${END}`], "stop"]);
  assert.ok(chat.spell(cut.trace.tokens).startsWith(`abc${END}\n<|im_start|>user\nGo on.`));
});

test("what follows a stop string is rendered anew, as the client never saw that string", async (t) => {
  const play = await player(t, async ({ llm }) => {
    const reply = await complete(llm, user("Q"), { stop: "Obs" });
    return (await complete(llm, [user("Q"), reply, user("4")])).content;
  });
  const reply = await play(scriptedTokens((prompt) => (prompt.includes("4") ? "7" : "Act. Obs: 5")));
  assert.deepEqual(trainedTexts(reply), [`7${END}`, "Act. Obs"]);
  assert.ok(!chat.spell(reply.trace.promptTokens).includes("Obs"));
});

test("a served model is given the ids that it trained on, with the thinking and the spelling that a client drops", async (t) => {
  const written = '<think>\nhm\n</think>\n\n<tool_call>{"name":"t","arguments":{"a":1.0}}</tool_call>';
  const script = (prompt) => (prompt.split("<tool_response>").length > 2 ? "7" : written);
  async function agent({ llm }) {
    for (const history = [user("Q")]; ; ) {
      const { content, tool_calls } = await complete(llm, history, { tools: T });
      if (!tool_calls) return content;
      history.push({ role: "assistant", content, tool_calls }, { role: "tool", content: "ok" });
    }
  }
  const prompt = { system: "Be brief.", template: "Task: {{question}}", thinking: true };
  const model = scriptedTokens(script, { thinking: true });
  await (await player(t, agent, { prompt }))(model);
  const trained = model.requests.map((request) => chat.spell(request.prompt));
  const servedWith = async (continues) => {
    const { url, prompts } = await scriptedServer(t, script, { defaults: { ...prompt, continues } });
    await agent({ llm: { baseURL: `${url}/v1` } });
    return prompts.map((ids) => chat.spell(ids));
  };
  assert.match(trained[2], /Be brief.*Task: Q.*hm.*"a":1\.0.*hm/s);
  assert.deepEqual(await servedWith(true), trained);
  const [first, second] = await servedWith(false);
  assert.deepEqual([first === trained[0], second === trained[1]], [true, false]);
});

test("a served model goes on from a reply's ids, with their thinking, only for the caller that got it", async (t) => {
  const defaults = { thinking: true, continues: true };
  const { service, prompts } = await scriptedServer(t, () => "<think>private</think>Yes", { defaults });
  const promptOf = async (caller, messages) => {
    await startChat(answeringTo(caller, service), chatRequest.parse({ messages }), new AbortController().signal);
    return chat.spell(prompts.at(-1));
  };
  await promptOf("did:a", [user("Q")]);
  const history = [user("Q"), { role: "assistant", content: "Yes" }, user("Why?")];
  assert.match(await promptOf("did:a", history), /private/);
  for (const other of ["did:b", undefined]) assert.doesNotMatch(await promptOf(other, history), /private/);
});

test("each sampled token is trained once, and neither keys nor record depend on the order of parallel calls", async (t) => {
  const play = await player(t, async ({ llm, row: { delays } }) => {
    const root = [user("Q"), await complete(llm, user("Q"))];
    const branches = [[user("sub")], [user("other")], [...root, user("left")], [...root, user("right")]];
    await Promise.all(
      branches.map(async (messages, i) => {
        await setTimeout(delays[i]);
        const reply = await complete(llm, messages);
        if (i === 3) await complete(llm, [...messages, reply, user("more")]);
      }),
    );
    await complete(llm, user("sub"), { n: 2 });
    return { reward: 1 };
  });
  const episodeOf = async (delays) => {
    const model = scriptedTokens((_, { key }) => key.at(-1));
    const reply = await play(model, { delays });
    const said = model.requests.map(({ key }) => key.at(-1)).sort();
    assert.equal(new Set(said).size, 8);
    assert.deepEqual(trainedTexts(reply).join("").split(END).slice(0, -1).sort(), said);
    return reply;
  };
  const first = await episodeOf([0, 6, 12, 18]);
  assert.deepEqual(await episodeOf([18, 12, 6, 0]), first);
  const { transcript, trace, tokenCount } = first;
  assert.deepEqual([transcript.model_calls, transcript.others.length, transcript.messages.length], [8, 5, 5]);
  assert.equal(tokenCount, [trace, ...trace.more].flatMap(({ logProbs }) => logProbs).length);
  const left = trace.more.find(({ promptTokens }) => chat.spell(promptTokens).includes("left"));
  startsWith(left.promptTokens, [...trace.promptTokens, ...trace.tokens.slice(0, trace.mask.indexOf(false))]);
});

test("training samples the whole distribution at the run's temperature, and evaluation keeps the request's filters", async (t) => {
  const response_format = { type: "json_schema", json_schema: { name: "r", schema: { type: "object" } } };
  const fields = { temperature: 0.1, top_p: 0.5, frequency_penalty: 1, logit_bias: { 5: 9 }, max_tokens: 999 };
  const play = await player(t, async ({ llm, row }) => (await complete(llm, user("Q"), { ...fields, ...row })).content);
  const model = saying("{}");
  await play(model, { response_format });
  await play(model, {}, { training: false, temperature: 0 });
  const [trained, evaluated] = model.requests;
  assert.deepEqual(Object.keys(trained).sort().join(), "episode,key,maxNewTokens,onTokens,prompt,signal,temperature");
  assert.deepEqual([trained.temperature, trained.maxNewTokens], [0.7, 200]);
  assert.deepEqual([evaluated.temperature, evaluated.frequencyPenalty], [0, 1]);
});

test("in training a required call is begun in the prompt, so that no token is forced and trained", async (t) => {
  const play = await player(t, async ({ llm }) => ({
    answer: (await complete(llm, user("Q"), { tools: T, tool_choice: "required" })).tool_calls[0].function,
  }));
  const reply = await play(saying(" {}}\n</tool_call>"));
  assert.deepEqual([reply.text, trainedTexts(reply)], ['{"name":"t","arguments":"{}"}', [` {}}\n</tool_call>${END}`]]);
  assert.match(chat.spell(reply.trace.promptTokens), /<tool_call>\n\{"name": "t", "arguments":$/);
});

test("an agent that throws, hangs or returns nonsense has failed, unless the model has not replied", async (t) => {
  const ways = {
    throws: () => Promise.reject(new SyntaxError("bad JSON")),
    hangs: endless,
    forgets() {},
    "is NaN": () => ({ reward: Number.NaN }),
    "is down": () => Promise.reject(new Fault("no database")),
    returns: () => "7",
  };
  const signals = [];
  const rollout = async ({ llm, row: { way, calls }, signal }) => {
    signals.push(signal);
    if (calls) await complete(llm, user("Q"));
    return ways[way]();
  };
  const play = await player(t, rollout, { episode: { timeout_seconds: 1 } });
  const expected = [
    ["throws", true, "failed", /threw: bad JSON/],
    ["hangs", true, "failed", /timed out after 1 s/],
    ["forgets", true, "failed", /must return a text or \{ answer, reward \}.*gave undefined/],
    ["is NaN", true, "failed", /finite reward/],
    ["is down", true, "fault", /no database/],
    ["throws", false, "fault", /threw before any reply: bad JSON/],
    ["hangs", false, "fault", /timed out/],
    ["returns", false, "fault", /without a reply from the model. Give llm.baseURL/],
  ];
  await Promise.all(
    expected.map(async ([way, calls, ending, message]) => {
      const { text, transcript } = await play(saying("7"), { way, calls });
      assert.deepEqual([text, transcript.ending], ["", ending], way);
      assert.match(transcript.failure ?? transcript.fault, message);
    }),
  );
  assert.ok(signals.every(({ aborted }) => aborted));
});

test("the time limit does not run while the agent waits for the model", async (t) => {
  const play = await player(t, ({ llm }) => toolLoop(llm, [user("Q")]), { episode: { timeout_seconds: 1 } });
  assert.equal((await play(scriptedTokens(() => setTimeout(1200, "7")))).text, "7");
});

test("an agent whose own timeout ends its wait for the model has met a fault, unlike one whose tool timed out", async (t) => {
  const timeout = new DOMException("The operation was aborted due to timeout", "TimeoutError");
  const patience = new AbortController();
  const play = await player(t, async ({ llm, row }) => {
    await complete(llm, user("Q"));
    if (row.way === "tool") throw timeout;
    const [headers, body] = [{ authorization: `Bearer ${llm.apiKey}` }, JSON.stringify({ messages: [user("slow")] })];
    await fetch(`${llm.baseURL}/chat/completions`, { method: "POST", headers, body, signal: patience.signal });
  });
  const model = scriptedTokens((prompt) => {
    if (!prompt.includes("slow")) return "7";
    patience.abort(timeout);
    return setTimeout(50, "late");
  });
  assert.match((await play(model)).transcript.fault, /stopped waiting for the model.*due to timeout/);
  assert.equal((await play(model, { way: "tool" })).transcript.ending, "failed");
});

test("a reply that is late begins with blanks, so that its client does not give up", async (t) => {
  const reply = { text: "7", calls: [], finishReason: "stop" };
  const answer = () => setTimeout(80, { replies: [reply], promptTokens: 1, replyTokens: 1 });
  const { baseURL, close } = await listenForKeys(() => ({ name: "slow", answer }), {}, 0.01);
  t.after(close);
  const request = { method: "POST", body: JSON.stringify({ messages: [user("Q")] }) };
  const body = await (await fetch(`${baseURL}/chat/completions`, request)).text();
  assert.deepEqual([body[0], JSON.parse(body).choices[0].message.content], [" ", "7"]);
});

test("an agent that loops for ever or overflows the context is refused, and is cut off whatever it does then", async (t) => {
  const ways = {
    loops: (llm) => toolLoop(llm, [user("Q")]),
    grows: (llm) => toolLoop(llm, [user("Q")], () => "long ".repeat(200)),
    async restarts(llm) {
      for (;;) await complete(llm, user("Q"));
    },
    async insists(llm, signal) {
      while (!signal.aborted) await complete(llm, user("Q")).catch(() => {});
      return endless();
    },
    recovers: (llm) => ways.grows(llm).catch(({ code }) => ({ answer: code, reward: 1 })),
    "starts long": (llm) => toolLoop(llm, [user("long ".repeat(200))]),
  };
  const settings = { episode: { max_turns: 3, max_tokens: 700 }, rollout: { max_sequences: 2 } };
  const play = await player(t, ({ llm, row, signal }) => ways[row.way](llm, signal), settings);
  const outcomeOf = async (way, sampling) => {
    const { text, finishReason, transcript } = await play(saying(call("t")), { way }, sampling);
    assert.match(transcript.limit, /max_(turns|sequences|tokens)/);
    return [text, finishReason, transcript.ending, transcript.model_calls];
  };
  assert.deepEqual(await outcomeOf("loops"), ["", "length", "turn_limit", 3]);
  assert.deepEqual(await outcomeOf("restarts"), ["", "length", "turn_limit", 2]);
  assert.deepEqual(await outcomeOf("insists"), ["", "length", "turn_limit", 2]);
  assert.deepEqual(await outcomeOf("grows"), ["", "length", "token_limit", 1]);
  assert.deepEqual(await outcomeOf("recovers"), ["context_length_exceeded", "length", "token_limit", 1]);
  assert.deepEqual(await outcomeOf("loops", { maxNewTokens: 2 }), ["<t", "length", "token_limit", 1]);
  assert.match((await play(saying(""), { way: "starts long" })).transcript.fault, /first request.*episode.max_tokens/);
});

test("a key reaches only its own episode, and dies with it", async (t) => {
  const [together, given] = [barrier(2), []];
  const play = await player(t, async ({ llm, row }) => {
    given.push(llm);
    await together();
    const { content } = await complete(llm, user(row.name));
    void complete(llm, user("left behind")).catch(() => {});
    await setTimeout(20);
    return content;
  });
  const model = scriptedTokens((prompt) =>
    prompt.includes("behind") ? setTimeout(60, "late") : /user\n(\w)/.exec(prompt)[1],
  );
  const replies = await Promise.all(["a", "b"].map((name) => play(model, { name })));
  assert.deepEqual(replies.map(trainedTexts), [[`a${END}`], [`b${END}`]]);
  assert.notEqual(given[0].apiKey, given[1].apiKey);
  assert.match(given[0].baseURL, /^http:\/\/127\.0\.0\.1:\d+\/v1$/);
  for (const llm of [given[0], { ...given[0], apiKey: "" }])
    await assert.rejects(complete(llm, user("Q")), { status: 401 });
});

test("a module outlasts a call after the end, and a function that never returns goes with its process", async (t) => {
  const module = fileWith(
    "rollout.ts",
    `export default async ({ llm, row }: any) => {
      const body = JSON.stringify({ messages: [{ role: "user", content: "Q" }] });
      const ask = () => fetch(llm.baseURL + "/chat/completions", { method: "POST", body, headers: { authorization: "Bearer " + llm.apiKey } });
      await ask();
      if (row.way === "late") setTimeout(() => ask().then(() => Promise.reject(new Error("refused"))), 20);
      if (row.way === "slow") await new Promise((resolve) => setTimeout(resolve, 200));
      if (row.way === "insists") for (;;) await ask().then(() => new Promise((resolve) => setTimeout(resolve, 5)));
      return String(process.pid);
    };`,
  );
  const play = await player(t, module, { rollout: { max_sequences: 1 } });
  const [late, slow] = await Promise.all(["late", "slow"].map((way) => play(saying("7"), { way })));
  assert.deepEqual([slow.transcript.ending, slow.text], ["done", late.text]);
  assert.equal((await play(saying("7"), { way: "insists" })).transcript.ending, "turn_limit");
  assert.notEqual((await play(saying("7"))).text, late.text);
  assert.throws(() => process.kill(Number(late.text), 0), { code: "ESRCH" });
});

const evaluated = (rollout, settings, subject = { chatModel: scripted(call("t"), "7") }) =>
  evaluate(subject, { data: { test: questions(2) }, rollout: { module: rollout }, ...settings });
const looping = ({ llm, messages }) => toolLoop(llm, messages);

test("a returned reward is the only term by default, and a returned text is held to the row's answer", async () => {
  const rewarded = async (input) => ({ answer: await looping(input), reward: input.row.n + input.options.bonus });
  const rollout = { module: rewarded, options: { bonus: 2 } };
  const { summary } = await evaluated(rewarded, {
    rollout,
    data: {
      test: [
        { n: 0, question: "A" },
        { n: 1, question: "B" },
      ],
    },
  });
  assert.deepEqual(
    [summary.metric, summary.score, summary.reward_terms, summary.episodes.mean_turns],
    ["reward", 2.5, { rollout: 2.5 }, 2],
  );
  assert.equal((await evaluated(looping)).summary.score, 1);
  const both = await evaluated(rewarded, { rollout, rewards: [{ type: "accuracy" }] });
  assert.deepEqual([both.summary.metric, both.summary.reward_terms], ["accuracy", { accuracy: 1, rollout: 2.5 }]);
  const bare = ({ llm, row }) => toolLoop(llm, [user(row.order)]);
  await assert.rejects(
    evaluated(bare, { data: { test: [{ order: "A" }] } }),
    /returned no reward, and the row has no answer/,
  );
});

test("with no answers, the results give the reward's interval, and tell of neither accuracy nor a task", async () => {
  const shown = async (rewards) => {
    const told = [];
    const module = async ({ llm, row }) => ({ answer: await toolLoop(llm, [user("Q")]), reward: row.pays });
    const config = { data: { test: rewards.map((pays, n) => ({ n, pays })) }, rollout: { module } };
    const observer = { info: (message) => told.push(message) };
    const { summary } = await evaluate({ chatModel: scripted("7") }, config, { observer });
    assert.doesNotMatch(told.join(), /task/);
    const [titles, cells] = scoreRows([["base", summary]]);
    assert.ok(!titles.includes("accuracy"));
    return cells.slice(titles.indexOf("reward"), -1);
  };
  // Student's t for two degrees of freedom is 4.303, and the standard error is 1 / √3.
  assert.deepEqual(await shown([1, 2, 3]), ["2.000", "-0.484 to 4.484"]);
  assert.deepEqual(await shown([0, 1, 1, 0]), ["0.500", "0.150 to 0.850"]);
});

test("in training an episode that was cut off or has failed earns no more than any other", async () => {
  const { score } = rolloutReward.open({}, { isAlone: true });
  const attempt = (ending, reward) => ({ counts: !ending.endsWith("limit"), transcript: { ending, reward } });
  const ended = [attempt("token_limit", 5), attempt("turn_limit"), attempt("failed")];
  assert.deepEqual(score([attempt("done", 2), ...ended]), [2, 0, 0, 0]);
  assert.deepEqual(score([attempt("done", -3), ...ended]), [-3, -3, -3, -3]);
});

test("a rollout that cannot work is refused at the start, and one with a bug stops the work", async () => {
  await assertRefused(() => evaluated(() => "7"), /returned without calling the model/);
  // biome-ignore lint/correctness/noUndeclaredVariables: that is the agent's bug.
  await assertRefused(() => evaluated(() => missing), /threw before the model replied: missing is not defined/);
  await assertRefused(() => evaluated(looping, { tools: ["calculator"] }), /a rollout runs its own tools/);
  await assertRefused(() => evaluated(looping, {}, { predictions: ["7", "7"] }), /rollout's episodes must be played/);
  await assertRefused(() => evaluate({ predictions: [] }, { rewards: [{ type: "rollout" }] }), /needs a "rollout"/);
  const buggy = async (input) => (await looping(input)).no.such;
  await assert.rejects(evaluated(buggy, { episode: { max_faults: 1 } }), /had faults in 2 of.*TypeError/);
});

test("the same agent runs on an endpoint, whose failures are not the agent's", async (t) => {
  const bodies = [];
  const { url } = await serve(t, async (request, response) => {
    const body = JSON.parse(Buffer.concat(await request.toArray()));
    bodies.push(body);
    const tool_calls = [{ id: "own", type: "function", function: { name: "t", arguments: "{}" } }];
    const message =
      body.messages.at(-1).role === "tool" ? { content: "7 STOP 8" } : { tool_calls, reasoning_content: "hm" };
    const isRefused = JSON.stringify(body).includes("Q1");
    response.writeHead(isRefused ? 400 : 200);
    response.end(JSON.stringify(isRefused ? { error: { message: "filtered" } } : { choices: [{ message }] }));
  });
  const steering = { top_p: 0.5, presence_penalty: 1, logit_bias: { 7: -3 }, parallel_tool_calls: false };
  const rollout = async (input) => {
    if (input.row.n === 1) await setTimeout(50);
    return toolLoop(input.llm, input.messages, () => "ok", { stop: " STOP", tool_choice: "required", ...steering });
  };
  const { samples } = await evaluated(rollout, {}, { endpoint: url, model: "big", key_env: null });
  assert.deepEqual([samples[0].completion, samples[0].correct, samples[0].episode.others], ["7", true, undefined]);
  assert.match(samples[1].request_error, /filtered/);
  const { model, temperature, tool_choice, messages } = bodies.find((body) => body.messages.at(-1).role === "tool");
  assert.deepEqual([model, temperature, tool_choice], ["big", 0, "required"]);
  for (const [name, value] of Object.entries(steering)) assert.deepEqual(bodies[0][name], value);
  assert.ok(!("top_k" in bodies[0]));
  assert.deepEqual([messages.at(-2).reasoning_content, messages.at(-1).tool_call_id], ["hm", "own"]);
});

test("an endpoint is asked for an agent's formats as strictly as the agent asked", async (t) => {
  const bodies = [];
  const { url } = await serve(t, async (request, response) => {
    bodies.push(JSON.parse(Buffer.concat(await request.toArray())));
    response.end(JSON.stringify({ choices: [{ message: { content: "7" } }] }));
  });
  const schema = { type: "object", properties: { a: { type: "integer" } } };
  const requests = [
    { response_format: { type: "json_object" } },
    ...[false, true].map((strict) => ({
      response_format: { type: "json_schema", json_schema: { name: "reply", strict, schema } },
      tools: [{ type: "function", function: { ...T[0].function, ...(strict && { strict }) } }],
    })),
  ];
  const rollout = async ({ llm }) => {
    for (const fields of requests) await complete(llm, user("Q"), fields);
    return "7";
  };
  await evaluated(rollout, { data: { test: questions(1) } }, { endpoint: url, model: "big", key_env: null });
  const formatsOf = ({ response_format, tools }) => [response_format, tools];
  assert.deepEqual(bodies.map(formatsOf), requests.map(formatsOf));
});
