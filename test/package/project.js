/** A user's project, with rl-train installed in it by npm. */
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { tinyProject } from "../helpers/runs.js";
import { readJson, readLines } from "../helpers/scratch.js";

// Under the test runner's own variable, a test file that is started from here would report to no one.
const { NODE_TEST_CONTEXT, ...ENV } = process.env;

export async function run(cwd, [program, ...args], env) {
  return (await promisify(execFile)(program, args, { cwd, env: { ...ENV, ...env }, maxBuffer: 2 ** 26 })).stdout;
}

export async function install(source, env) {
  const project = tinyProject();
  writeFileSync(join(project, "package.json"), '{ "type": "module" }');
  await run(project, ["npm", "install", "--no-audit", "--no-fund", ...source], env);
  return project;
}

/** Trains in `project` with the executable of `installed`, and returns the log of its steps. */
export async function train(project, env, installed = project) {
  const command = [join(installed, "node_modules/.bin/rl-train"), "--config", "job.json"];
  assert.match(await run(project, command, env), /Exported the/);
  assert.ok(existsSync(join(readJson(project, "run", "results.json").export.path, "model.safetensors")));
  assert.ok(existsSync(join(project, "run", "report.html")));
  return readLines(project, "run", "metrics.jsonl");
}
