import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { hash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { cpuBackends, openBackend } from "#dist/engine/device/backends.js";
import { train } from "#dist/index.js";
import { explained } from "#dist/run/failures.js";
import { downloadFile } from "#dist/support/download.js";
import { tinyRunConfig } from "../helpers/runs.js";
import { fileWith, readLines, scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";

const grpoOnly = (changes) => {
  const config = tinyRunConfig({ ...changes, grpo: { eval_steps: null, ...changes.grpo } });
  return { config, done: train(config, { stages: ["grpo"] }) };
};

test("a step whose gradient is not finite is skipped and reported, and the run goes on", async () => {
  let calls = 0;
  // The first reward is finite, but too large for fp32.
  const { config, done } = grpoOnly({ rewards: [{ module: () => (calls++ === 0 ? 1e39 : calls % 2) }] });
  assert.match((await done).warnings.join(), /GRPO step 1 had a gradient that was not finite/);
  assert.deepEqual(
    readLines(config.output_dir, "metrics.jsonl").map(({ grad_norm }) => grad_norm > 0),
    [false, true, true],
  );
});

test("a reward that is stuck in another program times out, and that program is ended", async () => {
  const pidFile = join(scratchFolder(), "pid");
  const module = fileWith(
    "stuck.ts",
    `import { execFileSync } from "node:child_process";
     export default () => Number(execFileSync("sh", ["-c", 'echo $$ > "$0"; exec sleep 600', ${JSON.stringify(pidFile)}]));`,
  );
  const { done } = grpoOnly({ rewards: [{ module, timeout_seconds: 2, concurrency: 1, max_failures: 0 }] });
  await assert.rejects(done, /"stuck".*timed out/);
  const isRunning = () =>
    spawn("ps", ["-o", "stat=", "-p", readFileSync(pidFile, "utf8").trim()])
      .stdout.toArray()
      .then((text) => /^[^Z]/.test(text.join("")));
  for (let tries = 0; tries < 100 && (await isRunning()); tries++) await sleep(50);
  assert.equal(await isRunning(), false);
});

test("running out of memory says what to lower", async (t) => {
  const device = await openBackend((await cpuBackends())[0]);
  t.after(() => device.close());
  assert.throws(
    () => device.allocate(2 ** 48),
    (error) => /out of memory.*Lower memory_budget/.test(explained(error, "sft").message),
  );
});

test("a download that was killed goes on from where it stopped, and leaves nothing behind", async (t) => {
  const bytes = randomBytes(200_000);
  const { url, requests } = await serve(t, (request, response) => {
    const from = /bytes=(\d+)-/.exec(request.headers.range ?? "")?.[1];
    if (from) response.writeHead(206).end(bytes.subarray(Number(from)));
    else response.writeHead(200, { "content-length": bytes.length }).write(bytes.subarray(0, 50_000));
  });
  const dir = scratchFolder();
  const download = { url, to: join(dir, "weights"), sha256: hash("sha256", bytes) };
  const script = `const { downloadFile } = await import(${JSON.stringify(import.meta.resolve("#dist/support/download.js"))});
    const onProgress = ({ received }) => received === 50000 && process.kill(process.pid, "SIGKILL");
    await downloadFile({ ...${JSON.stringify(download)}, onProgress });`;
  assert.deepEqual(await once(spawn(process.execPath, ["--input-type=module", "-e", script]), "exit"), [
    null,
    "SIGKILL",
  ]);
  await downloadFile(download);
  assert.deepEqual([requests[1].headers.range, readdirSync(dir)], ["bytes=50000-", ["weights"]]);
  assert.ok(readFileSync(download.to).equals(bytes));
});
