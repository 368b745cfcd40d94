import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { createAdaptorServer } from "@hono/node-server";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { SSEServerTransport } from "@modelcontextprotocol/sdk/server/sse.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema, McpError } from "@modelcontextprotocol/sdk/types.js";
import { createMcpHandler } from "@modelcontextprotocol/server";
import { openTools } from "#dist/index.js";
import { call, play, questions, resultsOf, scripted } from "../helpers/episodes.js";
import { assertRefused } from "../helpers/refusals.js";
import { serve } from "../helpers/server.js";
import { currentServer } from "./mcp-2026-server.js";
import { testServer } from "./mcp-server.js";

const program = (specifier) => ({ command: process.execPath, args: [fileURLToPath(import.meta.resolve(specifier))] });
const fault = (message) => ({ name: "Fault", message });
process.env.RL_TRAIN_TEST_SECRET = "hush";

async function opened(t, server, episode) {
  const tools = await openTools({ mcpServers: { s: server }, episode });
  t.after(tools.close);
  return { ...tools, text: async (...args) => (await tools.call(...args)).text };
}

/** Serves MCP over Streamable HTTP, or over SSE alone. `restart` loses every session, `isDown` every request, and `answer` takes over. */
async function onHttp(t, kind, make = testServer) {
  const [sessions, responses] = [new Map(), new Set()];
  const state = {
    sessions,
    isDown: false,
    restart() {
      sessions.clear();
      for (const response of responses) response.destroy();
    },
  };
  async function handle(request, response) {
    if (state.isDown) return response.destroy();
    if (state.answer && request.method === "POST") return state.answer(request, response);
    responses.add(response.on("close", () => responses.delete(response)));
    const id = request.headers["mcp-session-id"] ?? new URL(request.url, "http://x").searchParams.get("sessionId");
    let transport = sessions.get(id);
    if (id && !transport) return response.writeHead(404).end();
    if (kind === "sse") {
      if (transport) return transport.handlePostMessage(request, response);
      if (request.method !== "GET") return response.writeHead(405).end();
      transport = new SSEServerTransport("/messages", response);
      sessions.set(transport.sessionId, transport);
      return make(state.restart).connect(transport);
    }
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (made) => sessions.set(made, transport),
        onsessionclosed: (ended) => sessions.delete(ended),
      });
      await make(state.restart).connect(transport);
    }
    return transport.handleRequest(request, response);
  }
  return Object.assign(state, await serve(t, handle));
}

