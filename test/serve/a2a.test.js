/** A2A through the official SDK: our agent with its client, and our clients with an agent that is built on its server. */
import assert from "node:assert/strict";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { AgentCard, Message, SendMessageRequest, Task, TaskState } from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory } from "@a2a-js/sdk/client";
import {
  AgentEvent,
  DefaultRequestHandler,
  InMemoryTaskStore,
  JsonRpcTransportHandler,
  ServerCallContext,
} from "@a2a-js/sdk/server";
import { CHAT_EXTENSION } from "#dist/chat/remote/a2a-agent.js";
import { a2aModel, evaluate, openTools } from "#dist/index.js";
import { parseConfig } from "#dist/run/config/file.js";
import { sharedConfig } from "#dist/run/config/stored.js";
import { RecentTasks } from "#dist/serve/a2a-tasks.js";
import { sumRows } from "../helpers/runs.js";
import { serve } from "../helpers/server.js";
import { call, never, scriptedServer, tinyChat, until, user, withEnv } from "../helpers/serving.js";

const SAMPLING = { maxNewTokens: 100, temperature: 0, key: [0] };
const { TASK_STATE_COMPLETED: COMPLETED, TASK_STATE_CANCELED: CANCELED, TASK_STATE_REJECTED: REJECTED } = TaskState;
const connect = (url) => new ClientFactory().createFromUrl(url);
const textOf = ({ parts }) => parts.map(({ content }) => content.value).join("");

function saying(text, message, rest) {
  const own = { messageId: crypto.randomUUID(), role: "ROLE_USER", parts: [{ text }], ...message };
  return SendMessageRequest.fromJSON({ message: own, ...rest });
}

test("a message becomes a task whose artifact is the reply, and a context goes on", async (t) => {
  const { url, prompts } = await scriptedServer(t, () => "Hé 😀", { name: "poet", description: "Writes verse." });
  const client = await connect(url);
  const { name, description, capabilities } = await client.getAgentCard();
  assert.deepEqual([name, description, capabilities.streaming], ["poet", "Writes verse.", true]);
  const task = await client.sendMessage(saying("One"));
  assert.deepEqual([task.status.state, task.artifacts.map(textOf)], [COMPLETED, ["Hé 😀"]]);
  assert.deepEqual([task.artifacts[0].parts.length, task.artifacts[0].metadata], [1, { finish_reason: "stop" }]);
  assert.deepEqual(await client.getTask({ id: task.id }), task);
  await client.sendMessage(saying("", { contextId: task.contextId, parts: [{ data: { n: 2 } }] }));
  await client.sendMessage(saying("Alone"));
  const dialogue = [...user("One"), { role: "assistant", content: "Hé 😀" }, ...user('{"n":2}')];
  assert.deepEqual(
    prompts.slice(1),
    [dialogue, user("Alone")].map((messages) => tinyChat.encodePrompt(messages)),
  );
  assert.equal((await client.listTasks({ contextId: task.contextId, status: 0 })).totalSize, 2);
});

test("a stream gives the task, the reply in chunks, and the end, in protocol versions 1.0 and 0.3", async (t) => {
  const { url } = await scriptedServer(t, () => "Hé 😀");
  // A client of version 0.3 names no version, and knows nothing of supportedInterfaces.
  const { supportedInterfaces, ...oldCard } = (await call(`${url}/.well-known/agent-card.json`)).body;
  const options = { legacyCompat: { enabled: true } };
  const factory = new ClientFactory({
    transports: [new JsonRpcTransportFactory(options)],
    cardResolver: new DefaultAgentCardResolver(options),
  });
  const clients = [await connect(url), await factory.createFromAgentCard(oldCard)];
  assert.deepEqual(
    clients.map(({ protocolVersion }) => protocolVersion),
    ["1.0", "0.3"],
  );
  for (const client of clients) {
    const events = [];
    for await (const { payload } of client.sendMessageStream(saying("Go"))) events.push(payload.value);
    const chunks = events.slice(1, -1).map(({ artifact, append, lastChunk }) => [textOf(artifact), append, lastChunk]);
    assert.deepEqual(chunks, [
      ["H", false, false],
      ["é", true, false],
      [" ", true, false],
      ["😀", true, false],
      ["", true, true],
    ]);
    assert.deepEqual([events[0].status.state, events.at(-1).status.state], [TaskState.TASK_STATE_WORKING, COMPLETED]);
  }
});

test("a task frees its place when it is cancelled or its client leaves, unless that asked not to wait", async (t) => {
  const { url, service } = await scriptedServer(t, never);
  const client = await connect(url);
  const { id } = await client.sendMessage(saying("Go", {}, { configuration: { returnImmediately: true } }));
  await assert.rejects(client.sendMessage(saying("More", { taskId: id })), /takes one message/);
  const leave = new AbortController();
  const blocked = assert.rejects(client.sendMessage(saying("Go"), { signal: leave.signal }));
  await client.sendMessageStream(saying("Go"), { signal: leave.signal }).next();
  await until(() => service.load.replies === 3);
  leave.abort();
  await blocked;
  await until(async () => (await client.listTasks({ status: CANCELED })).totalSize === 2);
  assert.equal(service.load.replies, 1);
  assert.equal((await client.cancelTask({ id })).status.state, CANCELED);
  assert.equal(service.load.replies, 0);
});

