import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after, test } from "node:test";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { JSONRPCMessageSchema, ResourceListChangedNotificationSchema } from "@modelcontextprotocol/sdk/types.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import { evaluate, loadConfig, train } from "#dist/index.js";
import { openReporter } from "#dist/serve/mcp/progress.js";
import { connect, offline, servedProject } from "../helpers/mcp.js";
import { EXECUTABLE, outcomeOf, sumRows } from "../helpers/runs.js";
import { jsonLines, readJson, readLines } from "../helpers/scratch.js";

const dir = servedProject();
const { client, answer, call, refuses } = await connect(dir);
after(() => client.close());

const read = async (uri) => (await client.readResource({ uri })).contents;
const ENDLESS = { sft: { max_steps: 1_000_000, eval_steps: null } };

/** Calls a tool, and cancels the call at the first progress that matches `pattern`. */
async function cancelAt(pattern, name, input) {
  const stop = new AbortController();
  const onprogress = ({ message }) => pattern.test(message) && stop.abort(new Error("Enough"));
  await assert.rejects(answer(name, input, { signal: stop.signal, onprogress }), /Enough/);
}

test("lists six tools with valid schemas, and the description's example is a config", async () => {
  const { tools } = await client.listTools();
  assert.deepEqual(
    tools.map(({ name }) => name),
    ["train", "load_dataset", "create_reward", "evaluate", "analyze", "export"],
  );
  for (const { inputSchema } of tools) {
    assert.ok(new Ajv2020().validateSchema(inputSchema));
    assert.equal(inputSchema.additionalProperties, false);
  }
  const { settings } = JSON.parse(/\{"settings".*\}\}/.exec(tools[0].description)[0]);
  const dry = await call("train", { settings: { ...settings, model: { base_model: "model" } }, dry_run: true });
  assert.deepEqual(dry.steps, { sft: 50, dpo: 0, grpo: 20 });
  assert.ok(!existsSync(join(dir, "checkpoints")));
  assert.match((await read("rl-train://docs/config"))[0].text, /grpo\.kl_coef/);
});

test("train reports progress, and its results are resources", async () => {
  const [seen, changed] = [[], []];
  client.setNotificationHandler(ResourceListChangedNotificationSchema, (note) => changed.push(note));
  const input = { config: "job.json", settings: { output_dir: "my run #1" } };
  const { structuredContent, content } = await answer("train", input, { onprogress: (each) => seen.push(each) });
  assert.deepEqual(structuredContent, { output_dir: "my run #1", ...readJson(dir, "my run #1", "results.json") });
  assert.equal(structuredContent.grpo.steps, 3);
  assert.ok(seen.every(({ progress }, i) => i === 0 || progress > seen[i - 1].progress));
  for (const message of ["Stage sft", "SFT: 4/4 steps", "GRPO: 3/3 steps"])
    assert.ok(
      seen.some((each) => each.message === message),
      message,
    );

  const links = content.filter(({ type }) => type === "resource_link");
  assert.equal(links.length, 4 + 3 * 4);
  const { resources } = await client.listResources();
  assert.ok(changed.length > 0);
  for (const { uri, name } of links) {
    assert.ok(resources.some((each) => each.uri === uri));
    assert.equal((await read(uri))[0].text, readFileSync(join(dir, name), "utf8"));
  }

  const analyzed = await call("analyze", { path: "my run #1" });
  assert.deepEqual(
    analyzed.evaluations.map(({ stage, total }) => [stage, total]),
    ["base", "sft", "grpo"].map((stage) => [stage, 6]),
  );
  await call("evaluate", { config: "job.json", adapter: "my run #1/grpo", out: "again" });
  assert.deepEqual(readLines(dir, "again/samples.jsonl"), readLines(dir, "my run #1/eval/grpo/samples.jsonl"));
  await refuses("train", input, /has finished, /);
});

test("a cancelled run resumes at once, from its own config, to the bytes of the library's uninterrupted run", async () => {
  const settings = { sft: { max_steps: 40, eval_steps: 20, logging_steps: 1 }, output_dir: "cancelled" };
  await cancelAt(/^SFT.*loss/, "train", { config: "job.json", settings });
  const messages = [];
  const onprogress = ({ message }) => messages.push(message);
  await call("train", { config: "cancelled/config.json", resume: true }, { onprogress });
  assert.ok(
    messages.some((message) => /^Resuming SFT after step/.test(message)),
    messages.join("\n"),
  );
  const whole = join(dir, "whole");
  await train(await loadConfig(join(dir, "cancelled/config.json"), [`output_dir=${whole}`]));
  assert.deepEqual(outcomeOf(join(dir, "cancelled")), outcomeOf(whole));
});

