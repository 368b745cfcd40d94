/** Without any one of the kernels' block barriers, the op table must fail. */
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { basename } from "node:path";
import { after, test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { OP_CASES, runCase } from "../device/table.js";
import { CHAINS, checkChain } from "./chains.js";
import { withSwitch } from "./switches.js";

const SOURCES = new URL("../../../native/cuda/", import.meta.url);

/** An op that runs through each file's barriers. */
const OP_OF_FILE = {
  "kernel.cuh": "rmsNorm",
  "tiles.cuh": "attention",
  "log_probs.cu": "logProbs",
  "lora.cu": "linear",
  "lora_gradients.cu": "linearBackward",
  "linear_few_rows.cu": "linear",
  "paged_decode.cu": "pagedAttention",
  "recurrent.cu": "deltaRule",
  "sample.cu": "sample",
};

const sites = readdirSync(SOURCES, { recursive: true })
  .filter((path) => /\.cuh?$/.test(path))
  .flatMap((path) => {
    const lines = readFileSync(new URL(path, SOURCES), "utf8").split("\n");
    return lines.flatMap((text, i) =>
      text.includes("__syncthreads()") ? [{ file: basename(path), line: i + 1 }] : [],
    );
  });

const device = await openBackend("cuda-emulated");
after(() => device.close());

function runSkipping(site, op) {
  return withSwitch("SKIP_BARRIER", site, async () => {
    for (const opCase of OP_CASES) if (opCase.op === op) await runCase(device, "bf16", opCase);
    for (const [last, chain, settings] of CHAINS) if (last === op) await checkChain(device, chain, settings);
  });
}

test("every file with a barrier is listed", () => {
  assert.deepEqual(new Set(sites.map(({ file }) => file)), new Set(Object.keys(OP_OF_FILE)));
});

test("the switch alone breaks nothing", () => assert.doesNotReject(runSkipping("/kernel.cuh:1", "rmsNorm")));

for (const { file, line } of sites) {
  const op = OP_OF_FILE[file];
  test(`${op} fails without the barrier at ${file}:${line}`, () =>
    assert.rejects(runSkipping(`/${file}:${line}`, op), /values are wrong|launch failure|logits are not finite/));
}