test("what a model cannot take is refused, and says why", async (t) => {
  const { url, prompts } = await scriptedServer(t, () => "", { context: 64 });
  const client = await connect(url);
  await assert.rejects(client.sendMessage(saying("", { parts: [{ url: `${url}/health` }] })), /only text and data/);
  await assert.rejects(client.sendMessage(saying("", { parts: [] })), /at least one part/);
  await assert.rejects(client.sendMessage(saying("Go", { taskId: "none" })), /not found/);
  await assert.rejects(client.sendMessage(saying("Go", {}, { tenant: "mine" })), /no tenants/);
  await assert.rejects(client.sendMessageStream(saying("", { parts: [] })).next(), /at least one part/);
  for (const [request, reason] of [
    [saying("x".repeat(100)), /context holds 64 tokens/],
    [saying("Go", {}, { metadata: { [CHAT_EXTENSION]: { temperature: 1, top_p: 2 } } }), /top_p/],
  ]) {
    const { status } = await client.sendMessage(request);
    assert.equal(status.state, REJECTED);
    assert.match(textOf(status.message), reason);
  }
  const { body } = await call(`${url}/a2a`, { body: { jsonrpc: "2.0", id: 1 }, headers: { "A2A-Version": "9.0" } });
  assert.match(body.error.message, /not supported/);
  assert.equal(prompts.length, 0);
});

test("ended tasks are forgotten by number and by size, and each caller has its own", async () => {
  const store = new RecentTasks();
  const [alice, bob] = ["alice", "bob"].map((userName) => new ServerCallContext({ user: { userName } }));
  const save = (id, state, text = "") =>
    store.save(Task.fromJSON({ id, status: { state }, history: [{ parts: [{ text }] }] }), alice);
  await save("working", "TASK_STATE_WORKING");
  for (let i = 0; i < 1005; i++) await save(`small ${i}`, "TASK_STATE_COMPLETED");
  assert.deepEqual(
    store
      .of(alice)
      .slice(0, 2)
      .map(({ id }) => id),
    ["working", "small 5"],
  );
  assert.deepEqual([await store.load("working", bob), store.of(bob)], [undefined, []]);
  for (let i = 0; i < 3; i++) await save(`large ${i}`, "TASK_STATE_FAILED", "x".repeat(2 ** 23));
  assert.deepEqual(
    store.of(alice).map(({ id }) => id),
    ["working", "large 2"],
  );
});

