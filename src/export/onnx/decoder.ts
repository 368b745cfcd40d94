/**
 * The transformer as an ONNX graph with a KV cache, under the names that Transformers.js feeds. Attention is spelled out
 * in standard operators: ONNX Runtime's fused one assumes padding on the right, and Transformers.js pads on the left.
 */
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import type { Architecture, Block, Projection, Vector } from "../../engine/model/types.js";
import { ELEMENTS, type Graph } from "./proto.js";
import type { GraphWeights } from "./weights.js";

/** Added to the score of a key that a query may not see. It is finite, so a padded query gives no NaN. */
const HIDDEN_SCORE = -1e30;
const END = Number.MAX_SAFE_INTEGER;
const EMBEDDING = "model.embed_tokens";

export function buildDecoder(graph: Graph, weights: GraphWeights, architecture: Architecture): void {
  const { hidden, vocab } = architecture;
  const { heads, kvHeads, headDim, rope } = attentionsOf(architecture)[0]!;
  const op = graph.op.bind(graph);
  const ints = graph.ints.bind(graph);
  const reshape = (x: string, shape: number[]) => op("Reshape", [x, ints(shape)]);
  const unsqueeze = (x: string, axes: number[]) => op("Unsqueeze", [x, ints(axes)]);
  const slice = (x: string, axis: number, from: string, to: string) => op("Slice", [x, from, to, ints([axis])]);
  const project = (x: string, projection: Projection | undefined) => weights.linear(x, projection!.name);
  const width = (x: string) => op("Gather", [op("Shape", [x]), ints(1)]);

  const ids = graph.input("input_ids", "int64", ["batch_size", "sequence_length"]);
  const isToken = graph.input("attention_mask", "int64", ["batch_size", "total_sequence_length"]);
  const positions = graph.input("position_ids", "int64", ["batch_size", "sequence_length"]);
  const kept = graph.input("num_logits_to_keep", "int64", []);

  /** `[batch, sequence, ...sizes]`. Between attention blocks, the tokens of all rows are one list. */
  const perToken = (...sizes: number[]) => op("Concat", [op("Shape", [ids]), ints(sizes)], { axis: 0 });
  const [queryShape, keyShape] = [perToken(heads, headDim), perToken(kvHeads, headDim)];

  // [batch, 1, sequence, headDim]. Each angle stands twice, and the sines of the first half are negated.
  const { frequencies } = rope;
  const steps = unsqueeze(op("Cast", [positions], { to: ELEMENTS.float }), [1, 3]);
  const angles = op("Mul", [steps, graph.floats([...frequencies.map((each) => -each), ...frequencies])]);
  const [cosines, sines] = [op("Cos", [angles]), op("Sin", [angles])];

  // [batch, 1, group × sequence, total]: the queries of all the heads that share a key head are one matrix.
  const total = width(isToken);
  const keys = op("Range", [ints(0), total, ints(1)]);
  const queries = unsqueeze(op("Range", [op("Sub", [total, width(ids)]), total, ints(1)]), [1]);
  const isEarlier = op("LessOrEqual", [keys, op("Tile", [queries, ints([heads / kvHeads, 1])])]);
  const isSeen = op("And", [isEarlier, unsqueeze(op("Cast", [isToken], { to: ELEMENTS.bool }), [1, 2])]);
  const mask = op("Where", [isSeen, graph.floats(0), graph.floats(HIDDEN_SCORE)]);

  function norm(x: string, gains: Vector): string {
    const meanSquare = op("ReduceMean", [op("Pow", [x, graph.floats(2)])], { axes: [-1] });
    const root = op("Sqrt", [op("Add", [meanSquare, graph.floats(architecture.normEps)])]);
    return op("Mul", [op("Div", [x, root]), gains.name]);
  }

  function rotate(x: string): string {
    const middle = ints([headDim / 2]);
    const swapped = op("Concat", [slice(x, 3, middle, ints([END])), slice(x, 3, ints([0]), middle)], { axis: 3 });
    return op("Add", [op("Mul", [x, cosines]), op("Mul", [swapped, sines])]);
  }

  /** Appends to a layer's cache, and gives all of it. */
  function cached(name: string, x: string): string {
    const past = graph.input(`past_key_values.${name}`, "float", [
      "batch_size",
      kvHeads,
      "past_sequence_length",
      headDim,
    ]);
    const present = op("Concat", [past, x], { axis: 2 });
    graph.output(`present.${name}`, present, ["batch_size", kvHeads, "total_sequence_length", headDim]);
    return present;
  }

  function attention(x: string, { products: { qkv, out }, vectors }: Block, layer: number): string {
    /** `[batch, heads, sequence, headDim]` */
    const split = (part: number, shape: string) => {
      const byHead = op("Reshape", [project(x, qkv![part]), shape]);
      const gains = vectors?.gains?.[part];
      const normed = gains ? norm(byHead, gains) : byHead;
      return op("Transpose", [normed], { perm: [0, 2, 1, 3] });
    };
    const q = reshape(rotate(split(0, queryShape)), [0, kvHeads, -1, headDim]);
    const k = cached(`${layer}.key`, rotate(split(1, keyShape)));
    const v = cached(`${layer}.value`, split(2, keyShape));
    const products = op("MatMul", [q, op("Transpose", [k], { perm: [0, 1, 3, 2] })]);
    const scores = op("Add", [op("Mul", [products, graph.floats(headDim ** -0.5)]), mask]);
    const mixed = reshape(op("MatMul", [op("Softmax", [scores], { axis: -1 }), v]), [0, heads, -1, headDim]);
    const merged = reshape(op("Transpose", [mixed], { perm: [0, 2, 1, 3] }), [-1, heads * headDim]);
    return project(merged, out![0]);
  }

  function mlp(x: string, { products: { gateUp, out } }: Block): string {
    const [gate, up] = [project(x, gateUp![0]), project(x, gateUp![1])];
    return project(op("Mul", [op("Mul", [gate, op("Sigmoid", [gate])]), up]), out![0]);
  }

  let stream = weights.rows(reshape(ids, [-1]), EMBEDDING);
  for (const [layer, blocks] of architecture.layers.entries()) {
    for (const block of blocks) {
      const x = norm(stream, block.norm!);
      stream = op("Add", [stream, block.kind === "mlp" ? mlp(x, block) : attention(x, block, layer)]);
    }
  }

  // The head runs on each row's last `num_logits_to_keep` tokens, and on all of them if that is 0.
  const last = slice(op("Reshape", [stream, perToken(hidden)]), 1, unsqueeze(op("Neg", [kept]), [0]), ints([END]));
  const head = architecture.tiedEmbeddings ? EMBEDDING : "lm_head";
  const logits = weights.linear(norm(reshape(last, [-1, hidden]), architecture.finalNorm), head);
  const shape = op("Concat", [op("Shape", [last], { end: 2 }), ints([vocab])], { axis: 0 });
  graph.output("logits", op("Reshape", [logits, shape]), ["batch_size", "kept_length", vocab]);
}
