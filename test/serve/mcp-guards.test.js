/** What a caller cannot do. "Outside" is another scratch folder, and every address is a server of this test's. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { after, test } from "node:test";
import { connect, servedProject } from "../helpers/mcp.js";
import { cli, sumRows } from "../helpers/runs.js";
import { jsonLines, readJson, scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";

const [dir, outside] = [servedProject(), servedProject()];
const { client, call, refuses } = await connect(dir);
after(() => client.close());

const LEAVES = /does not stay inside the server's folder/;
const listing = (folder) => readdirSync(folder, { recursive: true }).sort();
const job = (settings) => ({ config: "job.json", settings });
const link = (target, name) => symlinkSync(target, join(dir, name));

await call("train", job({ output_dir: "run" }));
cpSync(join(dir, "run"), join(outside, "run"), { recursive: true });
link(outside, "door");
const untouched = listing(outside);

/** A copy of a folder of the project, in which `name` is a link to its twin outside. */
function withLink(folder, name) {
  const copy = `${folder}/${name}`.replaceAll("/", "-");
  cpSync(join(dir, folder), join(dir, copy), { recursive: true });
  rmSync(join(dir, copy, name), { recursive: true, force: true });
  link(join(outside, folder, name), join(copy, name));
  return copy;
}

test("no argument or setting takes a path outside, however it is written", async () => {
  const stored = { predictions: "stored.jsonl", data: "test.jsonl" };
  for (const base of [outside, `../${basename(outside)}`, "door", `door/../${basename(outside)}`]) {
    const at = (name) => `${base}/${name}`;
    // A config's paths lose their ".." before they are used, so this one names a place inside.
    const pattern = base.startsWith("door/..") ? /does not stay inside|does not exist|no model folder/ : LEAVES;
    for (const [name, input] of [
      ["train", { config: at("job.json") }],
      ["train", job({ model: { base_model: at("model") }, output_dir: "new" })],
      ["train", job({ model: { adapter: at("run/sft") }, output_dir: "new" })],
      ["train", job({ data: { train: at("train.jsonl") }, output_dir: "new" })],
      ["train", { ...job({ data: { test: at("test.jsonl") } }), dry_run: true }],
      ["load_dataset", { data: at("train.jsonl") }],
      ["load_dataset", { config: at("job.json") }],
      ["evaluate", { model: at("model"), data: "test.jsonl" }],
      ["evaluate", { model: "model", adapter: at("run/sft"), data: "test.jsonl" }],
      ["evaluate", job({ model: { base_model: at("model") } })],
      ["evaluate", job({ model: { adapter: at("run/sft") } })],
      ["evaluate", { ...stored, data: at("test.jsonl") }],
      ["evaluate", { ...stored, predictions: at("stored.jsonl") }],
      ["evaluate", { ...stored, out: at("new/deeper") }],
      ["export", { run: at("run"), format: "peft", out: "new" }],
      ["export", { run: "run", format: "peft", out: at("new") }],
      ["export", { model: at("model"), format: "peft", out: "new" }],
      ["export", { model: "model", adapter: at("run/sft"), format: "peft", out: "new" }],
      ["analyze", { path: at("run") }],
      ["analyze", { path: at("run/eval/sft/samples.jsonl") }],
      ["analyze", { path: "run", data: at("test.jsonl") }],
    ]) {
      await refuses(name, input, pattern);
    }
    if (pattern !== LEAVES) continue;
    const output = { output_dir: at("new") };
    for (const settings of [output, { sft: output }, { grpo: output }]) await refuses("train", job(settings), LEAVES);
  }
  assert.deepEqual(listing(outside), untouched);
});

test("paths in a config file count, and so does the default run folder", async () => {
  mkdirSync(join(dir, "configs"));
  const config = { model: { base_model: "../model" }, data: { train: "../train.jsonl" } };
  const write = (changes) => writeFileSync(join(dir, "configs/a.json"), JSON.stringify({ ...config, ...changes }));
  write({ data: { train: `../../${basename(outside)}/train.jsonl` } });
  await refuses("train", { config: "configs/a.json" }, LEAVES);
  write({});
  link(outside, "checkpoints");
  await refuses("train", { config: "configs/a.json" }, /^output_dir .* does not stay inside/);
  assert.equal((await call("load_dataset", { config: "configs/a.json" })).rows_read.train, 20);
});

