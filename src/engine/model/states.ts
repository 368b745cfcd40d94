/** Places the blocks' tensors for a pass, and decides which of them the blocks share. */
import { type Layout, layoutBytes, type Place } from "../device/memory.js";
import type { Shape, Tensor } from "../device/tensor.js";
import { type BlockState, type Gradients, type States, type Tensors, TOKEN_ROWS } from "./activations.js";
import type { PerToken, Shapes } from "./blocks/kind.js";
import { kindOf } from "./blocks/table.js";
import { adaptedParts, blocksOf, mapValues, stackOf } from "./parts.js";
import type { Block, LoraShape } from "./types.js";
import type { ModelShape } from "./weights.js";

export interface StatesPlan {
  tokens: number;
  lora: LoraShape | undefined;
  /**
   * What lasts until a backward pass: `nothing`; each layer's `inputs` and low-rank activations, from which the rest is
   * computed again; every block's `kept` tensors; or `all`, with the cheap ones too.
   */
  keeps: "nothing" | "inputs" | "kept" | "all";
}

function perToken({ dtype }: ModelShape, rows: number): PerToken {
  return {
    act: (cols) => ({ dtype, rows, cols, ...TOKEN_ROWS }),
    floats: (cols) => ({ dtype: "f32", rows, cols, ...TOKEN_ROWS }),
  };
}

/** Gives one tensor to all who ask under the same key for the same shape, and a new one to each who gives no key. */
function sharing(place: Place) {
  const placed = new Map<string, Tensor>();
  const one = (shape: Shape, key: string | undefined): Tensor => {
    if (key === undefined) return place(shape);
    const full = `${key} ${shape.dtype} ${shape.rows} ${shape.cols}`;
    if (!placed.has(full)) placed.set(full, place(shape));
    return placed.get(full)!;
  };
  const all = (shapes: Shapes | undefined, key: string | undefined): Tensors =>
    mapValues(shapes ?? {}, ({ sharedAs, ...shape }, name) => one(shape, sharedAs ?? (key && `${key} ${name}`)));
  return { one, all };
}

/** The outputs of the products that take the normalised stream. */
function productShapes({ products: { out: _, ...inputs } }: Block, { act }: PerToken): Shapes {
  return mapValues(inputs, (projections) => act(stackOf(projections).rows));
}

/** What `out` gives, where a norm follows it. */
function unnormedShape({ postNorm }: Block, { floats }: PerToken): Shapes {
  return postNorm ? { unnormed: floats(postNorm.shape[0]!) } : {};
}

function lowShapes({ products }: Block, lora: LoraShape | undefined, { floats }: PerToken): Shapes {
  const shapes = mapValues(products, (each) => floats(lora ? adaptedParts(each, lora).length * lora.rank : 0));
  return Object.fromEntries(Object.entries(shapes).filter(([, { cols }]) => cols > 0));
}

/** Whether a token's result in the block depends on earlier tokens. */
export function mixesTokens(block: Block): boolean {
  return kindOf(block).cache !== undefined;
}

export function statesLayout(shape: ModelShape, { tokens, lora, keeps }: StatesPlan): Layout<States> {
  const { layers, hidden } = shape.architecture;
  const make = perToken(shape, tokens);
  const keepsAll = keeps === "all";
  const keepsKept = keepsAll || keeps === "kept";
  return (place) => {
    const { one, all } = sharing(place);
    const stream = (key?: string) => one(make.floats(hidden), key);
    const normed = one(make.act(hidden), "normed");
    const stateOf = (block: Block, position: number): BlockState => {
      const { kept, cheap, notes } = kindOf(block).tensors(block, make);
      return {
        input: stream(keepsKept || (keeps === "inputs" && position === 0) ? undefined : `stream ${position}`),
        kept: all(
          { ...productShapes(block, make), ...unnormedShape(block, make), ...kept },
          keepsKept ? undefined : block.kind,
        ),
        low: all(lowShapes(block, lora, make), keeps === "nothing" ? `low ${block.kind}` : undefined),
        cheap: keepsAll
          ? all({ ...cheap, normed: make.act(hidden) }, undefined)
          : { ...all(cheap, block.kind), normed },
        notes: keepsKept ? all(notes, undefined) : {},
        keepsAll,
      };
    };
    const blocks = layers.flatMap((layer) => layer.map(stateOf));
    return {
      blocks,
      normed,
      delta: place(make.act(hidden)),
      output: stream(keeps === "nothing" ? "stream 0" : undefined),
    };
  };
}

export function gradientsLayout(shape: ModelShape, { tokens, keeps }: StatesPlan): Layout<Gradients> {
  const { architecture } = shape;
  const { hidden } = architecture;
  const make = perToken(shape, tokens);
  return (place) => {
    const { all } = sharing(place);
    const blocks = blocksOf(architecture).map((block) => {
      const { gradients, carried } = kindOf(block).tensors(block, make);
      const { out } = block.products;
      const result: Shapes = out ? { result: make.act(stackOf(out).cols) } : {};
      const added: Shapes = block.postNorm || block.multiplier ? { added: make.act(hidden) } : {};
      return {
        d: all(
          { ...productShapes(block, make), ...unnormedShape(block, make), ...added, ...result, ...gradients },
          block.kind,
        ),
        carried: keeps === "inputs" ? {} : all(carried, undefined),
      };
    });
    const [stream, rounded, normed] = [place(make.floats(hidden)), place(make.act(hidden)), place(make.act(hidden))];
    return { blocks, stream, rounded, normed };
  };
}

/** What sampling keeps of earlier tokens, for each block. */
export function cacheLayout(
  shape: ModelShape,
  { pages, slots = 0 }: { pages: number; slots?: number },
): Layout<Tensors[]> {
  const shapes = blocksOf(shape.architecture).map(
    (block) => kindOf(block).cache?.(block, shape.dtype, { pages, slots }) ?? {},
  );
  return (place) => {
    const { all } = sharing(place);
    return shapes.map((each) => all(each, undefined));
  };
}

/** The bytes of one sequence's state in all recurrent blocks, which is 0 if there are none. */
export function slotBytes(shape: ModelShape): number {
  return layoutBytes(cacheLayout(shape, { pages: 0, slots: 1 }));
}
