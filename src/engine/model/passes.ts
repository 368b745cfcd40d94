/** Log-probabilities of given tokens, and their gradient to an adapter, a micro-batch at a time. */
import { type Layout, layOut, layoutBytes, Mirror } from "../device/memory.js";
import type { Op } from "../device/ops.js";
import { EXTENT, extentsOf, fromStart, TOKEN_ROWS } from "./activations.js";
import type { Adapter } from "./adapter.js";
import { type Example, type MicroBatch, microBatches } from "./micro-batches.js";
import { programPerAdapter } from "./programs.js";
import { gradientsLayout, type StatesPlan, statesLayout } from "./states.js";
import { backwardOps, forwardOps, type Pass } from "./transformer.js";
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
}

function activationsLayout(shape: ModelShape, plan: PassPlan) {
  const { hidden, vocab } = shape.architecture;
  const states: StatesPlan = { ...plan, keeps: plan.recompute ? "inputs" : plan.keepAll ? "all" : "kept" };
  return ((place) => {
    const perTarget = { rows: plan.tokens, cols: hidden, extent: EXTENT.targets };
    return {
      states: statesLayout(shape, states)(place),
      gradients: gradientsLayout(shape, states)(place),
      targetHidden: place({ dtype: shape.dtype, ...perTarget }),
      targetGradient: place({ dtype: "f32", ...perTarget }),
      logits: place({ dtype: "f32", rows: plan.headRows, cols: vocab }),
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
  ) {
    this.#io = new Mirror(model.device, ioShapes(plan));
    this.#activations = layOut(workspace.buffer, activationsLayout(model, plan)).tensors;
    this.#scoring = programPerAdapter(model.device, "score", (adapter) => this.#forwardOps(this.#pass(adapter), false));
  }

  /** The examples' log-probabilities at `temperature`, under the base model with `adapter`. */
  score(examples: readonly Example[], adapter: Adapter | undefined, temperature: number): Promise<Scores[]> {
    return this.#eachBatch(examples, this.#scoring(adapter), temperature);
  }

  /**
   * Returns a function that scores examples under `adapter`, asks `weigh` for the loss's derivative by each example's
   * log-probabilities, and adds the loss's gradient to `gradient`.
   */
  differentiator(adapter: Adapter, gradient: Adapter) {
    const { device } = this.model;
    const { tensors, host } = this.#io;
    const { gradients, targetGradient } = this.#activations;
    const pass = this.#pass(adapter);
    const forward = device.compile(this.#forwardOps(pass, true), "forward");
    const { targetOfRow } = tensors;
    const { recompute } = this.plan;
    const backward = device.compile(
      [
        { op: "gather", x: targetGradient, index: targetOfRow, scales: tensors.weights, y: gradients.normed },
        ...backwardOps({ ...pass, targetOfRow, gradients, recompute, adapterGradient: gradient }),
      ],
      "backward",
    );
    type Weigh = (example: number, logProbs: Float32Array) => Promise<ArrayLike<number>>;
    return (examples: readonly Example[], temperature: number, weigh: Weigh): Promise<Scores[]> =>
      this.#eachBatch(examples, forward, temperature, async (batch, scores) => {
        for (const { example, first } of batch.spans)
          host.weights.set(await weigh(example, scores[example]!.logProbs), first);
        return [this.#io.upload("weights"), this.#run(backward, batch, batch.passedOn)];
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

  #pass(adapter: Adapter | undefined) {
    const { tokens, positions, segments } = this.#io.tensors;
    return { model: this.model, adapter, tokens, positions, batch: { segments }, states: this.#activations.states };
  }

  #forwardOps(pass: Pass, withGradient: boolean): Op[] {
    const { targetRows, targets, temperature, logProbs, entropies } = this.#io.tensors;
    const { targetHidden: hidden, targetGradient, logits } = this.#activations;
    const dHidden = withGradient ? targetGradient : undefined;
    const weight = this.model.weights.head;
    return [
      ...forwardOps(pass),
      { op: "gather", x: fromStart(pass.states.normed), index: targetRows, y: hidden },
      { op: "logProbs", hidden, weight, targets, temperature, logits, logProbs, entropies, dHidden },
    ];
  }

  /** A step scores its examples and then trains on them, and the device waits while they are laid out. So that is done once. */
  #batchesOf(examples: readonly Example[]): MicroBatch[] {
    const last = this.#packed.examples;
    const isSame = ({ prompt, completion, mask }: Example, i: number) =>
      prompt === last[i]!.prompt && completion === last[i]!.completion && mask === last[i]!.mask;
    if (examples.length !== last.length || !examples.every(isSame)) {
      const copies = examples.map(({ prompt, completion, mask }) => ({ prompt, completion, mask }));
      this.#packed = { examples: copies, batches: microBatches(examples, this.plan.tokens) };
    }
    return this.#packed.batches;
  }

  /** `afterForward` gives the work that it has queued. The next micro-batch is laid out and queued while that runs. */
  #eachBatch(
    examples: readonly Example[],
    forward: number,
    temperature: number,
    afterForward?: (batch: MicroBatch, scores: Scores[]) => Promise<Promise<void>[]>,
  ): Promise<Scores[]> {
    const io = this.#io;
    const scores = examples.map((): Scores => ({ logProbs: new Float32Array(), entropies: new Float32Array() }));
    return this.workspace.use(async () => {
      let queued: Promise<void>[] = [];
      for (const batch of this.#batchesOf(examples)) {
        for (const name of ["tokens", "positions", "segments", "targetRows", "targets"] as const)
          io.host[name].set(batch[name]);
        io.host.targetOfRow.fill(-1);
        for (let i = 0; i < batch.targetRows.length; i++) io.host.targetOfRow[batch.targetRows[i]!] = i;
        io.host.temperature[0] = temperature;
        await Promise.all([
          ...queued,
          io.upload(),
          this.#run(forward, batch, batch.inherited),
          io.download("logProbs"),
        ]);
        for (const { example, first, count } of batch.spans) {
          const own = (values: Float32Array) => values.slice(first, first + count);
          scores[example] = { logProbs: own(io.host.logProbs), entropies: own(io.host.entropies) };
        }
        queued = (await afterForward?.(batch, scores)) ?? [];
      }
      await Promise.all(queued);
      return scores;
    });
  }
}