test("jobs take turns, one that waits can be cancelled, and the other tools answer meanwhile", async () => {
  const stop = new AbortController();
  let running;
  await new Promise((resolve, reject) => {
    const input = { config: "job.json", settings: { ...ENDLESS, output_dir: "first" } };
    const onprogress = ({ message }) => message.startsWith("SFT") && resolve();
    running = answer("train", input, { signal: stop.signal, onprogress }).then(reject, () => {});
  });
  await cancelAt(/^Waiting/, "train", { config: "job.json", settings: { output_dir: "second" } });
  assert.equal((await call("load_dataset", { config: "job.json" })).problems.train, 16);
  assert.equal(JSON.parse((await read("rl-train://results/first/results.json"))[0].text).unfinished.stage, "sft");
  stop.abort();
  await running;
  await call("train", { config: "job.json", dry_run: true });
  assert.ok(!existsSync(join(dir, "second")));
});

test("a cancelled evaluation writes nothing, and frees the device", async () => {
  const settings = { eval: { k: 16, max_new_tokens: 100 }, threads: 1 };
  await cancelAt(/^evaluate: 0/, "evaluate", { model: "model", data: "arithmetic", settings, out: "dropped" });
  assert.equal((await call("evaluate", { config: "job.json" })).total, 6);
  assert.ok(!existsSync(join(dir, "dropped")));
});

test("the library's evaluate finishes no problem once its signal has fired", async () => {
  const stop = new AbortController();
  const finished = [];
  const progress = ({ done }) => {
    finished.push(done);
    stop.abort(new Error("Enough"));
  };
  const settings = { data: { test: sumRows(4) }, eval: { max_new_tokens: 12 }, device: "cpu" };
  const options = { observer: { progress }, signal: stop.signal };
  await assert.rejects(evaluate({ model: join(dir, "model") }, settings, options), /Enough/);
  assert.deepEqual(finished, [0]);
});

test("load_dataset reports on the splits, and shows problems as the model sees them", async () => {
  writeFileSync(join(dir, "rows.jsonl"), jsonLines([...sumRows(30), ...sumRows(2)]));
  const input = { data: "rows.jsonl", settings: { prompt: { system: null, template: "Q: {{question}}" } } };
  const { task, problems, findings, examples } = await call("load_dataset", { ...input, limit: 4 });
  assert.deepEqual([task.kind, problems, findings.duplicate], ["math", { train: 25, validation: 2, test: 3 }, 2]);
  for (const { messages, answer } of examples)
    assert.deepEqual(messages, [{ role: "user", content: `Q: ${answer - 2} + 2?` }]);
  assert.deepEqual((await call("load_dataset", { ...input, offset: 1 })).examples, examples.slice(1));

  const test = [{ question: `a${"😀".repeat(5000)}`, answer: "1" }];
  const long = await call("load_dataset", { data: "rows.jsonl", settings: { data: { test } }, split: "test" });
  assert.equal(long.examples[0].messages.at(-1).content, `a${"😀".repeat(999)}… (10001 characters)`);
});

test("create_reward scores examples as training does, and its terms can be evaluated with", async () => {
  const right = { completion: "Final Answer: 7", answer: "7" };
  const { rewards, scores } = await call("create_reward", {
    terms: [{ type: "length_penalty" }],
    examples: [
      { ...right, tokens: 450 },
      { ...right, answer: "8", tokens: 5 },
      { ...right, tokens: 5, cut_off: true },
      right,
    ],
  });
  assert.deepEqual(
    scores.map(({ total }) => total),
    [1 - 0.001 * 250, 0, 0, null],
  );
  assert.match(scores[3].error, /token count/);
  assert.deepEqual(
    rewards.map(({ type }) => type),
    ["accuracy", "length_penalty"],
  );
  const summary = await call("evaluate", { config: "job.json", settings: { rewards } });
  assert.deepEqual(Object.keys(summary.reward_terms), ["accuracy", "length_penalty"]);

  const examples = [{ completion: "paris", answer: "Paris" }];
  const exact = await call("create_reward", { terms: [{ type: "exact", weight: 2, case_sensitive: false }], examples });
  assert.equal(exact.scores[0].total, 2);
  assert.equal((await call("create_reward", { terms: [{ type: "json" }] })).rewards[0].type, "json");
  await refuses("create_reward", { terms: [{ type: "step" }], examples }, /examples\.0: .*cannot score it/);
  await refuses("create_reward", { terms: [{ type: "step" }, { type: "json" }] }, /needs the math task/);
  await refuses("create_reward", { terms: [{ type: "step" }, { type: "step" }] }, /two rewards are called/);
});

test("evaluate scores stored completions, and analyze says why some are wrong", async () => {
  const { correct, total } = await call("evaluate", { predictions: "stored.jsonl", data: "test.jsonl", out: "stored" });
  assert.deepEqual([correct, total], [4, 6]);
  const [{ examples, folder, stage, ...summary }] = (await call("analyze", { path: "stored" })).evaluations;
  assert.deepEqual(
    examples.map(({ completion }) => completion),
    ["Final Answer: 7", "No idea."],
  );
  assert.equal(examples[1].category, "format");
  assert.deepEqual(JSON.parse((await read("rl-train://results/stored/analysis.json"))[0].text), summary);
});

