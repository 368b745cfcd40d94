import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { loadConfig } from "#dist/index.js";
import { cli, tinyModelFolder, tinyProject } from "../helpers/runs.js";
import { jsonLines, readJson, readLines, scratchFolder } from "../helpers/scratch.js";

describe("commands", { concurrency: 2 }, () => {
  const generate = async (...args) =>
    cli(["generate", "--model", tinyModelFolder, "--prompt", "Hi", "--max-new-tokens", "5", ...args]);

  test("generate --json prints the ids, the log-probabilities and the text", async () => {
    const reply = JSON.parse((await generate("--json")).stdout);
    assert.deepEqual([reply.prompt_token_ids[0], reply.token_ids.length, reply.logprobs.length], [265, 5, 5]);
    assert.ok(reply.logprobs.every((value) => value < 0));
    assert.equal((await generate()).stdout, `${reply.text}\n`);
    assert.notDeepEqual(JSON.parse((await generate("--json", "--temperature", "2")).stdout).token_ids, reply.token_ids);
  });

  test("--profile lists phases and ops on standard error, and changes no result", async () => {
    const { stdout, stderr } = await generate("--json", "--profile");
    assert.equal(stdout, (await generate("--json")).stdout);
    assert.match(stderr, /^decode +[\d.]+ +[\d.]+%$/m);
    assert.match(stderr, /^ {2}linear +[\d.]+ +[\d.]+%$/m);
    assert.match(stderr, /^outside kernels /m);
  });

  test("generate refuses a bad number", async () => {
    for (const value of ["warm", "-1"]) assert.equal((await generate("--temperature", value)).code, 2);
  });

  test("eval scores a predictions file with no model", async () => {
    const cwd = tinyProject();
    writeFileSync(
      join(cwd, "said.jsonl"),
      jsonLines([102, 103, 0, 105, 0, 0].map((n) => ({ completion: `Final Answer: ${n}` }))),
    );
    const { stdout } = await cli("eval --task gsm8k --data test.jsonl --predictions said.jsonl --out out".split(" "), {
      cwd,
    });
    assert.match(stdout, /said\.jsonl +50\.0%/);
    assert.deepEqual(
      readLines(cwd, "out", "samples.jsonl").map(({ correct }) => correct),
      [true, true, false, true, false, false],
    );
    assert.equal(readJson(cwd, "out", "summary.json").accuracy, 0.5);
  });

  test("eval takes its problems, rewards and model from a config", async () => {
    const cwd = tinyProject();
    assert.equal((await cli("eval --config job.json --max-samples 4 --out out".split(" "), { cwd })).code, 0);
    const { total, reward_terms, mean_tokens } = readJson(cwd, "out", "summary.json");
    assert.deepEqual([total, Object.keys(reward_terms), mean_tokens], [4, ["accuracy", "size"], 12]);
  });

  test("eval needs no training data, and scores every prediction whatever max_samples says", async () => {
    const cwd = tinyProject({ data: { train: undefined, test: "test.jsonl" }, eval: { max_samples: 2 } });
    writeFileSync(join(cwd, "said.jsonl"), jsonLines(Array(6).fill({ completion: "Final Answer: 102" })));
    const { code, stderr } = await cli("eval --config job.json --predictions said.jsonl --out out".split(" "), { cwd });
    assert.equal(code, 0, stderr);
    assert.equal(readJson(cwd, "out", "summary.json").total, 6);
  });

  test("an option before a command is refused, not passed over", async () => {
    const { code, stderr } = await cli(["--dry-run", "init"]);
    assert.deepEqual([code, stderr], [2, "error: --dry-run comes before init. Put a command's options after it.\n"]);
  });

  test("eval says what it lacks", async () => {
    assert.match((await cli(["eval", "--out", "out", "--model", "m"])).stderr, /--task gsm8k/);
    assert.match((await cli(["eval", "--out", "out", "--task", "arithmetic"])).stderr, /--model M/);
  });

  test("init writes a valid config, and never replaces a file", async () => {
    const cwd = scratchFolder();
    assert.equal((await cli(["init"], { cwd })).code, 0);
    const config = await loadConfig(join(cwd, "config.json"));
    assert.ok(existsSync(join(cwd, config.$schema)));
    const again = await cli(["init"], { cwd });
    assert.equal(again.code, 2);
    assert.match(again.stderr, /exists already/);
  });

  test("doctor passes here, and gives the install command for a missing tool", async () => {
    const healthy = await cli(["doctor"]);
    assert.equal(healthy.code, 0, healthy.stdout);
    assert.match(healthy.stdout, /ok +CPU +.*kernels/);
    const bare = await cli(["doctor"], { env: { PATH: scratchFolder() } });
    assert.equal(bare.code, 1);
    assert.match(bare.stdout, /failed +CMake +not found\. Run: .*install.* cmake/);
  });
});
