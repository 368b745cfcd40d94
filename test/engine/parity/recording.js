/** Reads what generate.py recorded for one model, and computes the same things on our engine. */
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { openBackend } from "#dist/engine/device/backends.js";
import { openWeights } from "#dist/engine/model/files/open.js";
import { readPeftAdapter } from "#dist/engine/model/files/peft.js";
import { readSafetensorsHeader, readTensor } from "#dist/engine/model/files/safetensors.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { planMemory } from "#dist/engine/sampling/memory-plan.js";
import { groupAdvantages } from "#dist/train/advantages.js";
import { grpoObjective, sftObjective } from "#dist/train/objectives.js";
import { Trainer } from "#dist/train/trainer.js";
import { assertAtMost, relativeError } from "../../helpers/compare.js";

export const FAMILIES = ["llama", "qwen2", "qwen3"];
export const SEQUENCE_TOKENS = 80;

// What the project promises. In fp32, only the order of sums differs between the two sides.
export const LOG_PROB_ERROR = 1e-4;
export const GRADIENT_ERROR = 1e-3;

export async function readTensors(path) {
  const tensors = new Map();
  for (const entry of await readSafetensorsHeader(path)) {
    tensors.set(entry.name, (await readTensor(entry)).data);
  }
  return tensors;
}

export async function readRecording(dir) {
  const source = await openWeights(join(dir, "model"));
  const tensors = await readTensors(join(dir, "expected.safetensors"));
  const policy = await readPeftAdapter(join(dir, "policy"), source.architecture);
  return {
    ...JSON.parse(await readFile(join(dir, "expected.json"), "utf8")),
    config: JSON.parse(await readFile(join(dir, "model", "config.json"), "utf8")),
    name: basename(dir),
    source,
    adapters: { policy, reference: await readPeftAdapter(join(dir, "reference"), source.architecture) },
    /** The recorded `sft` or `grpo` gradient, or the `adamW` change, as `matricesOf` gives an adapter. */
    matrices: (kind) => new Map([...matricesOf(policy).keys()].map((name) => [name, tensors.get(`${kind}.${name}`)])),
  };
}

export function matricesOf({ matrices }) {
  return new Map([...matrices].flatMap(([name, { a, b }]) => Object.entries({ [`${name}.A`]: a, [`${name}.B`]: b })));
}

export const flat = (lists) => [...lists].flatMap((list) => [...list]);

/** A recording's model and adapters on one back end. */
export class Subject {
  /** `passes` overrides parts of the memory plan, and `architecture` parts of the model. */
  static async open(recording, { backend, precision, passes, architecture: changes, ...sizes }) {
    const { sequenceTokens = SEQUENCE_TOKENS, stepTokens = 4 * sequenceTokens, budget = 1 } = sizes;
    const device = await openBackend(backend, { threads: 2 });
    const { source, adapters } = recording;
    const architecture = { ...source.architecture, ...changes };
    const training = { exampleTokens: 2 * sequenceTokens, stepTokens };
    const workload = { lora: adapters.policy, sequenceTokens, replies: 6, training };
    const plan = planMemory(architecture, workload, device.info, { precision, memory_budget: budget });
    Object.assign(plan.passes, passes);
    const engine = await Engine.load({ ...device, card: undefined }, { ...source, architecture }, plan);
    const [policy, reference] = [await engine.adapter(adapters.policy), await engine.adapter(adapters.reference)];
    return Object.assign(new Subject(), { recording, device, engine, adapters: { policy, reference } });
  }

  /** For each example, under `base`, `policy` or `reference`. Only the last is recorded at GRPO's temperature. */
  async logProbs(name, examples = this.recording.examples) {
    const temperature = name === "reference" ? this.recording.grpo.temperature : 1;
    const scores = await this.engine.passes.score(examples, this.adapters[name], temperature);
    return scores.map(({ logProbs }) => logProbs);
  }

  /** The `sft` or `grpo` loss, and its gradient to the policy. */
  async gradient(kind) {
    const { examples, grpo } = this.recording;
    const trainer = new Trainer(this.engine, this.adapters.policy);
    const { loss } = await (kind === "sft"
      ? trainer.accumulate(examples, sftObjective)
      : trainer.accumulate(await this.#grpoExamples(), grpoObjective(grpo), grpo.temperature));
    const matrices = matricesOf(await trainer.gradient.read());
    trainer.free();
    return { loss, matrices };
  }

  async #grpoExamples() {
    const { examples, grpo } = this.recording;
    const advantages = (await groupAdvantages(this.device, grpo.rewards, false)).flat();
    const reference = await this.logProbs("reference");
    return examples.map((example, i) => ({ ...example, advantage: advantages[i], referenceLogProbs: reference[i] }));
  }
}

export async function withSubject(recording, options, use) {
  const subject = await Subject.open(recording, options);
  try {
    return await use(subject);
  } finally {
    await subject.device.close();
  }
}

/** Matrix by matrix, so that a large gradient cannot hide a wrong small one. */
export function assertMatrices(actual, expected) {
  assert.deepEqual([...actual.keys()].sort(), [...expected.keys()].sort());
  for (const [name, values] of expected) {
    assertAtMost(relativeError(actual.get(name), values), GRADIENT_ERROR, `the relative error of ${name}`);
  }
}
