/** Sequences that an ONNX graph decodes together. Their keys and values are padded on the left to one length. */
import { attentionsOf } from "../../engine/model/blocks/attention.js";
import type { Architecture } from "../../engine/model/types.js";
import { largest } from "../../support/numbers.js";
import type { Session, Tensor } from "./runtime.js";

/** A prompt is fed in parts of this size, which bounds the memory of its attention scores. */
const FILL_TOKENS = 256;

function integers(values: readonly number[], dims: readonly number[]): Tensor {
  return { data: BigInt64Array.from(values, BigInt), dims };
}

export class Batch {
  private constructor(
    private readonly session: Session,
    private readonly architecture: Architecture,
    /** How many tokens each row has been fed. */
    private lengths: readonly number[],
    /** `[rows, kvHeads, longest length, headDim]`, by names such as `0.key`. */
    private readonly cache: Map<string, Float32Array>,
  ) {}

  /** A batch of one row that has been fed `tokens`. */
  static async of(session: Session, architecture: Architecture, tokens: readonly number[]): Promise<Batch> {
    const names = Array.from({ length: architecture.layers.length }, (_, layer) => [
      `${layer}.key`,
      `${layer}.value`,
    ]).flat();
    const batch = new Batch(session, architecture, [0], new Map(names.map((name) => [name, new Float32Array(0)])));
    for (let first = 0; first < tokens.length; first += FILL_TOKENS) {
      await batch.feed([tokens.slice(first, first + FILL_TOKENS)]);
    }
    return batch;
  }

  /** A new batch of one or more rows of others. */
  static join(rows: readonly { batch: Batch; index: number }[]): Batch {
    const { session, architecture, cache } = rows[0]!.batch;
    const { kvHeads, headDim } = attentionsOf(architecture)[0]!;
    const lengths = rows.map(({ batch, index }) => batch.lengths[index]!);
    const span = largest(lengths) * headDim;
    const gathered = (name: string) => {
      const values = new Float32Array(rows.length * kvHeads * span);
      for (const [row, { batch, index }] of rows.entries()) {
        const [own, ownSpan, count] = [
          batch.cache.get(name)!,
          largest(batch.lengths) * headDim,
          lengths[row]! * headDim,
        ];
        for (let head = 1; head <= kvHeads; head++) {
          const end = (index * kvHeads + head) * ownSpan;
          values.set(own.subarray(end - count, end), (row * kvHeads + head) * span - count);
        }
      }
      return values;
    };
    return new Batch(session, architecture, lengths, new Map([...cache.keys()].map((name) => [name, gathered(name)])));
  }

  /** Feeds each row the same number of tokens, and gives each row's logits for the token after them. */
  async feed(tokens: readonly (readonly number[])[]): Promise<Float32Array[]> {
    const { vocab } = this.architecture;
    const { kvHeads, headDim } = attentionsOf(this.architecture)[0]!;
    const [rows, count, past] = [tokens.length, tokens[0]!.length, largest(this.lengths)];
    const mask = this.lengths.flatMap((length) =>
      Array.from({ length: past + count }, (_, i) => Number(i >= past - length)),
    );
    const positions = this.lengths.flatMap((length) => Array.from({ length: count }, (_, i) => length + i));
    const inputs: Record<string, Tensor> = {
      input_ids: integers(tokens.flat(), [rows, count]),
      attention_mask: integers(mask, [rows, past + count]),
      position_ids: integers(positions, [rows, count]),
      num_logits_to_keep: integers([1], []),
    };
    for (const [name, data] of this.cache)
      inputs[`past_key_values.${name}`] = { data, dims: [rows, kvHeads, past, headDim] };
    const outputs = await this.session.run(inputs);
    for (const name of this.cache.keys()) this.cache.set(name, outputs[`present.${name}`]!.data as Float32Array);
    this.lengths = this.lengths.map((length) => length + count);
    // Some graphs give logits for every token.
    const logits = outputs.logits!.data as Float32Array;
    const span = logits.length / rows;
    return tokens.map((_, row) => logits.subarray((row + 1) * span - vocab, (row + 1) * span));
  }
}
