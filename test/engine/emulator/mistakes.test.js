/** A kernel that passes on the emulator means little unless the emulator refuses what a GPU would. */
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { builtLibrary } from "#dist/engine/device/build.js";

const BAD_SHAPE = "invalid configuration argument";
const CRASH = "unspecified launch failure";
const SPOILED = "operation failed due to a previous error during capture";

test("the emulator refuses each mistake, and accepts its right form", async () => {
  const program = join(dirname(await builtLibrary("cuda-emulated")), "mistakes");
  const lines = execFileSync(program, { encoding: "utf8", stdio: "pipe" }).trim().split("\n");
  assert.deepEqual(Object.fromEntries(lines.map((line) => line.split(": "))), {
    "1024 threads": "no error",
    "1056 threads": BAD_SHAPE,
    "an empty grid": BAD_SHAPE,
    "65536 blocks in y": BAD_SHAPE,
    "49 KB without asking": "invalid argument",
    "asking for 100 KB": "invalid argument",
    "99 KB after asking": "no error",
    "a barrier for all": "no error",
    "a barrier for some": CRASH,
    "a shuffle for all": "no error",
    "a shuffle for some": CRASH,
    "a copy after its wait": "arrived",
    "a copy before its wait": "garbage",
    "allocating beside a local capture": "no error",
    "allocating beside a global capture": SPOILED,
    "allocating in a capture": SPOILED,
    "a product": "success",
    "a wrong transpose": "invalid value",
    "a short leading dimension": "invalid value",
    "a matrix past its buffer": "invalid value",
    "mixed operand types": "not supported",
    "a misaligned matrix": "invalid value",
  });
});
