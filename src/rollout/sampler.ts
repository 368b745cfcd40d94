/** Samples from one policy. Whoever is waiting is batched together. */
import { setImmediate } from "node:timers/promises";
import type { Adapter } from "../model/adapter.js";
import { InputError } from "../support/errors.js";
import { type StreamKey, streamWords } from "../support/random.js";
import type { DecodeRow, Decoder } from "./decoder.js";
import { Scheduler } from "./scheduler.js";

export interface SampleRequest {
  prompt: readonly number[];
  maxNewTokens: number;
  /** 0 is greedy. Otherwise tokens come from the whole distribution, with no top-k or top-p. */
  temperature: number;
  /** The same key gives the same random numbers. */
  key: StreamKey;
  /**
   * Names the episode that this is a turn of. A turn whose prompt extends the earlier prompt and its sampled tokens may
   * reuse their KV cache. Turns come one after another, and `release` ends the episode. It never changes a result.
   */
  episode?: object;
}

export interface Sampled {
  /** Ends with the stop token, if one was sampled. */
  tokens: number[];
  /** At the sampling temperature, or at 1 when greedy. */
  logProbs: number[];
  finishReason: "stop" | "length";
}

interface Pending extends DecodeRow {
  resolve(sampled: Sampled): void;
  reject(error: unknown): void;
}

export class Sampler {
  readonly #scheduler: Scheduler<Pending>;
  #isRunning = false;

  constructor(
    readonly decoder: Decoder,
    readonly adapter: Adapter | undefined,
  ) {
    this.#scheduler = new Scheduler(decoder.plan);
  }

  sample(request: SampleRequest): Promise<Sampled> {
    return new Promise((resolve, reject) => {
      this.#check(request);
      this.#scheduler.add({ ...request, key: streamWords(request.key), tokens: [], logProbs: [], resolve, reject });
      if (this.#isRunning) return;
      this.#isRunning = true;
      void this.decoder.workspace.use(() => this.#drain());
    });
  }

  /** Ends an episode. Nothing is kept between turns, so there is nothing to free. */
  release(_episode: object): void {}

  /** One bad request must not fail the others in its batch. */
  #check({ prompt, maxNewTokens, temperature }: SampleRequest): void {
    const { positions, architecture } = this.decoder.model;
    if (prompt.length === 0) throw new InputError("The prompt has no tokens.");
    if (!prompt.every((token) => Number.isInteger(token) && token >= 0 && token < architecture.vocab)) {
      throw new InputError(`The prompt has a token outside the model's vocabulary of ${architecture.vocab}.`);
    }
    if (!Number.isInteger(maxNewTokens) || maxNewTokens < 1) throw new InputError("maxNewTokens must be 1 or more.");
    if (!(temperature >= 0 && temperature <= 1e6)) throw new InputError("The temperature must be from 0 to 1e6.");
    if (prompt.length + maxNewTokens > positions) {
      throw new InputError(
        `A prompt of ${prompt.length} tokens and ${maxNewTokens} new ones exceed the limit of ${positions}.`,
      );
    }
  }

  /** The cache is forgotten once no row is left, so it never outlives the adapter's values. */
  async #drain(): Promise<void> {
    const { decoder, adapter } = this;
    const scheduler = this.#scheduler;
    try {
      // Lets callers who ask together all arrive, so the order of admission does not depend on timing.
      await setImmediate();
      while (!scheduler.isIdle) {
        const round = scheduler.next();
        await decoder.fill(adapter, round.prefixes);
        await decoder.fill(adapter, round.tails);
        const finished = await decoder.decode(adapter, round.rows);
        scheduler.retire(finished);
        for (const { tokens, logProbs, resolve } of finished) {
          resolve({ tokens, logProbs, finishReason: decoder.stopTokens.includes(tokens.at(-1)!) ? "stop" : "length" });
        }
      }
    } catch (error) {
      for (const row of scheduler.clear()) row.reject(error);
    } finally {
      this.#isRunning = false;
    }
  }
}