test("a link inside a model, an adapter, a run or an output folder counts", async () => {
  const data = "test.jsonl";
  await refuses("evaluate", { model: withLink("model", "tokenizer.json"), data }, LEAVES);
  await refuses("evaluate", { model: "model", adapter: withLink("run/sft", "adapter_config.json"), data }, LEAVES);
  await refuses("evaluate", { model: "model", out: withLink("run/eval/sft", "summary.json"), data }, LEAVES);
  for (const name of ["log.jsonl", "export", "checkpoints/grpo", ".lock-owner", "data/test.jsonl", "config.json"]) {
    const run = withLink("run", name);
    await refuses("train", { ...job({ output_dir: run }), resume: true }, LEAVES);
    await refuses("analyze", { path: `${run}/eval/base` }, LEAVES);
  }
  // Neither a link to a folder inside, nor a name like a hub's, hides what lies behind it.
  mkdirSync(join(dir, "owner"));
  link("../model-tokenizer.json", "owner/name");
  await refuses("evaluate", { model: "owner/name", data }, LEAVES);
  await refuses("evaluate", { model: "model", out: "owner", data }, LEAVES);
  assert.deepEqual(listing(outside), untouched);
});

test("links that stay inside are followed, and a circle of them ends", async () => {
  link("model", "alias");
  link(".", "model/itself");
  assert.equal((await call("evaluate", job({ model: { base_model: join(dir, "alias") } }))).total, 6);
  rmSync(join(dir, "model/itself"));
  link("loop", "loop");
  await refuses("analyze", { path: "loop" }, LEAVES);
});

test("export writes inside, and does not follow a run's config to a model outside", async () => {
  assert.equal((await call("export", { run: "run", format: "gguf-lora", out: "lora" })).path, "lora");
  cpSync(join(dir, "run"), join(dir, "astray"), { recursive: true });
  writeFileSync(join(dir, "astray/config.json"), JSON.stringify({ model: { base_model: join(outside, "model") } }));
  await refuses("export", { run: "astray", format: "hf", out: "new" }, LEAVES);
});

test("analyze does not follow a run's config to data outside", async () => {
  cpSync(join(dir, "run"), join(dir, "moved"), { recursive: true });
  writeFileSync(join(dir, "moved/config.json"), JSON.stringify({ data: { test: join(outside, "test.jsonl") } }));
  await refuses("analyze", { path: "moved", by: ["topic"] }, LEAVES);
  assert.equal((await call("analyze", { path: "moved" })).evaluations.length, 3);
});

test("hidden files, packages and special files are refused, and an error does not tell what exists outside", async () => {
  writeFileSync(join(dir, ".keys.json"), "[]");
  link(".keys.json", "keys.json");
  for (const data of [".keys.json", "keys.json"]) await refuses("load_dataset", { data }, /is hidden/);
  await refuses("train", job({ output_dir: "node_modules/a" }), /in node_modules/);
  execFileSync("mkfifo", [join(dir, "pipe.jsonl")]);
  await refuses("load_dataset", { data: "pipe.jsonl" }, /neither a file nor a folder/);
  await refuses("analyze", { path: "a/".repeat(3000) }, /over 4096 characters/);
  for (const name of ["model", "absent"])
    await refuses("train", job({ model: { base_model: join(outside, name) } }), LEAVES);
});

test("an ONNX graph is not opened", async () => {
  cpSync(join(dir, "model"), join(dir, "graph"), { recursive: true });
  rmSync(join(dir, "graph/model.safetensors"));
  mkdirSync(join(dir, "graph/onnx"));
  writeFileSync(join(dir, "graph/onnx/model.onnx"), "");
  await refuses("evaluate", { model: "graph", data: "test.jsonl" }, /ONNX graph.*refused over MCP/);
});

