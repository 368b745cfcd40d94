/** Log-probabilities of given tokens, and their gradient to an adapter, a micro-batch at a time. */
import { type Layout, layOut, layoutBytes, Mirror } from "../device/memory.js";
import type { Op } from "../device/ops.js";
import { EXTENT, type LayerState, perToken } from "./activations.js";
import type { Adapter } from "./adapter.js";
import { type Example, type MicroBatch, microBatches } from "./micro-batches.js";
import { programPerAdapter } from "./programs.js";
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
}

/** One value for each trained token of an example. */
export interface Scores {
  logProbs: Float32Array;
  entropies: Float32Array;
}

function activationsLayout(shape: ModelShape, plan: PassPlan) {
  const { layers, hidden, vocab } = shape.architecture;
  return ((place) => {
    const make = perToken(shape, plan.tokens, plan.lora, place);
    const perTarget = { rows: plan.tokens, cols: hidden, extent: EXTENT.targets };
    const shared = make.interior();
    return {
      temporaries: make.temporaries(),
      gradients: make.gradients(),
      output: make.stream(),
      targetHidden: place({ dtype: shape.dtype, ...perTarget }),
      targetGradient: place({ dtype: "f32", ...perTarget }),
      logits: place({ dtype: "f32", rows: plan.headRows, cols: vocab }),
      states: Array.from(
        { length: layers },
        (_, layer): LayerState => ({
          ...(plan.recompute || layer === 0 ? shared : make.interior()),
          input: make.stream(),
          low: make.low(),
        }),
      ),
    };
  }) satisfies Layout<unknown>;
}

function ioShapes({ tokens: rows }: PassPlan) {
  const ints = (extent: number, cols = 1) => ({ dtype: "i32", rows, cols, extent }) as const;
  const floats = { dtype: "f32", rows, cols: 1, extent: EXTENT.targets } as const;
  return {
    tokens: ints(EXTENT.tokens),
    positions: ints(EXTENT.tokens),
    targetOfRow: ints(EXTENT.tokens),
    segments: ints(EXTENT.sequences, 3),
    targetRows: ints(EXTENT.targets),
    targets: ints(EXTENT.targets),
    temperature: { dtype: "f32", rows: 1, cols: 1 } as const,
    logProbs: floats,
    entropies: floats,
    weights: floats,
  };
}

function extentsOf(batch: MicroBatch): number[] {
  return [batch.tokens.length, batch.segments.length / 3, batch.targets.length];
}

export class Passes {
  readonly #io: Mirror<ReturnType<typeof ioShapes>>;
  readonly #activations: ReturnType<ReturnType<typeof activationsLayout>>;
  readonly #scoring: (adapter: Adapter | undefined) => number;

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
    const { states } = this.#activations;
    const oneState = states.map(() => states[0]!);
    this.#scoring = programPerAdapter(model.device, (adapter) =>
      this.#forwardOps(this.#pass(adapter, oneState), false),
    );
  }

  /** The examples' log-probabilities at `temperature`, under the base model with `adapter`. */
  score(examples: readonly Example[], adapter: Adapter | undefined, temperature: number): Promise<Scores[]> {
    return this.#eachBatch(examples, this.#scoring(adapter), temperature, async () => {});
  }

  /**
   * Returns a function that scores examples under `adapter`, asks `weigh` for the loss's derivative by each example's
   * log-probabilities, and adds the loss's gradient to `gradient`.
   */
  differentiator(adapter: Adapter, gradient: Adapter) {
    const { device } = this.model;
    const { tensors, host } = this.#io;
    const { states, gradients, output, targetGradient } = this.#activations;
    const pass = this.#pass(adapter, states);
    const forward = device.compile(this.#forwardOps(pass, true));
    const { recompute } = this.plan;
    const backward = device.compile([
      { op: "gather", x: targetGradient, index: tensors.targetOfRow, scales: tensors.weights, y: gradients.normed },
      ...backwardOps({ ...pass, segments: tensors.segments, gradients, adapterGradient: gradient, recompute }, output),
    ]);
    type Weigh = (example: number, logProbs: Float32Array) => ArrayLike<number>;
    return (examples: readonly Example[], temperature: number, weigh: Weigh): Promise<Scores[]> =>
      this.#eachBatch(examples, forward, temperature, async (batch, scores) => {
        for (const { example, first } of batch.spans)
          host.weights.set(weigh(example, scores[example]!.logProbs), first);
        await Promise.all([this.#io.upload(), device.run(backward, { extents: extentsOf(batch) })]);
      });
  }

  #pass(adapter: Adapter | undefined, states: LayerState[]): Pass {
    const { tokens, positions, segments } = this.#io.tensors;
    return {
      model: this.model,
      adapter,
      tokens,
      positions,
      states,
      temporaries: this.#activations.temporaries,
      attention: (layer, operands) => ({ op: "attention", ...operands, segments, logSums: states[layer]!.logSums }),
    };
  }

  #forwardOps(pass: Pass, withGradient: boolean): Op[] {
    const { targetRows, targets, temperature, logProbs, entropies } = this.#io.tensors;
    const { output, targetHidden: hidden, targetGradient, logits } = this.#activations;
    const dHidden = withGradient ? targetGradient : undefined;
    const weight = this.model.weights.head;
    return [
      ...forwardOps(pass, output),
      { op: "gather", x: pass.temporaries.normed, index: targetRows, y: hidden },
      { op: "logProbs", hidden, weight, targets, temperature, logits, logProbs, entropies, dHidden },
    ];
  }

  #eachBatch(
    examples: readonly Example[],
    forward: number,
    temperature: number,
    afterForward: (batch: MicroBatch, scores: Scores[]) => Promise<void>,
  ): Promise<Scores[]> {
    const io = this.#io;
    const scores = examples.map((): Scores => ({ logProbs: new Float32Array(), entropies: new Float32Array() }));
    return this.workspace.use(async () => {
      for (const batch of microBatches(examples, this.plan.tokens)) {
        for (const name of ["tokens", "positions", "segments", "targetRows", "targets"] as const)
          io.host[name].set(batch[name]);
        io.host.targetOfRow.fill(-1);
        for (const [target, row] of batch.targetRows.entries()) io.host.targetOfRow[row] = target;
        io.host.temperature[0] = temperature;
        await Promise.all([io.upload(), this.model.device.run(forward, { extents: extentsOf(batch) }), io.download()]);
        for (const { example, first, count } of batch.spans) {
          const own = (values: Float32Array) => values.slice(first, first + count);
          scores[example] = { logProbs: own(io.host.logProbs), entropies: own(io.host.entropies) };
        }
        await afterForward(batch, scores);
      }
      return scores;
    });
  }
}
