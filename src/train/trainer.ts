/** Gradient steps on one adapter, for any objective. */

import { Mirror } from "../engine/device/memory.js";
import { Adapter } from "../engine/model/adapter.js";
import type { Passes, Scores } from "../engine/model/passes.js";
import type { AdapterWeights } from "../engine/model/types.js";
import type { Engine } from "../engine/sampling/engine.js";
import { known, sum } from "../support/numbers.js";
import { stopwatch } from "../support/time.js";
import { tokensIn, type WholeExample } from "./examples.js";
import type { Objective, Term } from "./objectives.js";
import { SequenceList } from "./sequence-list.js";

export interface Gradient {
  /** 0 if no token is trained. */
  loss: number;
  /** The examples' trained tokens, and how many of them were clipped. Null if the objective does not say. */
  tokens: number;
  clipped: number | null;
  scores: Scores[];
}

/** All that the next update depends on. */
export interface TrainerState {
  adapter: AdapterWeights;
  /** AdamW's moments, and how many updates they have seen. */
  mean: AdapterWeights;
  variance: AdapterWeights;
  updates: number;
}

export interface UpdateSettings {
  learningRate: number;
  weightDecay: number;
  maxGradNorm: number;
}

export interface StepTime {
  seconds: number;
  /** On several ranks: how much of that a rank spent waiting for the others, on average and for each. */
  wait_seconds?: number;
  rank_wait_seconds?: number[];
}

const [BETA1, BETA2, EPSILON] = [0.9, 0.999, 1e-8];
const IO = { settings: { dtype: "f32", rows: 1, cols: 8 }, norm: { dtype: "f32", rows: 1, cols: 1 } } as const;

/** The log-probabilities of examples under a model that is not trained. */
export type Scoring = (examples: readonly WholeExample[], temperature: number) => Promise<Scores[]>;

export async function scoreWhole(
  passes: Passes,
  examples: readonly WholeExample[],
  adapter: Adapter | undefined,
  temperature: number,
): Promise<Scores[]> {
  const list = new SequenceList(examples);
  return list.joined(await passes.score(list.sequences, adapter, temperature));
}

export class Trainer {
  /** What `accumulate` has summed since the last update. */
  readonly gradient: Adapter;
  /** AdamW's mean and variance. */
  readonly moments: [Adapter, Adapter];
  readonly #io: Mirror<typeof IO>;
  readonly #differentiate: ReturnType<Passes["differentiator"]>;
  readonly #update: number;
  #updates: number;

  /** `updates` is how many its moments have seen, where the caller fills them. */
  constructor(
    readonly engine: Engine,
    readonly adapter: Adapter,
    updates = 0,
  ) {
    this.#updates = updates;
    const { device, architecture } = engine.model;
    const zeros = () => new Adapter(device, architecture, adapter.shape);
    this.gradient = zeros();
    this.moments = [zeros(), zeros()];
    this.#io = new Mirror(device, IO);
    this.#differentiate = engine.passes.differentiator(adapter, this.gradient);
    const { norm, settings } = this.#io.tensors;
    const grad = this.gradient.flat;
    const [mean, variance] = [this.moments[0].flat, this.moments[1].flat];
    this.#update = device.compile(
      [
        { op: "gradNorm", grad, norm },
        { op: "adamW", params: adapter.flat, grad, mean, variance, norm, settings },
      ],
      "update",
    );
  }

  /** Starts timing a step. */
  stopwatch(): () => StepTime {
    const seconds = stopwatch();
    return () => ({ seconds: seconds() });
  }

  /** The examples' log-probabilities under any adapter, with no gradient. */
  score(examples: readonly WholeExample[], adapter: Adapter | undefined, temperature: number): Promise<Scores[]> {
    return scoreWhole(this.engine.passes, examples, adapter, temperature);
  }

  /**
   * Adds the gradient of the examples' summed losses over `divisor`, however they are split into micro-batches. By
   * default that is the mean over their trained tokens.
   */
  async accumulate<E extends WholeExample>(
    examples: readonly E[],
    objective: Objective<E>,
    temperature = 1,
    divisor?: number,
  ): Promise<Gradient> {
    const tokens = sum(examples.map(tokensIn));
    const by = divisor ?? tokens;
    const list = new SequenceList(examples);
    const terms = await this.#termsAhead(examples, list, objective, temperature);
    const scores = await this.#differentiate(list.sequences, temperature, async (index, _, scored) => {
      const { example, start, end } = list.places[index]!;
      // A tokenwise objective need not wait for an example's later sequences, so only its last term is whole.
      if (objective.isTokenwise || !terms.has(example))
        terms.set(example, await objective(examples[example]!, list.logProbsOf(example, scored)));
      const weights = new Float32Array(terms.get(example)!.weights).subarray(start, end);
      for (let i = 0; i < weights.length; i++) weights[i]! /= by;
      return weights;
    });
    const clipped = known(Array.from(terms.values(), (term) => term.clipped));
    const loss = sum(Array.from(terms.values(), (term) => term.loss / by));
    return { loss, tokens, clipped: clipped.length > 0 ? sum(clipped) : null, scores: list.joined(scores) };
  }

  /**
   * An example's sequences may go backward in different micro-batches. Where a token's weight depends on other tokens,
   * such an example is scored whole beforehand.
   */
  async #termsAhead<E extends WholeExample>(
    examples: readonly E[],
    list: SequenceList,
    objective: Objective<E>,
    temperature: number,
  ) {
    const terms = new Map<number, Term>();
    const indices = objective.isTokenwise ? [] : list.partedBy(this.engine.passes.batchesOf(list.sequences));
    if (indices.length === 0) return terms;
    const several = indices.map((index) => examples[index]!);
    const scores = await scoreWhole(this.engine.passes, several, this.adapter, temperature);
    for (const [i, index] of indices.entries()) terms.set(index, await objective(several[i]!, scores[i]!.logProbs));
    return terms;
  }

  /** Takes an AdamW step and clears the gradient. Returns its norm before clipping: if that is not finite, nothing moved. */
  async update({ learningRate, weightDecay, maxGradNorm }: UpdateSettings): Promise<number> {
    const io = this.#io;
    const t = this.#updates + 1;
    io.host.settings.set([
      learningRate,
      BETA1,
      BETA2,
      EPSILON,
      weightDecay,
      1 - BETA1 ** t,
      1 - BETA2 ** t,
      maxGradNorm,
    ]);
    // A sampler must not see the adapter change under its cache.
    await this.engine.passes.workspace.use(() => {
      this.adapter.version++;
      return Promise.all([io.upload(), io.device.run(this.#update), io.download()]);
    });
    const norm = io.host.norm[0]!;
    if (Number.isFinite(norm)) this.#updates = t;
    return norm;
  }

  async state(): Promise<TrainerState> {
    // The copies would otherwise come on top of a step's peak memory.
    await this.engine.passes.workspace.discard();
    const [mean, variance] = this.moments;
    return {
      adapter: await this.adapter.read(),
      mean: await mean.read(),
      variance: await variance.read(),
      updates: this.#updates,
    };
  }

  async restore({ adapter, mean, variance, updates }: TrainerState): Promise<void> {
    await this.engine.passes.workspace.use(() =>
      Promise.all([this.adapter.write(adapter), this.moments[0].write(mean), this.moments[1].write(variance)]),
    );
    this.#updates = updates;
  }

  /** Frees the gradient, the optimiser's state and what was kept from sampling. The adapter stays. */
  free(): void {
    this.engine.passes.kept?.discard();
    this.#io.device.free(this.#update);
    for (const each of [this.gradient, ...this.moments, this.#io]) each.free();
  }
}
