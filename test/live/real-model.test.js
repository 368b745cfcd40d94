/** Real weights, against transformers and PEFT. */
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { fileURLToPath } from "node:url";
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { initialAdapter } from "#dist/engine/model/adapter.js";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { writePeftAdapter } from "#dist/engine/model/files/peft.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { planMemory } from "#dist/engine/sampling/memory-plan.js";
import { writeExport } from "#dist/export/write.js";
import { randomStream } from "#dist/support/random.js";
import { assertAtMost, largestError, rmsError } from "../helpers/compare.js";
import { pythonPath } from "./setup.js";

const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const SYSTEM = "Answer like a pirate.";
const pathOf = (name) => fileURLToPath(new URL(name, import.meta.url));
const dir = mkdtempSync(join(tmpdir(), "rl-train-live-"));
let model;
let adapter;

before(async () => {
  model = await openModelFolder(MODEL);
  execFileSync(pythonPath(), [pathOf("save_copies.py"), model.dir, dir], { stdio: "pipe" });
  adapter = initialAdapter(model.architecture, { rank: 8, alpha: 12, targets: PROJECTIONS }, 1);
  const random = randomStream(["live adapter"]);
  for (const matrices of adapter.matrices.values()) matrices.b = matrices.b.map(() => 0.3 * (random() - 0.5));
});
after(() => rmSync(dir, { recursive: true }));

/** Runs the comparison script, which must pass. Returns the replies, with transformers' log-probabilities of them. */
function compare(t, ...args) {
  const script = pathOf("../../scripts/compare-transformers.js");
  const run = spawnSync(process.execPath, [script, "--json", "--device", "cpu", ...args], { encoding: "utf8" });
  assert.notEqual(run.stdout, "", run.stderr);
  const { checks, ours, theirs } = JSON.parse(run.stdout);
  assert.deepEqual(
    checks.filter(({ passed }) => !passed),
    [],
  );
  assert.equal(run.status, 0);
  t.diagnostic(checks.at(-1).result);
  return {
    prompts: theirs.map(({ prompt }) => prompt),
    examples: ours.map(({ promptTokens, tokens }) => ({ prompt: promptTokens, completion: tokens })),
    logProbs: theirs.flatMap(({ logProbs }) => logProbs),
  };
}

/** Our fp32 log-probabilities, by the pass that training uses. */
async function score(source, examples, lora) {
  const settings = deviceSettings.parse({ device: "cpu", precision: "fp32" });
  const { device } = await openDevice(settings);
  try {
    const workload = { lora, sequenceTokens: 128, replies: 1, training: { exampleTokens: 128, stepTokens: 256 } };
    const engine = await Engine.load(device, source, planMemory(source.architecture, workload, device.info, settings));
    const scores = await engine.passes.score(examples, lora && (await engine.adapter(lora)), 1);
    return scores.flatMap(({ logProbs }) => [...logProbs]);
  } finally {
    await device.close();
  }
}

/** Agreement would mean nothing if both sides had left the adapter out. Returns the distance from the base model. */
async function assertAdapted({ examples, logProbs }) {
  const distance = rmsError(await score(model, examples), logProbs);
  assert.ok(distance > 0.1, `the adapter moves log-probabilities by only ${distance}`);
  return distance;
}

test("prompts, greedy tokens and log-probabilities in fp32 equal those of transformers", (t) => {
  assert.equal(compare(t, "--model", MODEL).examples.length, 3);
});

test("bf16 is no rougher than it is in PyTorch", (t) => {
  const { prompts } = compare(t, "--model", MODEL, "--precision", "bf16", "--system", SYSTEM, "--max-new-tokens", "24");
  assert.ok(prompts[0].includes(SYSTEM));
});

test("PEFT loads our adapter", async (t) => {
  await writePeftAdapter(join(dir, "ours"), adapter, { architecture: model.architecture, baseModel: MODEL });
  const replies = compare(t, "--model", MODEL, "--adapter", join(dir, "ours"), "--max-new-tokens", "12");
  await assertAdapted(replies);
  // The script reads the adapter back from its files. This holds PEFT to the one in memory, by the script's bound.
  assertAtMost(largestError(await score(model, replies.examples, adapter), replies.logProbs), 1e-3, "the error");
});

test("we load PEFT's adapter", async (t) => {
  await assertAdapted(compare(t, "--model", MODEL, "--adapter", join(dir, "peft"), "--max-new-tokens", "12"));
});

test("transformers loads the merged export, which acts as the adapter model and keeps its system prompt", async (t) => {
  const out = join(dir, "merged");
  await writeExport({ format: "hf", model, adapter, out, system: SYSTEM, thinking: false, about: "A test.\n" });
  const replies = compare(t, "--model", out, "--max-new-tokens", "12");
  assert.ok(replies.prompts.every((prompt) => prompt.includes(SYSTEM)));
  const lost =
    rmsError(await score(model, replies.examples, adapter), replies.logProbs) / (await assertAdapted(replies));
  t.diagnostic(`the export lost ${lost.toPrecision(2)} of the adapter's effect`);
  // The export promises to be ten times nearer to the adapter model than the base is.
  assertAtMost(lost, 0.1, "the share of the adapter's effect that was lost");
});

test("folders that transformers saved in fp32, in fp16 and in shards agree with the original", async () => {
  const examplesOf = ({ chat }) => {
    const prompt = chat.encodePrompt([{ role: "user", content: "Name three rivers." }]);
    return [{ prompt, completion: chat.encodeReply("The Nile, the Amazon and the Rhine.") }];
  };
  const expected = await score(model, examplesOf(model));
  assert.ok(readdirSync(join(dir, "sharded")).filter((name) => name.endsWith(".safetensors")).length > 2);
  // fp16 holds every bf16 weight exactly but those under 2⁻¹⁷, which move by at most 2⁻²⁵: the scale of fp32 rounding.
  for (const [name, bound] of Object.entries({ fp32: 0, sharded: 0, fp16: 1e-3 })) {
    const copy = await openModelFolder(join(dir, name));
    assert.deepEqual(examplesOf(copy), examplesOf(model));
    assertAtMost(largestError(await score(copy, examplesOf(copy)), expected), bound, `the error of ${name}`);
  }
});
