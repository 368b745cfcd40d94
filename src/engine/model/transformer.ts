/** The decoder-only transformer, forward and backward, as lists of ops. Llama, Qwen2 and Qwen3 differ only in weights. */
import type { Heads, Linear, LinearBackward, Lora, Op } from "../device/ops.js";
import type { Tensor } from "../device/tensor.js";
import { EXTENT, fromStart, type Gradients, type LayerState, type Operands, type Temporaries } from "./activations.js";
import type { Adapter } from "./adapter.js";
import type { LinearName } from "./linears.js";
import type { Model } from "./weights.js";

export interface Pass {
  model: Model;
  adapter: Adapter | undefined;
  tokens: Tensor;
  positions: Tensor;
  temporaries: Temporaries;
  /** Each layer's state. A pass with no backward gives every layer the same one. */
  states: readonly LayerState[];
  /** Set for sampling. */
  forwardOnly?: boolean;
  /** The op that turns `qkv` into the state's `attended`: over a flat batch, or over the KV cache. */
  attention(layer: number, operands: Heads & { qkv: Tensor; y: Tensor }): Op;
}

export interface BackwardPass extends Pass {
  segments: Tensor;
  gradients: Gradients;
  /** Where the adapter's gradient is summed. */
  adapterGradient: Adapter;
  /** −1 for each row that predicts no trained token. */
  targetOfRow: Tensor;
  /**
   * For each layer, the gradient that a shared prompt has had from earlier micro-batches. Absent if the layers shared
   * their interior state, so that each must compute it again.
   */
  carried: readonly Tensor[] | undefined;
}

/** One layer's ops, and the operands that its forward and backward share. */
class Layer {
  readonly state: LayerState;
  readonly operands: Operands;
  readonly weights;
  readonly heads: Heads;
  readonly eps: number;

  constructor(
    readonly pass: Pass,
    readonly index: number,
  ) {
    const { heads, kvHeads, headDim, normEps } = pass.model.architecture;
    this.state = pass.states[index]!;
    this.operands = this.state.operands ?? pass.temporaries;
    this.weights = pass.model.weights.layers[index]!;
    this.heads = { heads, kvHeads, headDim };
    this.eps = normEps;
  }

  lora(name: LinearName, gradient?: Adapter): Lora | undefined {
    const { adapter } = this.pass;
    const stack = adapter?.layers[this.index]?.[name];
    if (!adapter || !stack) return undefined;
    const grads = gradient?.layers[this.index]?.[name];
    return {
      down: stack.down,
      dDown: grads?.down,
      parts: stack.parts.map(({ column, up }, i) => ({ column, up, dUp: grads?.parts[i]?.up })),
      scale: adapter.shape.alpha / adapter.shape.rank,
      hidden: { ...this.state.low[name]!, cols: stack.down.cols },
    };
  }

  /** A product, after expanding its weight if the model needs that. */
  product(op: Linear | LinearBackward): Op[] {
    const { room } = this.pass.model.weights;
    if (!room) return [op];
    const { weight } = op;
    const y = { ...room, rows: weight.rows, cols: weight.cols };
    return [
      { op: "expand", weight, y },
      { ...op, weight: y },
    ];
  }

  linear(name: LinearName, x: Tensor, y: Tensor): Op[] {
    const { forwardOnly } = this.pass;
    return this.product({ op: "linear", x, ...this.weights.linears[name], lora: this.lora(name), y, forwardOnly });
  }

  /** Normalises `stream`, after making it `previous + delta` if `previous` is given. */
  norm(gain: Tensor, y: Tensor, stream: Tensor, previous?: Tensor): Op {
    const { delta } = this.pass.temporaries;
    const input = previous ? { x: previous, add: delta, sum: stream } : { x: stream };
    return { op: "rmsNorm", ...input, gain, eps: this.eps, y };
  }

  get rotation() {
    const { positions, model } = this.pass;
    const { headGains: gains } = this.weights;
    return { ...this.heads, qkv: this.state.qkv, positions, table: model.weights.ropeTable, gains, eps: this.eps };
  }

  get rope(): Op {
    const { qkv, positions, ...rest } = this.rotation;
    return {
      op: "rope",
      ...rest,
      qkv: fromStart(qkv),
      positions: fromStart(positions),
      y: fromStart(this.operands.rotated),
    };
  }

  get swiglu(): Op {
    return { op: "swiglu", gateUp: this.state.gateUp, y: this.operands.gated };
  }

  attend(previous?: Tensor): Op[] {
    const { state, operands, pass } = this;
    return [
      this.norm(this.weights.attentionGain, operands.normed, state.input, previous),
      ...this.linear("qkv", operands.normed, state.qkv),
      this.rope,
      pass.attention(this.index, {
        ...this.heads,
        qkv: fromStart(operands.rotated),
        y: fromStart(state.attended),
      }),
    ];
  }

  expand(): Op[] {
    const { state, operands, pass } = this;
    return [
      ...this.linear("out", state.attended, pass.temporaries.delta),
      this.norm(this.weights.mlpGain, operands.mlpNormed, state.middle, state.input),
      ...this.linear("gateUp", operands.mlpNormed, state.gateUp),
    ];
  }

