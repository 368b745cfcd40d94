/** Calls to a model that may be slow, busy or wrong: a rate limit, a time-out, retries, and a record of it all. */
import pLimit from "p-limit";
import { z } from "zod";
import { type Failure, pause, TransferError, withRetries } from "../../support/http.js";
import { known, meanOfKnown, sum } from "../../support/numbers.js";
import { stopwatch } from "../../support/time.js";
import { TimeoutError, untilAborted, withTimeout } from "../../support/timeout.js";

export const callSettings = z.strictObject({
  key_env: z
    .string()
    .refine((name) => /^[A-Z_][A-Z\d_]*$/.test(name), "must be a variable's name in capitals, and not the key itself")
    .nullable()
    .default("OPENAI_API_KEY")
    .describe("The variable, of the environment or of `.env`, that holds an endpoint's key. Null sends none."),
  concurrency: z.int().min(1).max(1024).default(8).describe("The most requests at once."),
  requests_per_minute: z
    .number()
    .min(0.01)
    .nullable()
    .default(null)
    .describe("Spaces the requests evenly, retries included. Null is no limit."),
  timeout_seconds: z.number().positive().max(86_400).default(600).describe("A request that takes longer has failed."),
  retries: z.int().min(0).max(20).default(2).describe("How often a request that failed is made again."),
});

export type CallSettings = z.output<typeof callSettings>;

/** What some calls cost, and how they went. A call is one question, which may take several requests. */
export interface Usage {
  calls: number;
  /** The calls that were answered from a cache, with no request. */
  cached: number;
  requests: number;
  /** Null if the model counts none. */
  prompt_tokens: number | null;
  completion_tokens: number | null;
  /** The response time of the requests that were answered, without any wait for their turn. */
  mean_seconds: number | null;
  p95_seconds: number | null;
  /** The calls that failed for good, and their share of all calls. */
  errors: number;
  error_rate: number | null;
  /** The calls that succeeded after a failed request, and their share of the calls that had one. */
  recovered: number;
  recovery_rate: number | null;
}

interface CallRecord {
  requests: number;
  isFailed: boolean;
  answers: { seconds: number; promptTokens?: number | null; tokens?: number | null }[];
}

function usageOf(calls: readonly CallRecord[]): Usage {
  const answers = calls.flatMap((call) => call.answers);
  const seconds = answers.map((answer) => answer.seconds).sort((a, b) => a - b);
  const total = (counts: number[]) => (counts.length > 0 ? sum(counts) : null);
  const errors = calls.filter(({ isFailed }) => isFailed).length;
  const recovered = calls.filter(({ isFailed, requests }) => !isFailed && requests > 1).length;
  return {
    calls: calls.length,
    cached: calls.filter(({ requests }) => requests === 0).length,
    requests: sum(calls.map(({ requests }) => requests)),
    prompt_tokens: total(known(answers.map(({ promptTokens }) => promptTokens))),
    completion_tokens: total(known(answers.map(({ tokens }) => tokens))),
    mean_seconds: meanOfKnown(seconds),
    p95_seconds: seconds[Math.ceil(0.95 * seconds.length) - 1] ?? null,
    errors,
    error_rate: calls.length > 0 ? errors / calls.length : null,
    recovered,
    recovery_rate: errors + recovered > 0 ? recovered / (errors + recovered) : null,
  };
}

export interface Attempt {
  /** Fires at the time-out, or when the caller gives up. */
  signal: AbortSignal;
  /** What the request before this one threw. */
  earlier: unknown;
  /** Notes that the model has answered, usably or not. */
  answered(promptTokens?: number | null, tokens?: number | null): void;
}

const FIRST_WAIT_SECONDS = 0.5;

export class Caller {
  readonly #calls: CallRecord[] = [];
  /** Every request passes through here before it starts. */
  readonly #gate = pLimit(1);
  /** No request starts before this time of `performance.now()`. */
  #notBefore = 0;

  constructor(private readonly settings: Pick<CallSettings, "requests_per_minute" | "timeout_seconds" | "retries">) {}

  /** Returns a function that sums up the calls that have ended since this one. */
  meter(): () => Usage {
    const first = this.#calls.length;
    return () => usageOf(this.#calls.slice(first));
  }

  noteCached(): void {
    this.#calls.push({ requests: 0, isFailed: false, answers: [] });
  }

  /** Tries `request` until it succeeds, fails in a way that cannot pass, or has no retries left. */
  async call<T>(
    request: (attempt: Attempt) => Promise<T>,
    signal?: AbortSignal,
    isWorthRetrying?: (error: unknown) => boolean,
  ): Promise<T> {
    const record: CallRecord = { requests: 0, isFailed: false, answers: [] };
    let earlier: unknown;
    const attempt = async () => {
      await untilAborted(
        this.#gate(() => this.#waitForTurn(signal)),
        signal,
      );
      record.requests++;
      const seconds = stopwatch();
      const answered: Attempt["answered"] = (promptTokens, tokens) =>
        void record.answers.push({ seconds: seconds(), promptTokens, tokens });
      return this.#inTime((own) => request({ signal: own, earlier, answered }), signal).catch((error) => {
        earlier = error;
        throw error;
      });
    };
    const wait = (seconds: number, error: unknown) => {
      // A server that asks for fewer requests means all of ours.
      if ((error as Failure).status === 429) this.#holdBack(seconds);
      return pause(seconds, signal);
    };
    try {
      const retries = { retries: this.settings.retries, firstWaitSeconds: FIRST_WAIT_SECONDS };
      const result = await withRetries(attempt, { ...retries, isWorthRetrying, wait, signal });
      this.#calls.push(record);
      return result;
    } catch (error) {
      signal?.throwIfAborted();
      this.#calls.push({ ...record, isFailed: true });
      throw error;
    }
  }

  #holdBack(seconds: number): void {
    this.#notBefore = Math.max(this.#notBefore, performance.now() + 1000 * seconds);
  }

  async #waitForTurn(signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    while (performance.now() < this.#notBefore) await pause((this.#notBefore - performance.now()) / 1000, signal);
    const { requests_per_minute: rate } = this.settings;
    if (rate) this.#holdBack(60 / rate);
  }

  /** Gives up on a request that does not heed its signal, too. */
  async #inTime<T>(request: (signal: AbortSignal) => Promise<T>, signal: AbortSignal | undefined): Promise<T> {
    const { timeout_seconds: seconds } = this.settings;
    const own = new AbortController();
    return withTimeout(request(own.signal), seconds, signal).catch((error) => {
      own.abort(error);
      throw error instanceof TimeoutError
        ? new TransferError(`no reply came within ${seconds} s`, { status: 408 })
        : error;
    });
  }
}
