/** Samples from one policy. Whoever is waiting is batched together. */
import { setImmediate, setTimeout } from "node:timers/promises";
import { InputError } from "../../support/errors.js";
import { type StreamKey, streamWords } from "../../support/random.js";
import type { Precision } from "../device/open.js";
import type { Adapter } from "../model/adapter.js";
import { precisionOf } from "../model/weights.js";
import { Choice, type ChoiceOptions, checkChoice, type TopLogProbs } from "./choice.js";
import type { DecodeRow, Decoder } from "./decoder.js";
import { Scheduler } from "./scheduler.js";

export interface SampleRequest extends ChoiceOptions {
  prompt: readonly number[];
  maxNewTokens: number;
  /** 0 is greedy. */
  temperature: number;
  /** The same key gives the same random numbers. */
  key: StreamKey;
  /**
   * Names the episode that this is a turn of. A turn whose prompt extends the earlier prompt and its sampled tokens may
   * reuse their KV cache. Turns come one after another, and `release` ends the episode. It never changes a result.
   */
  episode?: object;
  /** Frees the request's place in the batch, and rejects it with the signal's reason. */
  signal?: AbortSignal;
  /** Called with the new tokens after each decode call, the last included. If it throws, the request fails. */
  onTokens?(tokens: number[], logProbs: number[], topLogProbs?: TopLogProbs[]): void;
}

export interface Sampled {
  /** Ends with the stop token, if one was sampled. */
  tokens: number[];
  /** At the sampling temperature, or at 1 when greedy. */
  logProbs: number[];
  /** One for each token, if the request asked for any. */
  topLogProbs?: TopLogProbs[];
  finishReason: "stop" | "length";
}

/** Anything that turns prompts into tokens as `Sampler` does. */
export type TokenSampler = Pick<Sampler, "sample" | "release" | "maxPositions"> & Partial<Pick<Sampler, "precision">>;

/** One bad request must not fail the others in its batch. */
export function checkRequest(request: SampleRequest, vocab: number, positions: number): void {
  const { prompt, maxNewTokens, temperature } = request;
  checkChoice(request, vocab);
  if (prompt.length === 0) throw new InputError("The prompt has no tokens.");
  if (!prompt.every((token) => Number.isInteger(token) && token >= 0 && token < vocab)) {
    throw new InputError(`The prompt has a token outside the model's vocabulary of ${vocab}.`);
  }
  if (!Number.isInteger(maxNewTokens) || maxNewTokens < 1) throw new InputError("maxNewTokens must be 1 or more.");
  if (!(temperature >= 0 && temperature <= 1e6)) throw new InputError("The temperature must be from 0 to 1e6.");
  if (prompt.length + maxNewTokens > positions) {
    throw new InputError(
      `A prompt of ${prompt.length} tokens and ${maxNewTokens} new ones exceed the limit of ${positions}.`,
    );
  }
}

interface Pending extends DecodeRow, Pick<SampleRequest, "onTokens"> {
  /** How many tokens `onTokens` has been given. */
  streamed: number;
  isCancelled: boolean;
  resolve(sampled: Sampled): void;
  reject(error: unknown): void;
}

/** How long a new request may go unseen while every row waits for its mask. */
const LOOK_AGAIN_MS = 5;

const isLate = ({ row }: { row: Pending }) => row.choice?.isLate;

export class Sampler {
  readonly #scheduler: Scheduler<Pending>;
  #isRunning = false;

  constructor(
    readonly decoder: Decoder,
    readonly adapter: Adapter | undefined,
    /** Whether it keeps its activations for training. */
    readonly keeps = false,
  ) {
    this.#scheduler = new Scheduler(decoder.plan);
  }

  get maxPositions(): number {
    return this.decoder.model.architecture.maxPositions;
  }

  get precision(): Precision {
    return precisionOf(this.decoder.model);
  }

  async sample(request: SampleRequest): Promise<Sampled> {
    const { vocab } = this.decoder.model.architecture;
    checkRequest(request, vocab, this.decoder.model.positions);
    const { maxNewTokens, temperature, episode, signal, onTokens } = request;
    signal?.throwIfAborted();
    let abort!: () => void;
    let choice: Choice | undefined;
    return new Promise<Sampled>((resolve, reject) => {
      choice = Choice.of(request, vocab, (error) => this.#cancel(row, error));
      const row: Pending = {
        choice,
        // It is copied, as a caller may append its next turn to the same array.
        prompt: [...request.prompt],
        key: streamWords(request.key),
        maxNewTokens,
        temperature,
        episode,
        onTokens,
        tokens: [],
        logProbs: [],
        streamed: 0,
        isCancelled: false,
        resolve,
        reject,
      };
      this.#scheduler.add(row);
      abort = () => this.#cancel(row, signal?.reason);
      signal?.addEventListener("abort", abort);
      if (this.#isRunning) return;
      this.#isRunning = true;
      void this.decoder.workspace.use((isIntact) => this.#drain(isIntact), this);
    }).finally(() => {
      signal?.removeEventListener("abort", abort);
      choice?.close();
    });
  }

  /** Ends an episode, and frees its pages. Those of one that is never released are taken when others need them. */
  release(episode: object): void {
    this.#scheduler.release(episode);
  }

  #cancel(row: Pending, reason: unknown): void {
    row.isCancelled = true;
    this.#scheduler.cancel(row);
    row.reject(reason);
  }

  #stream(row: Pending): void {
    if (!row.onTokens || row.isCancelled) return;
    const from = row.streamed;
    row.streamed = row.tokens.length;
    try {
      row.onTokens(row.tokens.slice(from), row.logProbs.slice(from), row.choice?.top?.slice(from));
    } catch (error) {
      this.#cancel(row, error);
    }
  }

  /**
   * Gives up the workspace once no row is left, though episodes may be parked: their tools may be waiting to use it.
   * If anything else has used it since, those episodes are filled again.
   */
  async #drain(isIntact: boolean): Promise<void> {
    const { decoder, adapter, keeps } = this;
    const scheduler = this.#scheduler;
    try {
      if (!isIntact) scheduler.invalidate();
      // Lets callers who ask together all arrive, so the order of admission does not depend on timing.
      await setImmediate();
      while (!scheduler.isIdle) {
        const { waves, rows: all } = scheduler.next();
        for (const fills of waves) await decoder.fill(adapter, fills, keeps);
        // A row whose mask is slow in coming sits out, and keeps its pages.
        const rows = all.some(isLate) ? all.filter((each) => !isLate(each)) : all;
        if (rows.length === 0) {
          await Promise.race([setTimeout(LOOK_AGAIN_MS), ...all.map(({ row }) => row.choice?.pending)]);
          continue;
        }
        const finished = await decoder.decode(adapter, rows, keeps);
        for (const { row } of rows) this.#stream(row);
        scheduler.retire(finished);
        // Callers go on only at the next `await`, so they decode their text and score it while the next round runs.
        for (const { tokens, logProbs, choice, resolve } of finished) {
          const finishReason = decoder.stopTokens.includes(tokens.at(-1)!) ? "stop" : "length";
          resolve({ tokens, logProbs, ...(choice?.top && { topLogProbs: choice.top }), finishReason });
        }
        // An episode whose tool answers at once keeps its place in the batch.
        if (finished.some(({ episode }) => episode)) await setImmediate();
      }
    } catch (error) {
      decoder.kept?.forget();
      for (const row of scheduler.clear()) row.reject(error);
    } finally {
      this.#isRunning = false;
    }
  }
}
