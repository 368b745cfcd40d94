/** Attention whose result is multiplied by the sigmoid of a gate. In its product `projected`, each query head is followed by its gates. */
import type { Copy } from "../../device/ops.js";
import type { Tensor } from "../../device/tensor.js";
import { fromStart } from "../activations.js";
import { type Attention, attention } from "./attention.js";
import type { BlockKind, Site } from "./kind.js";

type Name = "projected" | "qkv" | "attended";
type At = Site<Attention, Name>;

const plain = attention as unknown as Required<BlockKind<Attention, Name>>;

/** To plain attention, the result is what comes before the gate. */
function inside<T extends At & { d?: At["t"] }>(at: T): T {
  return { ...at, t: { ...at.t, result: at.t.attended }, d: at.d && { ...at.d, result: at.d.attended } };
}

/** Copies the queries, keys and values from among the gates to `qkv`. */
function split({ heads, kvHeads, headDim }: Attention, projected: Tensor, qkv: Tensor): Copy[] {
  const [copy, queries] = [{ op: "copy", x: projected, y: qkv } as const, heads * headDim];
  return [
    { ...copy, width: headDim, count: heads, fromStep: 2 * headDim },
    { ...copy, width: 2 * kvHeads * headDim, from: 2 * queries, to: queries },
  ];
}

function reversed({ x, y, from, to, fromStep, toStep, ...rest }: Copy): Copy {
  return { ...rest, x: y, y: x, from: to, to: from, fromStep: toStep, toStep: fromStep };
}

const splitAll = ({ block, t }: At) => split(block, fromStart(t.projected), fromStart(t.qkv));

function gating({ block: { heads, headDim }, t, eps }: At) {
  return { heads, headDim, x: t.attended, gates: t.projected, first: headDim, stride: 2 * headDim, eps };
}

export const gatedAttention: BlockKind<Attention, Name> = {
  tensors(block, make) {
    const { kept: { result, ...kept } = {}, cheap, carried } = plain.tensors(block, make);
    const [qkv, attended] = [carried!.qkv!, result!];
    return {
      kept: { ...kept, attended },
      cheap: { ...cheap, qkv, result: attended },
      gradients: { qkv, attended },
      carried,
    };
  },
  cache: plain.cache,
  forward: (at) => [...splitAll(at), ...plain.forward(inside(at))],
  finish: (at) => [{ op: "gate", ...gating(at), y: at.t.result }],
  prepare: (at) => plain.prepare(inside(at)),
  backward: (at) => [
    { op: "gateBackward", ...gating(at), dy: at.d.result, dx: at.d.attended, dGates: at.d.projected },
    ...at.again(...splitAll(at)),
    ...plain.backward(inside(at)),
    ...split(at.block, at.d.projected, at.d.qkv).map(reversed),
  ],
};