test("only results inside are resources", async () => {
  const read = (path) => client.readResource({ uri: `rl-train://results/${path}` });
  const climbing = encodeURIComponent(`../${basename(outside)}/run/results.json`);
  for (const path of ["door/run/results.json", climbing, `${outside}/run/results.json`, "run-log.jsonl/log.jsonl", "%"])
    await assert.rejects(read(path), { code: -32602 }, path);
  writeFileSync(join(dir, "results.json"), "{}");
  for (const path of ["job.json", "results.json", "run/config.json", "run/sft", "absent/results.json"])
    await assert.rejects(read(path), { code: -32602, message: /is no result of a run/ }, path);
  const names = (await client.listResources()).resources.map(({ name }) => name);
  assert.ok(names.includes("run/results.json") && !names.some((name) => name.startsWith("door")));
});

test("no config, written or stored, and no row runs code or reaches an address", async (t) => {
  const marks = scratchFolder();
  const code = `import { writeFileSync } from "node:fs"; writeFileSync(${JSON.stringify(join(marks, "ran"))}, "");`;
  writeFileSync(join(dir, "mark.mjs"), code);
  const { url, requests } = await serve(t, (_, response) => response.end());
  const module = join(dir, "mark.mjs");
  const refused = /is refused over MCP/;

  const ofTask = [
    { rewards: [{ type: "accuracy" }, { module }] },
    { rewards: [{ type: "custom", module }] },
    { rewards: [{ type: "json", schema: {} }] },
    { tools: ["calculator", module] },
    { environment: { module } },
    { mcpServers: { a: { command: process.execPath, args: [module] } } },
    { mcpServers: { a: { url } } },
  ];
  const ofTraining = [
    { grpo: { loss: module } },
    { grpo: { advantage: { module } } },
    { monitoring: { use_wandb: true } },
  ];
  for (const settings of [...ofTask, ...ofTraining]) {
    // As a run of the command line would have left it.
    writeFileSync(join(dir, "stored.json"), JSON.stringify({ ...readJson(dir, "run/config.json"), ...settings }));
    for (const input of [job(settings), { config: "stored.json" }]) {
      await refuses("train", { ...input, resume: true }, refused);
      await refuses("train", { ...input, dry_run: true }, refused);
      const stored = { ...input, predictions: "stored.jsonl" };
      if (ofTask.includes(settings)) await refuses("evaluate", stored, refused);
      else assert.equal((await call("evaluate", stored)).correct, 4);
    }
  }
  await refuses("train", job({ "rewards.1.module": module }), refused);
  await refuses("train", job({ "__proto__.tools": [module] }), /is not KEY=VALUE/);
  await refuses("evaluate", { endpoint: url, data: "test.jsonl" }, /endpoint/);
  await refuses("evaluate", { model: url, data: "test.jsonl" }, /no model folder/);
  await refuses("load_dataset", { data: `${url}/rows.jsonl` }, /does not exist/);
  await refuses("create_reward", { terms: [{ module }] }, /Invalid/);

  const withTools = (tools) => {
    writeFileSync(join(dir, "tools.jsonl"), jsonLines(sumRows(2).map((row) => ({ ...row, tools }))));
    const settings = { tools: ["calculator"], eval: { max_new_tokens: 4 }, episode: { max_tokens: 4096 } };
    return { model: "model", data: "tools.jsonl", settings };
  };
  await refuses("evaluate", withTools([module]), /there is no tool or server/);
  await refuses("evaluate", withTools([{ name: "a", module, url, run: code, execute: code }]), /only described/);
  assert.equal((await call("evaluate", withTools(["calculator"]))).total, 2);
  assert.deepEqual([listing(marks), requests], [[], []]);
});

test("the server does not start in a folder that holds the home folder, or in none", async () => {
  const HOME = scratchFolder();
  for (const [args, pattern] of [
    [[dirname(HOME)], /all of your home folder/],
    [[join(HOME, "absent")], /Cannot serve/],
  ]) {
    const { code, stdout, stderr } = await cli(["mcp", ...args], { env: { HOME } });
    assert.deepEqual([code, stdout], [2, ""]);
    assert.match(stderr, pattern);
  }
});
