/** A decoder, forward and backward, as lists of ops. This file has what all blocks share, and `blocks/` the rest. */
import type { Linear, LinearBackward, Lora, Op } from "../device/ops.js";
import type { Tensor } from "../device/tensor.js";
import type { BlockState, Gradients, States, Tensors } from "./activations.js";
import type { Adapter } from "./adapter.js";
import type { BackwardSite, Batch, BlockKind, Site } from "./blocks/kind.js";
import { kindOf } from "./blocks/table.js";
import { blocksOf } from "./parts.js";
import type { Block } from "./types.js";
import type { Model } from "./weights.js";

export interface Pass {
  model: Model;
  adapter: Adapter | undefined;
  tokens: Tensor;
  positions: Tensor;
  batch: Batch;
  states: States;
  /** For sampling: each block's cache. */
  caches?: readonly Tensors[];
  /** Set if no backward pass will read the adapters' low-rank activations. */
  forwardOnly?: boolean;
  /** Ops to run when a layer is done, and its state still whole. */
  afterLayer?(layer: number): Op[];
}

export interface BackwardPass extends Pass {
  batch: { segments: Tensor };
  gradients: Gradients;
  /** Where the adapter's gradient is summed. */
  adapterGradient: Adapter;
  /** −1 for each row that predicts no trained token. */
  targetOfRow: Tensor;
  /** Whether the layers shared their kept tensors, so that each must compute them again. */
  recompute: boolean;
  /** Ops to run before anything of a layer's state is read. */
  beforeLayer?(layer: number): Op[];
}

/** Normalises `stream` into `y`, after making it what the `previous` block leaves. With no `gain` it is only rounded. */
function norm({ model, states }: Pass, gain: Tensor | undefined, y: Tensor, stream: Tensor, previous?: Step): Op[] {
  const eps = model.architecture.normEps;
  const last: Op = gain ? { op: "rmsNorm", x: stream, gain, eps, y } : { op: "copy", x: stream, y };
  if (!previous) return [last];
  const [x, add, scale] = [previous.state.input, previous.adds && states.delta, previous.site.weights.streamScale];
  if (gain && add && scale === undefined) return [{ op: "rmsNorm", x, add, sum: stream, gain, eps, y }];
  const sum: Op[] = add ? [{ op: "copy", x: add, y: stream, scale, accumulate: true }] : [];
  return [{ op: "copy", x, y: stream, scale }, ...sum, last];
}

/** Adds to the stream's gradient what comes to its normalised form. */
function normBackward({ model, gradients: d }: BackwardPass, x: Tensor, gain?: Tensor, accumulate = true): Op[] {
  const eps = model.architecture.normEps;
  if (gain)
    return [{ op: "rmsNormBackward", x, gain, eps, dy: d.normed, dx: d.stream, accumulate, rounded: d.rounded }];
  return [
    { op: "copy", x: d.normed, y: d.stream, accumulate },
    { op: "copy", x: d.stream, y: d.rounded },
  ];
}

/** One block's ops. */
class Step {
  readonly kind: BlockKind<Block>;
  readonly state: BlockState;
  readonly site: Site<Block>;
  /** The products that take the normalised stream. */
  readonly inputs: string[];
  readonly adds: boolean;

  constructor(
    readonly pass: Pass,
    block: Block,
    readonly index: number,
  ) {
    const { model, tokens, positions, batch, forwardOnly } = pass;
    this.kind = kindOf(block);
    this.state = pass.states.blocks[index]!;
    this.inputs = Object.keys(block.products).filter((name) => name !== "out");
    this.adds = "out" in block.products;
    const t = { ...this.state.kept, ...this.state.cheap, ...this.state.notes };
    const [weights, cache] = [model.weights.blocks[index]!, pass.caches?.[index] ?? {}];
    this.site = { block, weights, eps: model.architecture.normEps, t, tokens, positions, batch, cache, forwardOnly };
  }

