/** No model is loaded on a card until it has passed the self-test at that model's shape. Verdicts are kept. */
import { createHash } from "node:crypto";
import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { hashFiles, jsonText, readJsonFile, writeFileAtomic } from "../../support/files.js";
import type { Observer } from "../../support/observer.js";
import { cacheDir, packageVersion } from "../../support/package.js";
import { type Card, type Device, SHORTCUTS, type Shortcut } from "../device/device.js";
import { parseArchitecture } from "../model/files/config.js";
import { PROJECTIONS } from "../model/types.js";
import type { MemoryPlan } from "../sampling/memory-plan.js";
import { type TestShape, testShapeOf } from "./exercise.js";
import { openReference, runApart } from "./trial.js";
import { findVerdict, type Verdict } from "./verdict.js";

const storedVerdict = z.object({ off: z.array(z.enum(SHORTCUTS)), cause: z.string().optional(), worst: z.number() });

/** Training Qwen3-0.6B, with biases added so that their path runs too. */
const USUAL_SHAPE: TestShape = {
  architecture: parseArchitecture(
    {
      model_type: "qwen3",
      num_hidden_layers: 2,
      hidden_size: 1024,
      intermediate_size: 3072,
      num_attention_heads: 16,
      num_key_value_heads: 8,
      vocab_size: 151936,
      tie_word_embeddings: true,
      attention_bias: true,
    },
    "the self-test",
  ),
  precision: "bf16",
  lora: { rank: 16, targets: PROJECTIONS },
  trains: true,
  tokens: 512,
  rows: 128,
};

/** The shortcuts that the user has turned off. */
function unwantedShortcuts(): Shortcut[] {
  const names = (process.env.RL_TRAIN_CUDA_OFF ?? "")
    .toLowerCase()
    .split(/[\s,]+/)
    .filter(Boolean);
  const unknown = names.find((name) => !SHORTCUTS.some((each) => each === name));
  if (unknown) throw new InputError(`RL_TRAIN_CUDA_OFF has "${unknown}". It takes any of: ${SHORTCUTS.join(", ")}.`);
  return SHORTCUTS.filter((each) => names.includes(each));
}

const digestOf = (value: unknown) => createHash("sha256").update(JSON.stringify(value)).digest("hex").slice(0, 16);

/** Holds the verdicts on one card, driver and build. */
async function folderOf({ identity, library }: Card): Promise<string> {
  // CUDA gives only its own version, which many releases of the driver share.
  const release = await readFile("/proc/driver/nvidia/version", "utf8").catch(() => "");
  return join(cacheDir(), "self-test", digestOf([identity, release, await hashFiles([library]), packageVersion()]));
}

/** A failure is not kept, so the next run tries again. */
async function verdictOn(card: Card, threads: number, shape: TestShape, observer: Observer): Promise<Verdict> {
  const unwanted = unwantedShortcuts();
  // Launches that block hide any fault of kernels that run at once.
  const blocking = process.env.CUDA_LAUNCH_BLOCKING;
  const path = join(await folderOf(card), `${digestOf([shape, unwanted, blocking])}.json`);
  const kept = storedVerdict.safeParse(await readJsonFile(path).catch(() => undefined));
  if (kept.success) return kept.data;
  observer.info?.("Testing the GPU against the CPU, once for this shape of model.");
  // If they must be compiled, neither the time nor a failure is put down to the card.
  await (await openReference(1)).close();
  const verdict = await findVerdict(
    (off, seconds) => runApart({ backend: card.backend, threads, shape, off }, seconds),
    unwanted,
  );
  // Where the cache cannot be written, each run tests again.
  await writeFileAtomic(path, jsonText({ ...verdict, card: card.identity, shape })).catch(() => {});
  return verdict;
}

export function describeVerdict({ off, cause, worst }: Verdict): string {
  if (off.length > 0)
    return `passed only without ${off.join(" and ")} (otherwise ${cause}), which costs speed and changes no result`;
  return `passed, with differences from the CPU of at most ${Math.ceil(100 * worst)}% of what rounding may explain`;
}

/** A command may load several models. */
const said = new Set<string>();

/** Turns off what the device's card cannot be trusted with, or rejects with a `SelfTestError`. */
export async function proveCard({ card, info }: Device, plan: MemoryPlan, observer: Observer): Promise<void> {
  if (!card) return;
  const verdict = await verdictOn(card, info.threads, testShapeOf(plan), observer);
  card.turnOff([...unwantedShortcuts(), ...verdict.off]);
  if (verdict.off.length === 0 || said.has(`${verdict.off}`)) return;
  said.add(`${verdict.off}`);
  observer.warn?.(`The GPU's self-test ${describeVerdict(verdict)}. rl-train doctor tests it again.`);
}

/** Drops the card's verdicts, so that each job tests it again, and tests it at a usual shape. */
export async function retestCard(card: Card, threads: number, shape = USUAL_SHAPE): Promise<Verdict> {
  await rm(await folderOf(card), { recursive: true, force: true }).catch(() => {});
  return verdictOn(card, threads, shape, {});
}
