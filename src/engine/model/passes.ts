/** Log-probabilities of given tokens, and their gradient to an adapter, a micro-batch at a time. */
import { type Layout, layOut, layoutBytes, Mirror } from "../device/memory.js";
import type { Op } from "../device/ops.js";
import { EXTENT, extentsOf, fromStart, type States, TOKEN_ROWS } from "./activations.js";
import type { Adapter } from "./adapter.js";
import { FromKept, type Route } from "./from-kept.js";
import type { Kept } from "./kept.js";
import { type Example, type MicroBatch, microBatches } from "./micro-batches.js";
import { blocksOf } from "./parts.js";
import { programPerAdapter } from "./programs.js";
import { gradientsLayout, mixesTokens, type StatesPlan, statesLayout } from "./states.js";
import { type BackwardPass, backwardOps, forwardOps } from "./transformer.js";
import type { LoraShape } from "./types.js";
import type { Model, ModelShape } from "./weights.js";
import type { Workspace } from "./workspace.js";

export interface PassPlan {
  lora: LoraShape | undefined;
  /** The most tokens in a micro-batch. */
  tokens: number;
  /** The output head takes this many rows at a time. */
  headRows: number;
  /** Whether layers keep only their input, and compute the rest again in the backward pass. */
  recompute: boolean;
  /** Whether layers keep even what is cheap to compute again. It changes no result. */
  keepAll?: boolean;
}

/** One value for each trained token of an example. */
export interface Scores {
  logProbs: Float32Array;
  entropies: Float32Array;
  /** Set if they rest on the sampler's own work on a GPU, and so must not count as agreeing with it. */
  isUnchecked?: true;
}

/** `scores` are those of all examples. They are filled in up to the end of this example's micro-batch, and empty after it. */
type Weigh = (example: number, logProbs: Float32Array, scores: readonly Scores[]) => Promise<ArrayLike<number>>;

function activationsLayout(shape: ModelShape, plan: PassPlan) {
  const { hidden, vocab } = shape.architecture;
  const states: StatesPlan = { ...plan, keeps: plan.recompute ? "inputs" : plan.keepAll ? "all" : "kept" };
  return ((place) => {
    const perTarget = { rows: plan.tokens, cols: hidden, extent: EXTENT.targets };
    return {
      /** One layer's tensors, which stay in the caches. They serve where no pass needs every layer's at once. */
      passing: statesLayout(shape, { ...plan, keeps: "nothing" })(place),
      targetHidden: place({ dtype: shape.dtype, ...perTarget }),
      targetGradient: place({ dtype: "f32", ...perTarget }),
      logits: place({ dtype: "f32", rows: plan.headRows, cols: vocab }),
      gradients: gradientsLayout(shape, states)(place),
      states: statesLayout(shape, states)(place),
    };
  }) satisfies Layout<unknown>;
}

function ioShapes({ tokens: rows }: PassPlan) {
  const ints = (extent: number, cols = 1) => ({ dtype: "i32", rows, cols, extent }) as const;
  const tokenInts = { dtype: "i32", rows, cols: 1, ...TOKEN_ROWS } as const;
  const floats = { dtype: "f32", rows, cols: 1, extent: EXTENT.targets } as const;
  return {
    tokens: tokenInts,
    positions: tokenInts,
    targetOfRow: tokenInts,
    slots: tokenInts,
    heads: ints(EXTENT.targets),
    segments: ints(EXTENT.sequences, 3),
    targetRows: ints(EXTENT.targets),
    targets: ints(EXTENT.targets),
    temperature: { dtype: "f32", rows: 1, cols: 1 } as const,
    logProbs: floats,
    entropies: floats,
    weights: floats,
  };
}

export class Passes {
  readonly #io: Mirror<ReturnType<typeof ioShapes>>;
  readonly #activations: ReturnType<ReturnType<typeof activationsLayout>>;
  readonly #scoring: (adapter: Adapter | undefined) => number;
  #packed: { examples: readonly Example[]; batches: MicroBatch[] } = { examples: [], batches: [] };

  static bytes(shape: ModelShape, plan: PassPlan): { workspace: number; own: number } {
    return { workspace: layoutBytes(activationsLayout(shape, plan)), own: layoutBytes(Mirror.layout(ioShapes(plan))) };
  }

