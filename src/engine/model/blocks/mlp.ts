/** The gated MLP. Its product `gateUp` gives the gate and then up. */
import type { Block } from "../types.js";
import type { BlockKind } from "./kind.js";

export interface Mlp extends Block {
  kind: "mlp";
  width: number;
  /** GELU in place of SiLU. */
  gelu?: boolean;
}

export const mlp: BlockKind<Mlp, "gateUp"> = {
  tensors: ({ width }, { act }) => ({ cheap: { result: act(width) } }),
  forward: () => [],
  finish: ({ t, block: { gelu } }) => [{ op: "swiglu", gelu, gateUp: t.gateUp, y: t.result }],
  backward: ({ t, d, block: { gelu } }) => [
    { op: "swigluBackward", gelu, gateUp: t.gateUp, dy: d.result, dGateUp: d.gateUp },
  ],
};
