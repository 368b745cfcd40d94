/** Turns examples into flat lists of tokens with no padding, in which what examples share stands once. */
import { sum } from "../../support/numbers.js";
import { type Clan, clansOf, type Family } from "./prefixes.js";

export interface Example {
  prompt: readonly number[];
  completion: readonly number[];
  /** Which of the completion's tokens are trained. All, if absent. */
  mask?: readonly boolean[];
}

export interface MicroBatch {
  tokens: Int32Array;
  positions: Int32Array;
  /** `start, length, parent` for each segment, as the `attention` op takes them. */
  segments: number[];
  /** For each trained token: the row that predicts it, and the token. */
  targetRows: Int32Array;
  targets: Int32Array;
  /** The examples inside, by their index, and where their trained tokens lie among the targets. */
  spans: { example: number; first: number; count: number }[];
  /** The first rows that are the same as in the micro-batch before, and as in the one after. */
  inherited: number;
  passedOn: number;
}

export function trainedTokens({ completion, mask }: Example): number {
  return mask ? mask.filter(Boolean).length : completion.length;
}

/** The last token predicts nothing, so it is no input. */
function inputLength({ prompt, completion }: Example): number {
  return prompt.length + completion.length - 1;
}

/** Lengthens a list within its buffer, and gives the new part. The device waits while lists are made, and pushing is slow. */
function extend(batch: MicroBatch, list: "tokens" | "positions" | "targetRows" | "targets", count: number): Int32Array {
  const { buffer, length } = batch[list];
  batch[list] = new Int32Array(buffer, 0, length + count);
  return batch[list].subarray(length);
}

function addSegment(batch: MicroBatch, tokens: readonly number[], position: number, parent: number): number {
  batch.segments.push(batch.tokens.length, tokens.length, parent);
  extend(batch, "tokens", tokens.length).set(tokens);
  const positions = extend(batch, "positions", tokens.length);
  for (let i = 0; i < tokens.length; i++) positions[i] = position + i;
  return batch.segments.length / 3 - 1;
}

function addExample(batch: MicroBatch, example: Example, index: number, shared: number, parent: number): void {
  const { prompt, completion, mask } = example;
  const firstRow = batch.tokens.length + prompt.length - 1 - shared;
  const count = trainedTokens(example);
  batch.spans.push({ example: index, first: batch.targets.length, count });
  addSegment(batch, prompt.slice(shared).concat(completion.slice(0, -1)), shared, parent);
  const [targetRows, targets] = [extend(batch, "targetRows", count), extend(batch, "targets", count)];
  for (let i = 0, at = 0; i < completion.length; i++) {
    if (mask && !mask[i]) continue;
    targetRows[at] = firstRow + i;
    targets[at++] = completion[i]!;
  }
}

/** Rows are passed on in multiples of this, so that the rest of any tensor stays aligned. */
export const ROW_UNIT = 8;

/** A prefix that examples share, and its segment in the latest micro-batch that has it. */
interface Prefix {
  length: number;
  batch?: MicroBatch;
  segment?: number;
}

/** Fills micro-batches in turn. A prefix that is passed on must be a micro-batch's first rows. */
class Packer {
  readonly batches: MicroBatch[] = [];

  constructor(
    readonly examples: readonly Example[],
    readonly capacity: number,
  ) {}

  addClan({ families, shared }: Clan<number>): void {
    if (shared > 0 && shared + sum(families.map((family) => this.#rowsOf(family) - shared)) > this.#room)
      this.#begin(0);
    const outer: Prefix = { length: shared };
    for (const family of families) {
      const present = outer.batch ? shared : 0;
      const isEmpty = this.#room === this.capacity;
      if (!isEmpty && this.#rowsOf(family) - present > this.#room) this.#begin(present);
      const inner: Prefix = { length: family.shared };
      for (const index of family.members) this.#addMember(index, outer, inner);
    }
  }

  get #room(): number {
    return this.batches.length > 0 ? this.capacity - this.batches.at(-1)!.tokens.length : 0;
  }

  #rowsOf({ members, shared }: Family<number>): number {
    return shared + sum(members.map((index) => inputLength(this.examples[index]!) - shared));
  }

  #addMember(index: number, outer: Prefix, inner: Prefix): void {
    const example = this.examples[index]!;
    const length = inputLength(example);
    if (length > this.capacity) {
      throw new Error(`An example has ${length} tokens, and the memory plan allows ${this.capacity}.`);
    }
    if (inner.batch && length - inner.length > this.#room) this.#begin(inner.length);
    const batch = this.batches.at(-1)!;
    let [position, parent] = [0, -1];
    for (const prefix of [outer, inner]) {
      if (prefix.batch !== batch) {
        const tokens = example.prompt.slice(position, prefix.length);
        prefix.segment = tokens.length > 0 ? addSegment(batch, tokens, position, parent) : parent;
        prefix.batch = batch;
      }
      [position, parent] = [prefix.length, prefix.segment!];
    }
    addExample(batch, example, index, position, parent);
  }

  /** Starts a micro-batch whose first `shared` rows will be those of the one before. */
  #begin(shared: number): void {
    const inherited = shared - (shared % ROW_UNIT);
    if (inherited > 0) this.batches.at(-1)!.passedOn = inherited;
    const list = () => new Int32Array(this.capacity).subarray(0, 0);
    const lists = { tokens: list(), positions: list(), targetRows: list(), targets: list() };
    this.batches.push({ ...lists, segments: [], spans: [], inherited, passedOn: 0 });
  }
}

/**
 * Micro-batches of at most `capacity` tokens. A family, or a clan with its long prefix, stays together if it can fit in
 * one. Otherwise each of its micro-batches begins with the shared tokens, and passes them on to the next. Examples with
 * no trained token are left out.
 */
export function microBatches(examples: readonly Example[], capacity: number): MicroBatch[] {
  const trained = [...examples.keys()].filter((index) => trainedTokens(examples[index]!) > 0);
  const packer = new Packer(examples, Math.min(capacity, sum(trained.map((index) => inputLength(examples[index]!)))));
  for (const clan of clansOf(trained, (index) => examples[index]!.prompt)) packer.addClan(clan);
  return packer.batches;
}