/** Someone else's agent, which does not stream. `answer` gives the text of a message, or the fields of a task. */
async function foreignAgent(t, answer, { rpcAt } = {}) {
  const heard = [];
  const tasks = new InMemoryTaskStore();
  const executor = {
    async execute({ userMessage, taskId: id, contextId }, bus) {
      heard.push(textOf(userMessage));
      const taskOf = (fields) => Task.fromJSON({ id, contextId, ...fields });
      const publish = (fields) => bus.publish(AgentEvent.task(taskOf(fields)));
      const given = await answer(heard.at(-1), (fields) => tasks.save(taskOf(fields), context), publish);
      if (typeof given !== "string") return publish(given);
      bus.publish(
        AgentEvent.message(Message.fromJSON({ messageId: id, role: "ROLE_AGENT", parts: [{ text: given }] })),
      );
    },
  };
  const context = new ServerCallContext();
  const card = () => ({
    name: "oracle",
    description: "Knows things.",
    capabilities: {},
    supportedInterfaces: [{ url: `${rpcAt ?? server.url}/rpc`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
  });
  const server = await serve(t, async (request, response) => {
    const handler = new JsonRpcTransportHandler(new DefaultRequestHandler(AgentCard.fromJSON(card()), tasks, executor));
    response.end(
      JSON.stringify(request.method === "GET" ? card() : await handler.handle(await json(request), context)),
    );
  });
  return { ...server, heard, list: async () => (await tasks.list({}, context)).tasks };
}

const ended = (state, text) => ({ status: { state: `TASK_STATE_${state}`, message: { parts: [{ text }] } } });

test("any agent can be evaluated, whether it answers with a message or, in the end, with artifacts", async (t) => {
  const artifacts = [{ artifactId: "a", parts: [{ text: "Final " }, { text: "Answer: 3" }] }];
  const { url, heard } = await foreignAgent(t, (text, later) => {
    if (text.endsWith("0 + 2?")) return "Final Answer: 2";
    setTimeout(later, 100, { ...ended("COMPLETED", "Done."), artifacts });
    return ended("WORKING", "Thinking.");
  });
  const { samples } = await evaluate({ agent: url }, { data: { test: sumRows(2) }, prompt: { system: "Add." } });
  assert.deepEqual(
    samples.map(({ correct, tokens }) => [correct, tokens]),
    [
      [true, null],
      [true, null],
    ],
  );
  assert.deepEqual(heard.sort(), ["Add.\n\n0 + 2?", "Add.\n\n1 + 2?"]);
});

test("a time-out cancels the task of an agent that does not stream", async (t) => {
  const { url, list } = await foreignAgent(t, (_text, _later, publish) => {
    publish(ended("WORKING", "Thinking."));
    return never();
  });
  const tools = await openTools({ a2aAgents: { slow: { url } }, episode: { timeout_seconds: 0.3 } });
  t.after(tools.close);
  await assert.rejects(tools.call("slow", { message: "Go" }), { name: "Fault", message: /timed out/ });
  await until(async () => (await list())[0].status.state === CANCELED);
});

test("an agent under evaluation uses the task's tools", async (t) => {
  const script = (text) =>
    text.includes("<tool_response>\n2\n")
      ? "Final Answer: 2"
      : '<tool_call>{"name": "calculator", "arguments": {"expression": "0+2"}}</tool_call>';
  for (const { url } of [await foreignAgent(t, script), await scriptedServer(t, script)]) {
    const { summary } = await evaluate({ agent: url }, { data: { test: sumRows(1) }, tools: ["calculator"] });
    assert.deepEqual([summary.accuracy, summary.episodes.mean_tool_calls], [1, 1]);
  }
});

test("an agent that fails or is not there is one line, and its key goes only to the address that was given", async (t) => {
  withEnv(t, { A2A_API_KEY: "sesame" });
  const ask = (url) => a2aModel({ url }).reply(user("Go"), SAMPLING);
  const failing = await foreignAgent(t, () => ended("FAILED", "Bad key\nsesame."));
  await assert.rejects(ask(failing.url), {
    message: `The agent ${failing.url} failed: its task ended as failed. Bad key [key].`,
  });
  const elsewhere = await foreignAgent(t, () => "ok");
  const pointing = await foreignAgent(t, never, { rpcAt: elsewhere.url });
  assert.equal((await ask(`${pointing.url}/agents/one`)).text, "ok");
  const seen = ({ requests }) => requests.map(({ url, headers }) => [url, headers.authorization]);
  assert.deepEqual(seen(pointing), [["/agents/one/.well-known/agent-card.json", "Bearer sesame"]]);
  assert.deepEqual(seen(elsewhere), [["/rpc", undefined]]);
  const own = await scriptedServer(t, () => "ok", { api_key: "sesame" });
  assert.equal((await ask(own.url)).text, "ok");
  await assert.rejects(ask(`${own.url}/other`), { name: "InputError", message: /cannot be used.*404/ });
});

test("an agent is a tool: its refusal is for the model, and its silence is a fault that cancels the task", async (t) => {
  withEnv(t, { HELPER_KEY: "sesame" });
  const oracle = await foreignAgent(t, (text) => (text === "Why?" ? ended("REJECTED", "No.") : "42"));
  const helper = await scriptedServer(t, (prompt) => (prompt.includes("Wait") ? never() : "ok"), { api_key: "sesame" });
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the config's own way to name a variable.
  const headers = { Authorization: "Bearer ${HELPER_KEY}" };
  const a2aAgents = { oracle: { url: oracle.url }, helper: { url: helper.url, headers, description: "Helps." } };
  const tools = await openTools({ a2aAgents });
  t.after(tools.close);
  assert.deepEqual(
    tools.specs.map(({ name, description }) => [name, description]),
    [
      ["oracle", "Knows things."],
      ["helper", "Helps."],
    ],
  );
  assert.deepEqual(await tools.call("oracle", { message: "What?" }), { text: "42", isError: false });
  assert.deepEqual(await tools.call("helper", { message: "Go" }), { text: "ok", isError: false });
  assert.deepEqual(await tools.call("oracle", { message: "Why?" }), {
    text: "The task ended as rejected. No.",
    isError: true,
  });
  assert.equal((await tools.call("oracle", { question: 1 })).isError, true);

  const hasty = await openTools({ a2aAgents, episode: { timeout_seconds: 0.3 } });
  t.after(hasty.close);
  await assert.rejects(hasty.call("helper", { message: "Wait" }), { name: "Fault", message: /timed out/ });
  await until(() => helper.service.load.replies === 0);
  await helper.close();
  await assert.rejects(tools.call("helper", { message: "Go" }), { name: "Fault" });
  await assert.rejects(openTools({ a2aAgents }), { name: "InputError", message: /^a2aAgents\.helper cannot be used/ });
  const shown = sharedConfig(parseConfig({ model: { base_model: "unused" }, a2aAgents }));
  assert.doesNotMatch(JSON.stringify(shown), /Bearer|127\.0/);
});
