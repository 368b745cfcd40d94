/** The gated MLP. Its product `gateUp` gives the gate and then up. */
import type { Block } from "../types.js";
import type { BlockKind } from "./kind.js";

export interface Mlp extends Block {
  kind: "mlp";
  width: number;
}

export const mlp: BlockKind<Mlp, "gateUp"> = {
  tensors: ({ width }, { act }) => ({ cheap: { result: act(width) } }),
  forward: () => [],
  finish: ({ t }) => [{ op: "swiglu", gateUp: t.gateUp, y: t.result }],
  backward: ({ t, d }) => [{ op: "swigluBackward", gateUp: t.gateUp, dy: d.result, dGateUp: d.gateUp }],
};
