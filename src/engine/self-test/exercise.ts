/** The self-test's work: a layer of each kind and the head of a job's model, with seeded weights, trained and sampled from. */
import { createHash } from "node:crypto";
import { fromBf16, toBf16 } from "../../support/floats.js";
import { largest, sum } from "../../support/numbers.js";
import { randomStream } from "../../support/random.js";
import type { Device } from "../device/device.js";
import { Mirror, readFloats } from "../device/memory.js";
import type { Precision } from "../device/open.js";
import { Adapter, initialAdapter } from "../model/adapter.js";
import { withOwnSlots } from "../model/blocks/per-layer.js";
import { Kept } from "../model/kept.js";
import type { Example } from "../model/micro-batches.js";
import { projectionsOf, tensorShapes } from "../model/parts.js";
import { Passes } from "../model/passes.js";
import type { Architecture, LoraShape, ModelSource } from "../model/types.js";
import { loadModel, precisionOf, STAGING_BYTES } from "../model/weights.js";
import { Workspace } from "../model/workspace.js";
import type { ChoiceOptions, Constraint } from "../sampling/choice.js";
import { Decoder } from "../sampling/decoder.js";
import { type MemoryPlan, planMemory } from "../sampling/memory-plan.js";
import { Sampler } from "../sampling/sampler.js";

/** All that the work depends on. */
export interface TestShape {
  architecture: Architecture;
  precision: Precision;
  lora: Omit<LoraShape, "alpha"> | undefined;
  /** Whether given tokens are scored too, and with an adapter trained on. */
  trains: boolean;
  /** Whether it also trains on activations that sampling kept. */
  keeps?: boolean;
  /** Of the training batch, and of the decode batch. */
  tokens: number;
  rows: number;
}

const NEW_TOKENS = 2;
const TEMPERATURE = 0.8;
/** Weights times rows, in one pass. A few cores take about a second over it. */
const WORK = 2.5e10;

/** The first layer passes no gradient further down, so to run every op it takes that and then one of each kind. */
function someLayers({ layers: [first, ...rest] }: Architecture): Architecture["layers"] {
  const kinds = rest.map((layer) => JSON.stringify(layer).replace(/layers\.\d+|"slot":\d+/g, ""));
  const layers = withOwnSlots([first!, ...rest.filter((_, i) => kinds.indexOf(kinds[i]!) === i)]);
  // With seeded weights, a model's own scale may sharpen attention until rounding dominates.
  return layers.map((blocks) => blocks.map((block) => ({ ...block, scale: undefined })));
}

/** Batches are the job's, as far as the CPU can follow. They are powers of two, so that like jobs share a verdict. */
export function testShapeOf({ shape, decode, passes, kept }: MemoryPlan): TestShape {
  const { hidden, vocab } = shape.architecture;
  const layers = someLayers(shape.architecture);
  const weights = sum(projectionsOf({ layers }).map(({ rows, cols }) => rows * cols));
  const batch = (least: number, ...limits: number[]) =>
    Math.max(least, 2 ** Math.floor(Math.log2(Math.min(...limits))));
  return {
    architecture: { ...shape.architecture, layers, maxPositions: 2 ** 16, tiedEmbeddings: true },
    precision: precisionOf(shape),
    lora: decode.lora && { rank: decode.lora.rank, targets: decode.lora.targets },
    trains: passes !== undefined,
    ...(kept && { keeps: true }),
    tokens: batch(64, 1024, WORK / weights, passes?.tokens ?? decode.fillTokens),
    rows: batch(2, 128, WORK / (weights + vocab * hidden), decode.rows),
  };
}

/** `count` values with a mean of 0. */
function noise(count: number, deviation: number, key: string): Float32Array {
  const random = randomStream(["self-test", key]);
  return new Float32Array(count).map(() => (2 * random() - 1) * Math.sqrt(3) * deviation);
}