  contract(): Op[] {
    return [this.swiglu, ...this.linear("down", this.operands.gated, this.pass.temporaries.delta)];
  }
}

function layersOf(pass: Pass): Layer[] {
  return pass.states.map((_, index) => new Layer(pass, index));
}

/** Everything up to the last layer's attention: all that filling the KV cache needs. */
export function fillOps(pass: Pass): Op[] {
  const ops: Op[] = [
    { op: "embed", tokens: pass.tokens, weight: pass.model.weights.embedding, y: pass.states[0]!.input },
  ];
  let previous: Layer | undefined;
  for (const layer of layersOf(pass)) {
    if (previous) ops.push(...previous.expand(), ...previous.contract());
    ops.push(...layer.attend(previous?.state.middle));
    previous = layer;
  }
  return ops;
}

/** Leaves the last residual stream in `output`, and its normalised form in `temporaries.normed`. */
export function forwardOps(pass: Pass, output: Tensor): Op[] {
  const last = layersOf(pass).at(-1)!;
  const finalNorm = last.norm(pass.model.weights.finalGain, pass.temporaries.normed, output, last.state.middle);
  return [...fillOps(pass), ...last.expand(), ...last.contract(), finalNorm];
}

/** Adds what a shared prompt's keys and values got in earlier micro-batches, and keeps the sum if more are to come. */
function carryOps({ carried, gradients: { qkv }, positions }: BackwardPass, layer: number): Op[] {
  // A prompt's positions are also its row numbers.
  const copy = (x: Tensor, y: Tensor, rows: number, accumulate: boolean): Op => {
    return {
      op: "gather",
      x: fromStart(x, rows),
      index: fromStart(positions, rows),
      y: fromStart(y, rows),
      accumulate,
    };
  };
  const kept = carried?.[layer];
  return kept ? [copy(kept, qkv, EXTENT.inherited, true), copy(qkv, kept, EXTENT.skipped, false)] : [];
}

/** From `gradients.normed`, the gradient to the normalised `output`, adds to the adapter's gradient. */
export function backwardOps(pass: BackwardPass, output: Tensor): Op[] {
  const { gradients: d, model } = pass;
  const throughNorm = (x: Tensor, gain: Tensor, accumulate = true): Op => {
    const eps = model.architecture.normEps;
    return { op: "rmsNormBackward", x, gain, eps, dy: d.normed, dx: d.stream, accumulate, rounded: d.rounded };
  };
  const throughLayer = (layer: Layer): Op[] => {
    const { state, operands, weights } = layer;
    const again = (op: Op): Op[] => (state.operands ? [] : [op]);
    // Only an adapter's gradient needs a product's input, so only then does `restore` compute it again.
    const through = (name: LinearName, restore: Op[], x: Tensor, dy: Tensor, dx?: Tensor): Op[] => {
      const lora = layer.lora(name, pass.adapterGradient);
      const op = { op: "linearBackward", dy, weight: weights.linears[name].weight, x: lora && x, lora, dx } as const;
      return [...(lora ? restore : []), ...layer.product(op)];
    };
    const isFirst = layer.index === 0;
    const outputs = { y: fromStart(state.attended), logSums: fromStart(state.logSums), dy: fromStart(d.attended) };
    const rows = { segments: pass.segments, skipped: fromStart(pass.positions, EXTENT.skipped) };
    const attention = { ...layer.heads, ...outputs, ...rows, qkv: fromStart(operands.rotated) };
    const attentionNorm = layer.norm(weights.attentionGain, operands.normed, state.input);
    const mlpNorm = layer.norm(weights.mlpGain, operands.mlpNormed, state.middle);
    return [
      ...(pass.carried ? [] : [...layer.attend(), ...layer.expand()]),
      ...through("down", again(layer.swiglu), operands.gated, d.rounded, d.gated),
      { op: "swigluBackward", gateUp: state.gateUp, dy: d.gated, dGateUp: d.gateUp },
      ...through("gateUp", again(mlpNorm), operands.mlpNormed, d.gateUp, d.normed),
      throughNorm(state.middle, weights.mlpGain),
      ...through("out", [], state.attended, d.rounded, d.attended),
      ...again(layer.rope),
      { op: "attentionBackward", ...attention, dQkv: fromStart(d.qkv) },
      ...carryOps(pass, layer.index),
      { op: "ropeBackward", ...layer.rotation, grad: d.qkv },
      // The embedding is frozen, so the gradient goes no further than the first layer's adapters.
      ...through("qkv", again(attentionNorm), operands.normed, d.qkv, isFirst ? undefined : d.normed),
      ...(isFirst ? [] : [throughNorm(state.input, weights.attentionGain)]),
    ];
  };
  // No gradient comes to the skipped rows' own queries until their group's last micro-batch.
  const index = fromStart(pass.targetOfRow, EXTENT.skipped);
  const clear: Op = {
    op: "gather",
    x: fromStart(pass.states[0]!.attended),
    index,
    y: fromStart(d.attended, EXTENT.skipped),
  };
  return [
    clear,
    throughNorm(output, model.weights.finalGain, false),
    ...layersOf(pass).reverse().flatMap(throughLayer),
  ];
}