  #lora(name: string, gradient?: Adapter): Lora | undefined {
    const { adapter } = this.pass;
    const stack = adapter?.blocks[this.index]?.[name];
    if (!adapter || !stack) return undefined;
    const grads = gradient?.blocks[this.index]?.[name];
    return {
      down: stack.down,
      dDown: grads?.down,
      parts: stack.parts.map(({ column, up }, i) => ({ column, up, dUp: grads?.parts[i]?.up })),
      scale: adapter.shape.alpha / adapter.shape.rank,
      hidden: { ...this.state.low[name]!, cols: stack.down.cols },
    };
  }

  /** A product, after expanding its weight if the model needs that. */
  #product(op: Linear | LinearBackward): Op[] {
    const { room } = this.pass.model.weights;
    if (!room) return [op];
    const { weight } = op;
    const y = { ...room, rows: weight.rows, cols: weight.cols };
    return [
      { op: "expand", weight, y },
      { ...op, weight: y },
    ];
  }

  #linear(name: string, x: Tensor, y: Tensor): Op[] {
    const { forwardOnly } = this.pass;
    const product = this.site.weights.products[name]!;
    return this.#product({ op: "linear", x, ...product, lora: this.#lora(name), y, forwardOnly });
  }

  #norm(previous?: Step): Op[] {
    return norm(this.pass, this.site.weights.norm, this.site.t.normed!, this.state.input, previous);
  }

  #finish(): Op[] {
    return this.kind.finish?.(this.site) ?? [];
  }

  /** All up to the kept tensors and the cache. Without `previous`, the block's input is in place already. */
  open(previous?: Step): Op[] {
    const { t } = this.site;
    const products = this.inputs.flatMap((name) => this.#linear(name, t.normed!, t[name]!));
    return [...this.#norm(previous), ...products, ...this.kind.forward(this.site)];
  }

  /** The rest, which leaves what the block adds in `delta`. */
  close(): Op[] {
    if (!this.adds) return [];
    const { block, weights, t, eps } = this.site;
    const { delta } = this.pass.states;
    const ops = [...this.#finish(), ...this.#linear("out", t.result!, t.unnormed ?? delta)];
    if (weights.postNorm) ops.push({ op: "rmsNorm", x: t.unnormed!, gain: weights.postNorm, eps, y: delta });
    else if (block.multiplier) ops.push({ op: "copy", x: delta, y: delta, scale: block.multiplier });
    return ops;
  }

  /** From the gradient to the stream after the block, to that of what `out` gives: `d.added`, or else the rounded stream's. */
  #closeBackward({ block, weights, t, d, eps }: BackwardSite<Block>, { stream, rounded }: Gradients): Op[] {
    const { streamScale: scale, postNorm: gain } = weights;
    const ops: Op[] = [];
    if (scale !== undefined)
      ops.push({ op: "copy", x: stream, y: stream, scale }, { op: "copy", x: stream, y: rounded });
    if (gain) {
      const outputs = { dx: d.unnormed!, accumulate: false, rounded: d.added! };
      ops.push({ op: "rmsNormBackward", x: t.unnormed!, gain, eps, dy: rounded, ...outputs });
    } else if (block.multiplier) {
      ops.push({ op: "copy", x: stream, y: d.added!, scale: block.multiplier });
    }
    return ops;
  }

  backwardSite({ model, batch, gradients, targetOfRow }: BackwardPass): BackwardSite<Block> {
    const later = blocksOf(model.architecture).slice(this.index + 1);
    const again = (...ops: Op[]) => (this.state.keepsAll ? [] : ops);
    return { ...this.site, ...gradients.blocks[this.index]!, batch, targetOfRow, later, again };
  }

  /** Takes the gradient to the residual stream from after the block to before it. */
  backward(pass: BackwardPass): Op[] {
    const at = this.backwardSite(pass);
    const { t, d, weights } = at;
    const through = (name: string, x: Tensor, dy: Tensor, dx?: Tensor): Op[] => {
      const lora = this.#lora(name, pass.adapterGradient);
      return this.#product({
        op: "linearBackward",
        dy,
        weight: weights.products[name]!.weight,
        x: lora && x,
        lora,
        dx,
      });
    };
    // Only an adapter's gradient needs a product's input, so only then is that computed again.
    const restore = (names: string[], ops: Op[]) => (names.some((name) => this.#lora(name)) ? at.again(...ops) : []);
    // The embedding is frozen, so the gradient goes no further than the first block's adapters.
    const isFirst = this.index === 0;
    const { rounded, normed } = pass.gradients;
    return [
      ...this.#closeBackward(at, pass.gradients),
      ...restore(["out"], this.#finish()),
      ...(this.adds ? through("out", t.result!, d.added ?? rounded, d.result) : []),
      ...this.kind.backward(at),
      ...restore(this.inputs, this.#norm()),
      // A norm's gradient is linear in what comes to it, so each product's share goes through on its own.
      ...this.inputs.flatMap((name) => [
        ...through(name, t.normed!, d[name]!, isFirst ? undefined : normed),
        ...(isFirst ? [] : normBackward(pass, this.state.input, weights.norm)),
      ]),
    ];
  }
}

function layersOf(pass: Pass): Step[][] {
  let index = 0;
  return pass.model.architecture.layers.map((blocks) => blocks.map((block) => new Step(pass, block, index++)));
}

/** Runs a layer's `steps` up to the last one's kept tensors. */
function openAll(steps: readonly Step[], previous?: Step): Op[] {
  return steps.flatMap((step, i) => [...(steps[i - 1]?.close() ?? []), ...step.open(steps[i - 1] ?? previous)]);
}

/** Fills a layer's kept tensors again. The last block's `out` gives one only if a norm follows it. */
function recomputed(steps: readonly Step[]): Op[] {
  const last = steps.at(-1)!;
  return [...openAll(steps), ...(last.site.block.postNorm ? last.close() : [])];
}

/** Runs whole layers from the embedding on. */
function runAll(pass: Pass, layers: readonly Step[][]): Op[] {
  const [y, scale] = [pass.states.blocks[0]!.input, pass.model.architecture.embeddingScale];
  return [
    { op: "embed", tokens: pass.tokens, weight: pass.model.weights.embedding, y },
    ...(scale ? [{ op: "copy", x: y, y, scale } as const] : []),
    ...layers.flatMap((steps, layer) => [
      ...openAll(steps, layers[layer - 1]?.at(-1)),
      ...steps.at(-1)!.close(),
      ...(pass.afterLayer?.(layer) ?? []),
    ]),
  ];
}

/** Everything up to the last block that has a cache of its own: all that filling the cache needs. */
export function fillOps(pass: Pass): Op[] {
  const earlier = (index: number) => pass.caches!.slice(0, index).flatMap((cache) => Object.values(cache));
  const hasCache = ({ site, index }: Step) => Object.values(site.cache).some((each) => !earlier(index).includes(each));
  const layers = layersOf(pass);
  const last = layers.findLastIndex((steps) => steps.some(hasCache));
  const steps = layers[last]!.slice(0, layers[last]!.findLastIndex(hasCache) + 1);
  return [...runAll(pass, layers.slice(0, last)), ...openAll(steps, layers[last - 1]?.at(-1))];
}

/** Leaves the last residual stream in `states.output`, and its normalised form in `states.normed`. */
export function forwardOps(pass: Pass): Op[] {
  const { model, states } = pass;
  const layers = layersOf(pass);
  const finalNorm = norm(pass, model.weights.finalNorm, states.normed, states.output, layers.at(-1)!.at(-1));
  return [...runAll(pass, layers), ...finalNorm];
}

/** The logits of the normalised stream `x`. */
export function headOps({ weights, architecture: { logitCap: cap } }: Model, x: Tensor, logits: Tensor): Op[] {
  return [
    { op: "linear", x, weight: weights.head, y: logits },
    ...(cap ? [{ op: "softCap", logits, cap } as const] : []),
  ];
}

/** From `gradients.normed`, the gradient to `states.normed`, adds to the adapter's gradient. */
export function backwardOps(pass: BackwardPass): Op[] {
  const layers = layersOf(pass);
  const resultOf = ({ index }: Step) => pass.gradients.blocks[index]!.d.result;
  const firsts = layers
    .flat()
    .filter((step, i, all) => all.findIndex((each) => resultOf(each) === resultOf(step)) === i);
  return [
    ...firsts.flatMap((step) => step.kind.prepare?.(step.backwardSite(pass)) ?? []),
    ...normBackward(pass, pass.states.output, pass.model.weights.finalNorm, false),
    ...[...layers.entries()]
      .reverse()
      .flatMap(([layer, steps]) => [
        ...(pass.beforeLayer?.(layer) ?? []),
        ...(pass.recompute ? recomputed(steps) : []),
        ...steps.toReversed().flatMap((step) => step.backward(pass)),
      ]),
  ];
}
