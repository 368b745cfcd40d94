/** Times a job's kinds of work on a slice of its model: some layers, and the same share of the vocabulary. */
import type { Device } from "../../engine/device/device.js";
import { type Adapter, initialAdapter } from "../../engine/model/adapter.js";
import { type Example, microBatches } from "../../engine/model/micro-batches.js";
import { adaptedProjections } from "../../engine/model/parts.js";
import { Engine } from "../../engine/sampling/engine.js";
import { choicesOf, type MemoryPlan, planMemory } from "../../engine/sampling/memory-plan.js";
import { sum } from "../../support/numbers.js";
import { stopwatch } from "../../support/time.js";
import { sftObjective } from "../../train/objectives.js";
import { Trainer } from "../../train/trainer.js";
import type { TrainingJob } from "../job.js";

/** A slice with fewer bytes than this would stay in the caches, and decode too fast. */
const SLICE_BYTES = 2 ** 26;
/** The first try also pays for fresh memory and for building programs, which matters only if it is shorter than this. */
const WARM_UP_SECONDS = 2;
/** A GPU replays a graph only from the third call on. */
const DECODE_CALLS = 8;

async function secondsOf(work: () => Promise<unknown>): Promise<number> {
  const once = async () => {
    const seconds = stopwatch();
    await work();
    return seconds();
  };
  const first = await once();
  return first < WARM_UP_SECONDS ? Math.min(first, await once()) : first;
}

/** The tokens that a pass over the examples computes, in which what they share stands once. */
function fedTokens(examples: readonly Example[]): number {
  return sum(microBatches(examples, Number.MAX_SAFE_INTEGER).map(({ tokens }) => tokens.length));
}

/** Every method gives seconds for the whole model. What it allocates lasts until its device is closed. */
export class Probe {
  static async open({ files, workload, lora, config }: TrainingJob, device: Device, plan: MemoryPlan): Promise<Probe> {
    const whole = files.architecture;
    const wanted = Math.ceil((whole.layers.length * SLICE_BYTES) / plan.bytes.weights);
    // An adapter may leave the first layers out.
    const layers = whole.layers.slice(0, Math.max(wanted, adaptedProjections(whole, lora)[0]!.layer + 1));
    const scale = whole.layers.length / layers.length;
    const architecture = { ...whole, layers, vocab: Math.ceil((whole.vocab * layers.length) / whole.layers.length) };
    const slice = planMemory(architecture, workload, device.info, config, choicesOf(plan));
    const seconds = stopwatch();
    // A self-test at the slice's shape would prove nothing of the job, and would count as loading.
    const engine = await Engine.load({ ...device, card: undefined }, { ...files, architecture, stopTokens: [] }, slice);
    const loading = seconds() * scale;
    const adapter = await engine.adapter(initialAdapter(architecture, lora, 0));
    return new Probe(
      engine,
      adapter,
      plan.passes && new Trainer(engine, adapter),
      scale,
      loading,
      plan.kept?.tokens ?? 0,
    );
  }

  private constructor(
    readonly engine: Engine,
    readonly adapter: Adapter,
    readonly trainer: Trainer | undefined,
    readonly scale: number,
    readonly loading: number,
    private readonly keptTokens: number,
  ) {}

  /** The share of a forward pass over sampled examples that is saved by keeping their activations. */
  keptShare(examples: readonly Example[]): number {
    return Math.min(1, this.keptTokens / fedTokens(examples));
  }

  /** A pass over the examples: forward only, or else backward too. */
  async pass(examples: readonly Example[], kind: "score" | "gradient"): Promise<number> {
    const { passes } = this.engine;
    const [first] = microBatches(examples, passes.plan.tokens);
    const few = (first?.spans ?? []).map(({ example }) => {
      const { prompt, completion, mask } = examples[example]!;
      return { prompt: this.#inSlice(prompt), completion: this.#inSlice(completion), mask };
    });
    if (few.length === 0) return 0;
    const seconds = await secondsOf(() =>
      kind === "score" ? passes.score(few, this.adapter, 1) : this.trainer!.accumulate(few, sftObjective),
    );
    return (this.scale * seconds * fedTokens(examples)) / fedTokens(few);
  }

  async update(): Promise<number> {
    return (
      this.scale * (await secondsOf(() => this.trainer!.update({ learningRate: 0, weightDecay: 0, maxGradNorm: 1 })))
    );
  }

  /** Sampling `replies` replies of `length` tokens, `each` to a prompt, where prompts are like `prompts`. */
  async sampling(prompts: readonly number[][], replies: number, each: number, length: number): Promise<number> {
    const { decode } = this.engine.plan;
    const { positions } = this.engine.model;
    const waves = Math.ceil(replies / decode.rows);
    const maxNewTokens = Math.min(DECODE_CALLS * decode.steps, length);
    // Rows decode at the middle of their replies. They share one long prompt, which is quick to fill.
    const mean = sum(prompts.map((prompt) => prompt.length)) / prompts.length;
    const context = Math.max(1, Math.min(Math.round(mean + length / 2), positions - maxNewTokens));
    const prompt = this.#inSlice(Array.from({ length: context }, (_, i) => i));
    const sampler = this.engine.sampler(this.adapter);
    const request = { prompt, temperature: 1, key: [] };
    const filling = await secondsOf(() => sampler.sample({ ...request, maxNewTokens: 1 }));

    const [clock, times] = [stopwatch(), [] as number[]];
    await Promise.all(
      Array.from({ length: Math.ceil(replies / waves) }, (_, row) =>
        sampler.sample({ ...request, maxNewTokens, onTokens: row === 0 ? () => times.push(clock()) : undefined }),
      ),
    );
    const calls = times.map((time, i) => time - (times[i - 1] ?? 0)).sort((a, b) => a - b);
    const step = calls[(calls.length - 1) >> 1]! / decode.steps;
    const filled =
      (fedTokens(prompts.map((each) => ({ prompt: each, completion: [0] }))) / prompts.length) * (replies / each);
    return this.scale * ((filling * filled) / context + waves * length * step);
  }

  #inSlice(tokens: readonly number[]): number[] {
    return tokens.map((token) => token % this.engine.model.architecture.vocab);
  }
}
