/** The parity checks on new models and data. RL_TRAIN_TEST_SEED repeats an earlier run. */
import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describeParity } from "../engine/parity/checks.js";
import { pythonPath } from "./setup.js";

const seed = process.env.RL_TRAIN_TEST_SEED ?? String(randomInt(2 ** 30));
console.log(`RL_TRAIN_TEST_SEED=${seed}`);
const dir = mkdtempSync(join(tmpdir(), "rl-train-parity-"));
process.on("exit", () => rmSync(dir, { recursive: true }));
const generator = fileURLToPath(new URL("../engine/parity/generate.py", import.meta.url));
// In a batch as small as the fixtures', one token can decide a bf16 gradient's error, and so the ratio of two of them.
execFileSync(pythonPath(), [generator, dir, "--seed", seed, "--size", "8", "--no-others"], { stdio: "pipe" });
await describeParity(dir);
