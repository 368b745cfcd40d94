/** Every side runs in a process of its own, in a new folder. */
import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { readJsonFile } from "#dist/support/files.js";

export const benchPath = (name) => fileURLToPath(new URL(name, import.meta.url));

/** Lends `work` a new folder that holds `files`, which are texts by name. */
export async function inFolder(files, work) {
  const dir = await mkdtemp(join(tmpdir(), "rl-train-bench-"));
  try {
    for (const [name, text] of Object.entries(files)) await writeFile(join(dir, name), text);
    return await work(dir);
  } finally {
    await rm(dir, { recursive: true });
  }
}

/** Gives a program's standard output. A failure holds its standard error, and `verbose` shows both as they come. */
export async function run(program, args, { cwd, env, verbose = false } = {}) {
  const running = promisify(execFile)(program, args, { cwd, env: { ...process.env, ...env }, maxBuffer: 2 ** 28 });
  const { stdout, stderr } = running.child;
  if (verbose) for (const stream of [stdout, stderr]) stream.pipe(process.stderr, { end: false });
  return (await running).stdout;
}

/** Runs a program that reads `job.json` and writes `result.json`. The result gains `startedAt`, a Unix time. */
export function runJob(program, args, job, options) {
  return inFolder({ "job.json": JSON.stringify(job) }, async (cwd) => {
    const startedAt = Date.now() / 1000;
    await run(program, args, { ...options, cwd });
    return { ...(await readJsonFile(join(cwd, "result.json"))), startedAt };
  });
}
