/** A decoding block gives up warps until the card has room for all blocks at once. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { fileWith } from "../../helpers/scratch.js";
import { runCase } from "../device/table.js";
import { withSwitch } from "./switches.js";

async function decodingWarps(card, blocks) {
  const device = await withSwitch("CARD", card, () => openBackend("cuda-emulated"));
  const log = fileWith("launches", "");
  const settings = { groups: Array(blocks).fill([1]), chunks: [1], heads: 1, kvHeads: 1, headDim: 128 };
  await withSwitch("LAUNCHES", log, () => runCase(device, "bf16", { op: "pagedAttention", settings })).finally(
    device.close,
  );
  return readFileSync(log, "utf8").split(" ")[1] / 32;
}

// With heads of 128, a block takes 5.25 KB and 17 KB for each warp.
// biome-ignore format: one case a line
const CASES = [
  // 4 multiprocessors of 100 KB each hold 1, 1, 2 and 4 blocks of 4, 3, 2 and 1 warps.
  ["small", 4, 4], ["small", 5, 2], ["small", 8, 2], ["small", 9, 1],
  // 132 of 228 KB each hold 3, 4, 5 and 10.
  ["large", 396, 4], ["large", 397, 3],
];

for (const [card, blocks, warps] of CASES) {
  test(`${blocks} blocks on a ${card} card have ${warps} warps`, async () =>
    assert.equal(await decodingWarps(card, blocks), warps));
}