  constructor(
    readonly model: Model,
    readonly plan: PassPlan,
    readonly workspace: Workspace,
    readonly kept?: Kept,
  ) {
    this.#io = new Mirror(model.device, ioShapes(plan));
    this.#activations = layOut(workspace.buffer, activationsLayout(model, plan)).tensors;
    const { passing, states } = this.#activations;
    // A prompt that is passed on is read again in the next micro-batch, where blocks mix tokens.
    const blocks = blocksOf(model.architecture).map((block, i) => ({
      ...passing.blocks[i]!,
      ...(mixesTokens(block) && { kept: states.blocks[i]!.kept, notes: states.blocks[i]!.notes }),
    }));
    const scoring = plan.recompute ? states : { ...passing, blocks };
    this.#scoring = programPerAdapter(model.device, "score", (adapter) => [
      ...forwardOps(this.#pass(adapter, scoring)),
      ...this.#headOps(scoring, false),
    ]);
  }

  /** The examples' log-probabilities at `temperature`, under the base model with `adapter`. */
  score(examples: readonly Example[], adapter: Adapter | undefined, temperature: number): Promise<Scores[]> {
    const program = this.#scoring(adapter);
    const route = ({ inherited }: MicroBatch): Route => ({ forward: [[program, inherited]] });
    return this.workspace.use(() => this.#eachBatch(examples, temperature, route));
  }

  /**
   * Returns a function that scores examples under `adapter`, asks `weigh` for the loss's derivative by each example's
   * log-probabilities, and adds the loss's gradient to `gradient`.
   */
  differentiator(adapter: Adapter, gradient: Adapter) {
    const { device } = this.model;
    const { states, passing, targetGradient } = this.#activations;
    const { tensors, host } = this.#io;
    const backward = this.#backward.bind(this, adapter, gradient);
    const programs = {
      layers: device.compile(forwardOps(this.#pass(adapter, states)), "forward"),
      head: device.compile(this.#headOps(states, true), "forward"),
      backward: backward({ states }),
    };
    const afresh = ({ inherited }: MicroBatch): Route => ({
      forward: [programs.layers, programs.head].map((program) => [program, inherited]),
      backward: programs.backward,
    });
    const results = { ...tensors, dHidden: targetGradient };
    const plain = { programs, backward, states, passing, results, tensors, host, recompute: this.plan.recompute };
    let fromKept: FromKept | undefined;
    return (examples: readonly Example[], temperature: number, weigh: Weigh): Promise<Scores[]> =>
      this.workspace.use(async () => {
        const found = await this.kept?.find(adapter, temperature);
        if (!found) return this.#eachBatch(examples, temperature, afresh, weigh);
        fromKept ??= new FromKept(this.kept!, plain);
        return this.#eachBatch(examples, temperature, fromKept.router(found), weigh);
      });
  }

  /**
   * A shared prefix that spans micro-batches goes forward in the first of them and backward in the last, and is skipped in
   * the others. Recomputation keeps nothing of it in between, so there each micro-batch stands alone.
   */
  #run(program: number, { tokens, segments, targets, inherited }: MicroBatch, skipped: number): Promise<void> {
    const counts = { tokens: tokens.length, sequences: segments.length / 3, targets: targets.length };
    const extents = extentsOf(this.plan.recompute ? counts : { ...counts, skipped, inherited });
    return this.model.device.run(program, { extents });
  }

  #pass(adapter: Adapter | undefined, states: States) {
    const { tokens, positions, segments } = this.#io.tensors;
    return { model: this.model, adapter, tokens, positions, batch: { segments }, states };
  }

  #headOps({ normed }: States, withGradient: boolean): Op[] {
    const { targetRows, targets, temperature, logProbs, entropies } = this.#io.tensors;
    const { targetHidden: hidden, targetGradient, logits } = this.#activations;
    const dHidden = withGradient ? targetGradient : undefined;
    const [weight, cap] = [this.model.weights.head, this.model.architecture.logitCap];
    return [
      { op: "gather", x: fromStart(normed), index: targetRows, y: hidden },
      { op: "logProbs", hidden, weight, cap, targets, temperature, logits, logProbs, entropies, dHidden },
    ];
  }

  #backward(adapter: Adapter, adapterGradient: Adapter, from: Pick<BackwardPass, "states" | "beforeLayer">): number {
    const { targetOfRow, weights } = this.#io.tensors;
    const { gradients, targetGradient } = this.#activations;
    const { recompute } = this.plan;
    const pass = { ...this.#pass(adapter, from.states), ...from, targetOfRow, gradients, recompute, adapterGradient };
    const start: Op = { op: "gather", x: targetGradient, index: targetOfRow, scales: weights, y: gradients.normed };
    return this.model.device.compile([start, ...backwardOps(pass)], "backward");
  }

  /** A step scores its examples and then trains on them, and the device waits while they are laid out. So that is done once. */
  batchesOf(examples: readonly Example[]): MicroBatch[] {
    const last = this.#packed.examples;
    const isSame = ({ prompt, completion, mask }: Example, i: number) =>
      prompt === last[i]!.prompt && completion === last[i]!.completion && mask === last[i]!.mask;
    if (examples.length !== last.length || !examples.every(isSame)) {
      const copies = examples.map(({ prompt, completion, mask }) => ({ prompt, completion, mask }));
      this.#packed = { examples: copies, batches: microBatches(examples, this.plan.tokens) };
    }
    return this.#packed.batches;
  }

  /** The next micro-batch is laid out and queued while the backward pass of one runs. */
  async #eachBatch(
    examples: readonly Example[],
    temperature: number,
    route: (batch: MicroBatch) => Route,
    weigh?: Weigh,
  ) {
    const io = this.#io;
    const scores = examples.map((): Scores => ({ logProbs: new Float32Array(), entropies: new Float32Array() }));
    let running: Promise<void>[] = [];
    for (const batch of this.batchesOf(examples)) {
      for (const name of ["tokens", "positions", "segments", "targetRows", "targets"] as const)
        io.host[name].set(batch[name]);
      io.host.targetOfRow.fill(-1);
      for (let i = 0; i < batch.targetRows.length; i++) io.host.targetOfRow[batch.targetRows[i]!] = i;
      io.host.temperature[0] = temperature;
      const { forward, backward, isUnchecked } = route(batch);
      const queued = [io.upload(), ...forward.map(([program, skipped]) => this.#run(program, batch, skipped))];
      await Promise.all([...running, ...queued, io.download("logProbs")]);
      for (const { example, first, count } of batch.spans) {
        const own = (values: Float32Array) => values.slice(first, first + count);
        const [logProbs, entropies] = [own(io.host.logProbs), own(io.host.entropies)];
        scores[example] = { logProbs, entropies, ...(isUnchecked && { isUnchecked }) };
      }
      if (weigh)
        for (const { example, first } of batch.spans)
          io.host.weights.set(await weigh(example, scores[example]!.logProbs, scores), first);
      if (backward !== undefined) running = [io.upload("weights"), this.#run(backward, batch, batch.passedOn)];
    }
    await Promise.all(running);
    return scores;
  }
}