/** Weights that keep activations near 1. Matrices are cut from a pool, since drawing each value would take seconds. */
function seededModel(architecture: Architecture): ModelSource {
  const shapes = tensorShapes(architecture);
  const count = (shape: readonly number[]) => shape.reduce((product, size) => product * size);
  const random = randomStream(["self-test", "cuts"]);
  const pools = new Map<number, Uint16Array>();
  const largestPiece = Math.min(STAGING_BYTES / 4, largest([...shapes.values()].map(count)));
  const read: ModelSource["tensors"]["read"] = async (name, piece) => {
    const shape = shapes.get(name)!;
    if (!piece) {
      const gains = () => noise(count(shape), 0.1, name).map((value) => 1 + value);
      return { dtype: "f32", data: name.endsWith("bias") ? noise(count(shape), 0.2, name) : gains() };
    }
    const cols = shape[1]!;
    if (!pools.has(cols)) pools.set(cols, toBf16(noise(2 * largestPiece, cols ** -0.5, "pool")));
    const start = Math.floor(random() * largestPiece);
    return { dtype: "bf16", data: pools.get(cols)!.subarray(start, start + piece.count * cols) };
  };
  return { architecture, tensors: { read }, stopTokens: [] };
}

/**
 * Its values are exact in bf16. A GPU rounds them alike for every token, and that error would stand out wherever the
 * tokens' terms cancel. Its term is about half the frozen product: more would sharpen attention until rounding dominates.
 */
function seededAdapter(architecture: Architecture, lora: LoraShape) {
  const weights = initialAdapter(architecture, lora, 0);
  for (const [name, { a, b }] of weights.matrices) {
    const up = noise(b.length, 0.5 * lora.rank ** -0.5, name);
    weights.matrices.set(name, { a: fromBf16(toBf16(a)), b: fromBf16(toBf16(up)) });
  }
  return weights;
}

function randomTokens(count: number, vocab: number, ...key: (string | number)[]): number[] {
  const random = randomStream(["self-test", ...key]);
  return Array.from({ length: count }, () => Math.floor(random() * vocab));
}

/** A group of four under one prompt, of ragged lengths. Few tokens are trained, as the head is the largest product. */
function groupOf(prompt: number[], { tokens, architecture }: TestShape): Example[] {
  const longest = Math.floor((tokens - prompt.length) / 4);
  return [0, 1, 2, 3].map((i) => {
    const completion = randomTokens(longest - i, architecture.vocab, "completion", i);
    const mask = completion.map((_, at) => (completion.length - 1 - at) % Math.ceil(longest / 8) === 0);
    return { prompt, completion, mask };
  });
}

/** Allows every other token. */
const constraint: Constraint = {
  start: (_, vocab) => ({
    next: async () => new Int32Array(Math.ceil(vocab / 32)).fill(0x55555555),
    isSlow: false,
    close() {},
  }),
};

/** Between them, they use every part of the `sample` op's steering. */
const CHOICES: ChoiceOptions[] = [
  { constraint, repetitionPenalty: 1.5, topK: 40, topP: 0.9, minP: 0.01, topLogProbs: 5 },
  { logitBias: new Map([[1, 100]]), presencePenalty: 100 },
];

type Results = (Float32Array | number[])[];

const STEP_IO = {
  rewards: { dtype: "f32", rows: 1, cols: 4 },
  advantages: { dtype: "f32", rows: 1, cols: 4 },
  settings: { dtype: "f32", rows: 1, cols: 8 },
  norm: { dtype: "f32", rows: 1, cols: 1 },
} as const;

/** Returns a function that takes the first training step of `adapter`. */
function firstStep(passes: Passes, adapter: Adapter): (examples: Example[]) => Promise<Results> {
  const { device, architecture, shape } = adapter;
  const zeros = () => new Adapter(device, architecture, shape);
  const [gradient, mean, variance] = [zeros(), zeros().flat, zeros().flat];
  const [params, grad] = [adapter.flat, gradient.flat];
  const io = new Mirror(device, STEP_IO);
  const { rewards, advantages, settings, norm } = io.tensors;
  io.host.rewards.set([1, 0, 0.5, 3]);
  // The rate is high, or a wrong update would be lost in the size of the weights.
  io.host.settings.set([0.05, 0.9, 0.999, 1e-8, 0.1, 0.1, 0.001, 1]);
  const compare = device.compile([{ op: "groupAdvantage", rewards, scale: true, advantages }]);
  const update = device.compile([
    { op: "gradNorm", grad, norm },
    { op: "adamW", params, grad, mean, variance, norm, settings },
  ]);
  const differentiate = passes.differentiator(adapter, gradient);
  return async (examples) => {
    for (const moment of [mean, variance]) await device.write(moment, new Float32Array(moment.cols));
    await Promise.all([io.upload(), device.run(compare), io.download()]);
    const scores = await differentiate(examples, TEMPERATURE, async (i, logProbs) =>
      logProbs.map(() => io.host.advantages[i % 4]!),
    );
    const summed = await readFloats(device, grad);
    await device.run(update);
    return [
      ...scores.flatMap(({ logProbs, entropies }) => [logProbs, entropies]),
      summed,
      await readFloats(device, params),
    ];
  };
}

