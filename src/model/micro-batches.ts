/** Turns examples into flat lists of tokens with no padding, in which what examples share stands once. */
import { sum } from "../support/numbers.js";
import { clansOf } from "./prefixes.js";

export interface Example {
  prompt: readonly number[];
  completion: readonly number[];
  /** Which of the completion's tokens are trained. All, if absent. */
  mask?: readonly boolean[];
}

export interface MicroBatch {
  tokens: number[];
  positions: number[];
  /** `start, length, parent` for each segment, as the `attention` op takes them. */
  segments: number[];
  /** For each trained token: the row that predicts it, and the token. */
  targetRows: number[];
  targets: number[];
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

function addSegment(batch: MicroBatch, tokens: readonly number[], position: number, parent: number): number {
  batch.segments.push(batch.tokens.length, tokens.length, parent);
  tokens.forEach((token, i) => {
    batch.tokens.push(token);
    batch.positions.push(position + i);
  });
  return batch.segments.length / 3 - 1;
}

function addExample(batch: MicroBatch, example: Example, index: number, shared: number, parent: number): void {
  const { prompt, completion, mask } = example;
  const firstRow = batch.tokens.length + prompt.length - 1 - shared;
  batch.spans.push({ example: index, first: batch.targets.length, count: trainedTokens(example) });
  addSegment(batch, [...prompt.slice(shared), ...completion.slice(0, -1)], shared, parent);
  completion.forEach((token, i) => {
    if (mask && !mask[i]) return;
    batch.targetRows.push(firstRow + i);
    batch.targets.push(token);
  });
}

/** Rows are passed on in multiples of this, so that the rest of any tensor stays aligned. */
const ROW_UNIT = 8;

/**
 * Micro-batches of at most `capacity` tokens. A family stays together if it can fit in one. Otherwise each of its
 * micro-batches begins with the shared tokens, and passes them on to the next. Examples with no trained token are left
 * out.
 */
export function microBatches(examples: readonly Example[], capacity: number): MicroBatch[] {
  const batches: MicroBatch[] = [];
  const room = () => (batches.length > 0 ? capacity - batches.at(-1)!.tokens.length : 0);
  const begin = (inherited: number) => {
    if (inherited > 0) batches.at(-1)!.passedOn = inherited;
    batches.push({
      tokens: [],
      positions: [],
      segments: [],
      targetRows: [],
      targets: [],
      spans: [],
      inherited,
      passedOn: 0,
    });
  };
  const trained = [...examples.keys()].filter((index) => trainedTokens(examples[index]!) > 0);
  const clans = clansOf(trained, (index) => examples[index]!.prompt);
  for (const { members, shared } of clans.flatMap(({ families }) => families)) {
    const whole = shared + sum(members.map((index) => inputLength(examples[index]!) - shared));
    if (whole > room()) begin(0);
    let parent: number | undefined;
    for (const index of members) {
      const example = examples[index]!;
      const length = inputLength(example);
      if (length > capacity)
        throw new Error(`An example has ${length} tokens, and the memory plan allows ${capacity}.`);
      if (parent !== undefined && length - shared > room()) {
        begin(shared - (shared % ROW_UNIT));
        parent = undefined;
      }
      const batch = batches.at(-1)!;
      parent ??= shared > 0 ? addSegment(batch, example.prompt.slice(0, shared), 0, -1) : -1;
      addExample(batch, example, index, shared, parent);
    }
  }
  return batches;
}
