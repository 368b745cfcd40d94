/** A layer's seven projections run as four matrix products: those that share an input are stacked. */
import { type Architecture, type Projection, projectionShape } from "./types.js";

const STACKS = {
  qkv: ["q_proj", "k_proj", "v_proj"],
  out: ["o_proj"],
  gateUp: ["gate_proj", "up_proj"],
  down: ["down_proj"],
} as const satisfies Record<string, Projection[]>;

export type LinearName = keyof typeof STACKS;

export interface Stack {
  rows: number;
  cols: number;
  /** Each projection, and the output rows that are its own. */
  parts: { projection: Projection; first: number; rows: number }[];
}

export function stackOf(architecture: Architecture, name: LinearName): Stack {
  let end = 0;
  const parts = STACKS[name].map((projection) => {
    const { rows } = projectionShape(architecture, projection);
    end += rows;
    return { projection, first: end - rows, rows };
  });
  return { rows: end, cols: projectionShape(architecture, STACKS[name][0]).cols, parts };
}

export const LINEARS = Object.keys(STACKS) as LinearName[];

export function perLinear<T>(make: (name: LinearName) => T): Record<LinearName, T> {
  return Object.fromEntries(LINEARS.map((name) => [name, make(name)])) as Record<LinearName, T>;
}
