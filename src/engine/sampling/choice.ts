/** What a request may ask of the choice of each token, beside its temperature, and what that comes to at each step. */
import { InputError } from "../../support/errors.js";

/** The tokens that may come next in one reply. */
export interface Matcher {
  /** Takes the reply's latest token, or none at its start. Gives a mask as the `sample` op takes it, or none for any token. */
  next(token?: number): Promise<Int32Array | undefined>;
  /** Whether a mask that is asked for now may take longer than a decode step. */
  readonly isSlow: boolean;
  close(): void;
}

/** Limits replies to a grammar. */
export interface Constraint {
  start(prompt: readonly number[], vocab: number): Matcher;
}

/**
 * They apply in the order of `transformers`: the bias, the penalties, the constraint, the temperature, `topK`, `topP`
 * and `minP`. None of them changes a reported log-probability, which is always the model's own at the temperature.
 */
export interface ChoiceOptions {
  /** By token id, what is added to its logit. */
  logitBias?: ReadonlyMap<number, number>;
  /** Above 0. Divides the positive logits of the prompt's and the reply's tokens, and multiplies the negative ones. */
  repetitionPenalty?: number;
  /** Is taken from a token's logit for each time that the reply has it. */
  frequencyPenalty?: number;
  /** Is taken from a token's logit once, if the reply has it. */
  presencePenalty?: number;
  constraint?: Constraint;
  /** Keeps this many of the likeliest tokens, and any that tie with the last. 0 keeps all. */
  topK?: number;
  /** From 0 to 1. Keeps the fewest likeliest tokens that have this much probability together. */
  topP?: number;
  /** From 0 to 1. Keeps the tokens that are at least this likely, relative to the likeliest. */
  minP?: number;
  /** How many of the likeliest tokens to report at each position, up to `MOST_TOP_LOG_PROBS`. */
  topLogProbs?: number;
}

export const MOST_TOP_LOG_PROBS = 20;

/** The likeliest tokens at one position, likeliest first. */
export type TopLogProbs = { token: number; logProb: number }[];

/** The value that changes nothing, then the least and the most. Within these, finite logits stay finite. */
const RANGES = {
  repetitionPenalty: [1, 1e-6, 1e6],
  frequencyPenalty: [0, -100, 100],
  presencePenalty: [0, -100, 100],
  topK: [0, 0, Number.MAX_SAFE_INTEGER],
  topP: [1, 0, 1],
  minP: [0, 0, 1],
  topLogProbs: [0, 0, MOST_TOP_LOG_PROBS],
} as const;
const NAMES = Object.keys(RANGES) as (keyof typeof RANGES)[];
const MOST_BIAS = 100;

export function checkChoice(options: ChoiceOptions, vocab: number): void {
  for (const name of NAMES) {
    const [neutral, least, most] = RANGES[name];
    const value = options[name] ?? neutral;
    const isCount = name === "topK" || name === "topLogProbs";
    if (value >= least && value <= most && (!isCount || Number.isInteger(value))) continue;
    throw new InputError(`${name} must be ${isCount ? "a whole number " : ""}from ${least} to ${most}.`);
  }
  for (const [token, bias] of options.logitBias ?? []) {
    if (!(Number.isInteger(token) && token >= 0 && token < vocab)) {
      throw new InputError(`logitBias has the token ${token}, which is outside the model's vocabulary of ${vocab}.`);
    }
    if (!(Math.abs(bias) <= MOST_BIAS))
      throw new InputError(`A logit bias must be from -${MOST_BIAS} to ${MOST_BIAS}.`);
  }
}

/** One row of the `sample` op's steering. */
export interface Steer {
  /** Four numbers for each edit. */
  edits: ArrayLike<number>;
  mask?: Int32Array;
  topK: number;
  topP: number;
  minP: number;
}

/** One reply's steering, which follows its tokens. */
export class Choice implements Steer {
  readonly topK: number;
  readonly topP: number;
  readonly minP: number;
  readonly topCount: number;
  /** One for each token so far, if any are asked for. */
  readonly top: TopLogProbs[] | undefined;
  mask: Int32Array | undefined;
  /** Set until `mask` is that of the next token. It never rejects. */
  pending: Promise<void> | undefined;
  readonly #options: ChoiceOptions;
  readonly #matcher: Matcher | undefined;
  readonly #onFailure: (error: unknown) => void;
  /** Each edited token's place in `#edits`, and how often the reply has it. */
  readonly #edited = new Map<number, { at: number; count: number }>();
  #edits = new Float32Array(0);
  #isSlow = false;

  /** Undefined if the request asks for nothing. Otherwise it must be closed. `onFailure` must end the reply. */
  static of(
    request: ChoiceOptions & { prompt: readonly number[] },
    vocab: number,
    onFailure: (error: unknown) => void,
  ): Choice | undefined {
    const isPlain = NAMES.every((name) => (request[name] ?? RANGES[name][0]) === RANGES[name][0]);
    return isPlain && !request.logitBias?.size && !request.constraint
      ? undefined
      : new Choice(request, vocab, onFailure);
  }

  private constructor(...[request, vocab, onFailure]: Parameters<typeof Choice.of>) {
    const { prompt, logitBias = [], repetitionPenalty = 1, topK = 0, topP = 1, minP = 0, topLogProbs = 0 } = request;
    this.topK = Math.min(topK, vocab);
    this.topP = topP;
    this.minP = minP;
    this.topCount = Math.min(topLogProbs, vocab);
    this.top = topLogProbs > 0 ? [] : undefined;
    this.#options = { ...request };
    this.#onFailure = onFailure;
    for (const [token, bias] of logitBias) this.#edit(token, 1, bias);
    if (repetitionPenalty !== 1) for (const token of prompt) this.#edit(token, 2, repetitionPenalty);
    this.#matcher = request.constraint?.start(prompt, vocab);
    this.#askForMask();
  }

  get edits(): Float32Array {
    return this.#edits.subarray(0, 4 * this.#edited.size);
  }

  /** Whether its batch had better go on without it for now. */
  get isLate(): boolean {
    return this.pending !== undefined && this.#isSlow;
  }

  /** Takes the token that was drawn. */
  advance(token: number): void {
    const { repetitionPenalty = 1, frequencyPenalty = 0, presencePenalty = 0 } = this.#options;
    if (repetitionPenalty !== 1 || frequencyPenalty !== 0 || presencePenalty !== 0) {
      const edited = this.#edit(token, 2, repetitionPenalty);
      this.#edit(token, 3, ++edited.count * frequencyPenalty + presencePenalty);
    }
    this.#askForMask(token);
  }

  close(): void {
    this.#matcher?.close();
  }

  #askForMask(token?: number): void {
    if (!this.#matcher) return;
    this.#isSlow = this.#matcher.isSlow;
    const settle = (mask: unknown) => {
      this.mask = mask instanceof Int32Array ? mask : undefined;
      this.pending = undefined;
    };
    this.pending = this.#matcher.next(token).catch(this.#onFailure).then(settle);
  }

  #edit(token: number, column: number, value: number): { count: number } {
    let edited = this.#edited.get(token);
    if (!edited) {
      edited = { at: 4 * this.#edited.size, count: 0 };
      this.#edited.set(token, edited);
      if (edited.at === this.#edits.length) {
        const larger = new Float32Array(2 * edited.at + 64);
        larger.set(this.#edits);
        this.#edits = larger;
      }
      this.#edits.set([token, 0, 1, 0], edited.at);
    }
    this.#edits[edited.at + column] = value;
    return edited;
  }
}