/** Does the same work `rounds` times, and gives a digest of each round's results. The device keeps what it allocates. */
export async function exercise(device: Device, test: TestShape, rounds: number): Promise<string[]> {
  const { architecture, tokens, rows } = test;
  const lora = test.lora && { ...test.lora, alpha: 2 * test.lora.rank };
  const training = test.trains ? { exampleTokens: tokens, stepTokens: tokens } : undefined;
  const sampled = test.keeps ? { promptTokens: 0, tokens, keep: true } : undefined;
  const workload = { lora, sequenceTokens: tokens, replies: rows, training, sampled };
  const ample = { ...device.info, freeBytes: Number.MAX_SAFE_INTEGER };
  const plan = planMemory(architecture, workload, ample, { precision: test.precision, memory_budget: null });
  const model = await loadModel(device, seededModel(architecture), plan.shape);
  const workspace = new Workspace(device, Math.max(plan.bytes.cache, plan.bytes.activations));
  const kept = plan.kept && new Kept(model, plan.kept, 0);
  const decoder = new Decoder(model, { ...plan.decode, steps: NEW_TOKENS }, workspace, [], kept);
  const passes = plan.passes && new Passes(model, plan.passes, workspace, kept);
  const weights = lora && seededAdapter(architecture, lora);
  const adapter = lora && new Adapter(device, architecture, lora);

  // At its longest, the prompt has more pages than a decoding block has warps.
  const prompt = randomTokens(Math.min(171, tokens / 2 + 3), architecture.vocab, "prompt");
  const examples = groupOf(prompt, test);
  const train = passes && adapter && firstStep(passes, adapter);
  const sample = async (
    policy: Adapter | undefined,
    count: number,
    choices: ChoiceOptions[] = [],
  ): Promise<Results> => {
    const sampler = new Sampler(decoder, policy);
    const replies = Array.from({ length: count }, (_, i) =>
      sampler.sample({
        prompt: i % 2 === 0 ? prompt : randomTokens(5, architecture.vocab, "short", i % 8),
        maxNewTokens: NEW_TOKENS,
        temperature: [0.3, 0, 1][i % 3]!,
        key: ["self-test", i],
        ...choices[i],
      }),
    );
    return (await Promise.all(replies)).flatMap((reply) => [reply.tokens, reply.logProbs]);
  };

  // It is too long to join the first micro-batch, which a GPU always computes.
  const keptGroup = () => {
    const sampler = new Sampler(decoder, adapter, true);
    const request = { prompt: randomTokens(12, architecture.vocab, "kept"), maxNewTokens: NEW_TOKENS };
    const replies = [0, 1].map((i) => sampler.sample({ ...request, temperature: TEMPERATURE, key: ["kept", i] }));
    return Promise.all(replies.map(async (reply) => ({ prompt: request.prompt, completion: (await reply).tokens })));
  };

  const digests: string[] = [];
  while (digests.length < rounds) {
    if (weights) await adapter!.write(weights);
    const results = [
      ...(await sample(adapter, rows)),
      ...(adapter ? await sample(undefined, 2) : []),
      ...(await sample(adapter, 2, CHOICES)),
      ...(train
        ? await train([...examples, ...(kept ? await keptGroup() : [])])
        : ((await passes?.score(examples, undefined, 1))?.flatMap(Object.values) ?? [])),
    ];
    const hash = createHash("sha256");
    for (const values of results) hash.update(Float32Array.from(values));
    digests.push(hash.digest("hex"));
  }
  return digests;
}