test("a long file is read in pages that add up to it", async () => {
  mkdirSync(join(dir, "long"));
  const samples = jsonLines(Array.from({ length: 300 }, (_, i) => ({ i, text: "é".repeat(i === 7 ? 200_000 : 900) })));
  writeFileSync(join(dir, "long/samples.jsonl"), samples);
  writeFileSync(join(dir, "long/summary.json"), "{}");
  const pages = [];
  for (let uri = "rl-train://results/long/samples.jsonl"; uri; ) {
    const [page, next] = await read(uri);
    pages.push(page.text);
    uri = next?.text;
  }
  assert.equal(pages.join(""), samples);
  assert.equal(pages.length, 5);
  await assert.rejects(read("rl-train://results/long/samples.jsonl?line=0"), { code: -32602 });
});

test("bad input is an error that says what to do", async () => {
  const job = (settings) => ({ config: "job.json", settings });
  await refuses("train", job({ grpo: { max_step: 1 } }), /Did you mean "grpo.max_steps"/);
  await refuses("train", {}, /model\.base_model is missing/);
  await refuses("train", { config: "absent.json" }, /absent\.json does not exist/);
  await refuses("train", { config: "job.json", resum: true }, /resum/);
  await refuses("train", job(Object.fromEntries(sumRows(201).entries())), /402 keys, over the limit/);
  await refuses("load_dataset", { data: "size.ts" }, /\.ts files are not supported/);
  await refuses("evaluate", { data: "test.jsonl" }, /Say what to evaluate/);
  await refuses("evaluate", { model: "model", predictions: [] }, /Give one of them/);
  await refuses("evaluate", { model: "owner/name", data: "test.jsonl" }, /not in the cache/);
  await refuses("analyze", { path: "model" }, /holds no evaluation/);
});

for (const [how, leave, exitCode] of [
  ["its input ends", (child) => child.stdin.end(), 0],
  ["its output is closed", (child) => child.stdout.destroy(), 0],
  ["SIGTERM comes", (child) => child.kill("SIGTERM"), 143],
]) {
  test(`standard output is only protocol, and when ${how} the run is saved`, async () => {
    const project = servedProject();
    const child = spawn(process.execPath, [EXECUTABLE, "mcp"], { cwd: project, env: offline() });
    const closed = once(child, "close");
    child.stderr.destroy();
    const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
    const clientInfo = { name: "test", version: "1" };
    child.stdin.write("not JSON\n");
    send({ id: 1, method: "initialize", params: { protocolVersion: "2025-06-18", capabilities: {}, clientInfo } });
    const params = { name: "train", arguments: { config: "job.json", settings: ENDLESS }, _meta: { progressToken: 0 } };
    send({ id: 2, method: "tools/call", params });
    let hasLeft = false;
    const lines = createInterface(child.stdout);
    child.stdout.once("close", () => lines.close());
    for await (const line of lines) {
      const { params, id } = JSONRPCMessageSchema.parse(JSON.parse(line));
      assert.notEqual(id, 2, line);
      if (hasLeft || !/^SFT: [1-9]/.test(params?.message)) continue;
      hasLeft = true;
      leave(child);
    }
    assert.deepEqual(await closed, [exitCode, null]);
    const steps = readLines(project, "run/metrics.jsonl").length;
    assert.ok(existsSync(join(project, `run/checkpoints/sft/step-${steps}/checkpoint.json`)));
    assert.ok(!existsSync(join(project, "run/.lock")));
  });
}

test("a quiet job repeats its last progress until it ends", (t) => {
  t.mock.timers.enable({ apis: ["setInterval"] });
  const sent = [];
  const { observer, warnings, close } = openReporter({}, (...each) => sent.push(each));
  observer.warn("Slow.");
  t.mock.timers.tick(10_000);
  close();
  observer.info("Late.");
  t.mock.timers.tick(10_000);
  assert.deepEqual(
    sent,
    [1, 2, 3].map((progress) => [progress, "Warning: Slow."]),
  );
  assert.deepEqual(warnings, ["Slow."]);
});

test("a client of revision 2026-07-28 is served too", async (t) => {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: { pin: "2026-07-28" } } });
  const args = [EXECUTABLE, "mcp", dir];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, env: offline(), stderr: "ignore" }));
  t.after(() => client.close());
  const examples = [{ completion: "Final Answer: 4", answer: "4" }];
  const answer = await client.callTool({
    name: "create_reward",
    arguments: { terms: [{ type: "accuracy" }], examples },
  });
  assert.equal(answer.structuredContent.scores[0].total, 1);
});

test("the server's own device options win over a call's", async (t) => {
  const pinned = await connect(dir, "--threads", "1");
  t.after(() => pinned.client.close());
  const asked = {
    config: "job.json",
    settings: { threads: 2, output_dir: "pinned" },
    stages: ["prepare"],
    dry_run: true,
  };
  assert.match((await pinned.call("train", asked)).device, /\b1 thread\b/);
});