test("the protocol's reference server gives its tools, resources and prompts", async (t) => {
  const tools = await opened(t, program("@modelcontextprotocol/server-everything/dist/index.js"));
  assert.deepEqual(tools.specs.find(({ name }) => name === "s_get-sum").parameters.required, ["a", "b"]);
  assert.match(await tools.text("s_get-sum", { a: 3, b: 4 }), /\b7\b/);
  assert.equal((await tools.call("s_get-sum", { a: "three" })).isError, true);
  assert.match(await tools.text("s_get-tiny-image"), /^\[image\/png image\]$/m);

  const listed = await tools.text("s_list_resources");
  assert.match(listed, /\{resourceId\}/);
  assert.match(await tools.text("s_read_resource", { uri: listed.split(": ")[0] }), /^# /);
  assert.equal((await tools.call("s_read_resource", { uri: "demo://none" })).isError, true);
  assert.match(await tools.text("s_list_prompts"), /^args-prompt\(city, state\)/m);
  assert.match(await tools.text("s_get_prompt", { name: "args-prompt", arguments: { city: "Oslo" } }), /Oslo/);
});

test("a server on stdio gets only its own variables, is kept, and is started again after it dies", async (t) => {
  // biome-ignore lint/suspicious/noTemplateCurlyInString: the config's own syntax.
  const env = { GREETING: "${RL_TRAIN_TEST_SECRET}-${RL_TRAIN_TEST_UNSET:-x}" };
  const tools = await opened(t, { ...program("./mcp-server.js"), env });
  const first = await tools.text("s_who");
  assert.match(first, /^\d+ hush-x undefined$/);
  assert.deepEqual(await tools.call("s_fail_now"), { text: "no such city", isError: true });
  assert.equal(await tools.text("s_who"), first);
  await Promise.all(
    ["s_hang", "s_die"].map((name) => assert.rejects(tools.call(name), fault(/"s" closed the connection/))),
  );
  const second = await tools.text("s_who");
  assert.notEqual(second, first);
  await tools.close();
  assert.throws(() => process.kill(Number.parseInt(second, 10), 0), { code: "ESRCH" });
});

for (const kind of ["http", "sse"]) {
  test(`over ${kind}, an episode that a restart cuts off is left out, and the next one reconnects`, async (t) => {
    const server = await onHttp(t, kind);
    const mcpServers = { s: { url: `${server.url}/mcp`, headers: { "x-key": "k" } } };
    let restarted;
    const afterFirst = new Promise((resolve) => {
      restarted = resolve;
    });
    const act = (messages) => (messages.at(-1).content === "Q0" ? call("s_die") : afterFirst.then(() => call("s_who")));
    const observer = { progress: ({ done }) => done === 1 && restarted() };
    const { samples, summary } = await play(
      scripted(act, "Final Answer: 7"),
      { data: { test: questions(2) }, mcpServers },
      { observer },
    );
    assert.match(
      samples[0].episode.fault,
      /^The MCP server "s" (stopped answering|closed the connection|failed in die)/,
    );
    assert.match(resultsOf(samples[1])[0], /^\d+ /);
    assert.deepEqual([summary.accuracy, summary.episodes.faults], [1, 1]);
    assert.ok(server.requests.every(({ headers }) => headers["x-key"] === "k"));
  });
}

test("a lost session costs no call, a time-out keeps the connection, and a server may come back", async (t) => {
  const server = await onHttp(t, "http");
  const tools = await opened(t, { url: server.url, type: "http" }, { timeout_seconds: 1 });
  server.sessions.clear();
  assert.match(await tools.text("s_who"), /^\d+ /);
  const sessions = [...server.sessions.keys()];
  await assert.rejects(tools.call("s_hang"), fault(/timed out after 1 s in hang/));
  await tools.call("s_who");
  assert.deepEqual([...server.sessions.keys()], sessions);

  server.isDown = true;
  await assert.rejects(tools.call("s_who"), fault(/stopped answering/));
  await assert.rejects(tools.call("s_who"), fault(/could not be reached again/));
  server.isDown = false;
  assert.match(await tools.text("s_who"), /^\d+ /);
  await tools.close();
  assert.deepEqual([...server.sessions.keys()], sessions);
});

test("every page of tools is listed, and an error that the server answers with is the model's to read", async (t) => {
  const { url } = await onHttp(t, "http", () => {
    const server = new Server({ name: "pages", version: "1" }, { capabilities: { tools: {} } });
    server.setRequestHandler(ListToolsRequestSchema, ({ params }) => ({
      tools: [{ name: params?.cursor ?? "a", inputSchema: { type: "object" } }],
      nextCursor: params?.cursor ? undefined : "b",
    }));
    // The SDK's client uses this code for a closed connection too.
    server.setRequestHandler(CallToolRequestSchema, () => Promise.reject(new McpError(-32000, "out of stock")));
    return server;
  });
  const tools = await opened(t, { url });
  assert.deepEqual(
    tools.specs.map(({ name }) => name),
    ["s_a", "s_b"],
  );
  assert.match(await tools.text("s_b"), /out of stock/);
  assert.deepEqual(
    (await opened(t, { url, tools: ["b"] })).specs.map(({ name }) => name),
    ["s_b"],
  );
  await assertRefused(() => opened(t, { url, tools: ["c"] }), /has no tool "c". Choose from: a, b/);
});

async function currentOnHttp(t) {
  const server = createAdaptorServer({
    fetch: createMcpHandler(currentServer, { legacy: "reject" }).fetch,
    overrideGlobalObjects: false,
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/mcp` };
}

for (const [where, serverOf] of [
  ["stdio", () => program("./mcp-2026-server.js")],
  ["HTTP", currentOnHttp],
]) {
  test(`a server on ${where} that speaks only revision 2026-07-28 works, and outlives a time-out`, async (t) => {
    const tools = await opened(t, await serverOf(t), { timeout_seconds: 1 });
    assert.equal(await tools.text("s_double", { n: 21 }), "42");
    assert.equal((await tools.call("s_double", { n: "x" })).hasWrongArguments, true);
    assert.deepEqual(await tools.call("s_down"), { text: "no database", isError: true });
    assert.equal(await tools.text("s_read_resource", { uri: "notes://one" }), "A note.");
    assert.equal((await tools.call("s_read_resource", { uri: "notes://none" })).isError, true);
    const pid = await tools.text("s_pid");
    await assert.rejects(tools.call("s_hang"), fault(/timed out after 1 s in hang/));
    assert.equal(await tools.text("s_pid"), pid);
  });
}

test("a server that cannot be used is refused at the start", async (t) => {
  const { url } = await serve(t, (_, response) => response.writeHead(401).end());
  for (const [server, message] of [
    [{ command: "rl-train-no-such-program" }, /mcpServers.s cannot be used: .*ENOENT/],
    [{ command: process.execPath, args: ["-e", ""] }, /mcpServers.s cannot be used: .*closed/],
    [{ command: "x", cwd: "/rl-train-no-such-folder" }, /cwd, .* does not exist/],
    [{ url }, /cannot be used: .*Check its url and headers/],
    [{ url: "localhost:1" }, /must be a URL/],
    // biome-ignore lint/suspicious/noTemplateCurlyInString: the config's own syntax.
    [{ url, headers: { a: "${RL_TRAIN_TEST_UNSET}" } }, /needs the environment variable RL_TRAIN_TEST_UNSET/],
    [{}, /needs either a "command" or a "url"/],
    [{ url, args: [] }, /its "args" does not go with/],
    [{ comand: "x" }, /Did you mean "mcpServers.s.command"/],
  ]) {
    await assertRefused(() => opened(t, server), message);
  }
  assert.deepEqual((await opened(t, { url, disabled: true })).specs, []);
});

test("neither the command nor the library loads the SDK before a server is named", () => {
  const [files, packages] = [
    new Set(["#dist/cli/main.js", "#dist/index.js"].map((name) => import.meta.resolve(name))),
    [],
  ];
  for (const file of files) {
    for (const [, name] of readFileSync(new URL(file), "utf8").matchAll(/^(?:import|export) [^;]*from "(.+)";$/gm)) {
      if (name.startsWith(".")) files.add(new URL(name, file).href);
      else packages.push(name);
    }
  }
  assert.ok(packages.includes("zod"));
  assert.doesNotMatch(packages.join(), /modelcontextprotocol/);
});

/** Resolves once a process has gone. One that nobody has reaped yet counts as gone. */
async function gone(pid) {
  const state = () => spawnSync("ps", ["-o", "stat=", "-p", pid], { encoding: "utf8" }).stdout.trim();
  while (/^[^Z]/.test(state())) await sleep(50);
}

/** A server under a shell, as under npx, that a timer keeps alive after its input has ended. */
const WRAPPED = {
  command: "sh",
  args: [
    "-c",
    '"$0" --import "data:text/javascript,setTimeout(() => {}, 60000)" "$1"; true',
    process.execPath,
    ...program("./mcp-server.js").args,
  ],
};

test("a server under a wrapper is ended with it", { timeout: 30_000 }, async (t) => {
  const tools = await opened(t, WRAPPED);
  const [pid] = (await tools.text("s_who")).split(" ");
  await tools.close();
  await gone(pid);
  await assert.rejects(tools.call("s_who"), /closed/);
});

test("a server does not outlive a run that is killed", { timeout: 30_000 }, async () => {
  const script = `
    const { openTools } = await import(${JSON.stringify(import.meta.resolve("#dist/run/commands/tools.js"))});
    const tools = await openTools({ mcpServers: { s: ${JSON.stringify(WRAPPED)} } });
    process.stdout.write((await tools.call("s_who")).text, () => process.kill(process.pid, "SIGKILL"));`;
  const stdio = ["ignore", "pipe", "ignore"];
  const { stdout } = spawnSync(process.execPath, ["--input-type=module", "-e", script], { stdio, encoding: "utf8" });
  assert.match(stdout, /^\d+ /);
  await gone(stdout.split(" ")[0]);
});

test("a server that prints a stray line is not put in doubt, which would end it if it were busy", async (t) => {
  const tools = await opened(t, program("./mcp-server.js"));
  assert.equal(await tools.text("s_noisy"), "0 pings");
  assert.equal(await tools.text("s_noisy"), "0 pings");
});

test("a key that a server echoes reaches no error, fault or result", async (t) => {
  const key = "sk-0123456789";
  Object.assign(process.env, {
    RL_TRAIN_TEST_KEY: key,
    RL_TRAIN_TEST_BROKEN: "sk-0123\n456789",
    RL_TRAIN_TEST_EMPTY: "",
  });
  const variable = (name) => `\${RL_TRAIN_TEST_${name}}`;
  const headers = { Authorization: `Bearer ${variable("KEY")}` };
  const echo = (request, response) => response.writeHead(401).end(`${request.url} ${request.headers.authorization}`);
  const { url } = await serve(t, echo);
  await assertRefused(() => opened(t, { url: `${url}/?k=literal-key`, headers }), /\?k=\[key\] Bearer \[key\]\./);
  await assertRefused(() => opened(t, { url, headers: { a: variable("BROKEN") } }), /"\[key\]" is an invalid/);

  const server = await onHttp(t, "http");
  const remote = await opened(t, { url: server.url, headers });
  server.answer = (request, response) => {
    server.answer = undefined;
    echo(request, response);
  };
  await assert.rejects(remote.call("s_who"), fault(/Bearer \[key\]$/));

  const env = { GREETING: `${variable("EMPTY:-a/long/folder")} ${variable("KEY")}` };
  const local = await opened(t, { ...program("./mcp-server.js"), env });
  assert.match(await local.text("s_who"), /^\d+ a\/long\/folder \[key\] /);
});
