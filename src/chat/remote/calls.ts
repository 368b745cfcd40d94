/** Calls to a model that may be slow, busy or wrong: a rate limit, a time-out, retries, and a record of it all. */
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { known, meanOfKnown, sum } from "../../support/numbers.js";
import { stopwatch } from "../../support/time.js";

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

/** What an error may say of a failed request. */
export interface Failure {
  /** HTTP's, or 0 if no server answered. */
  status?: number;
  /** The seconds to wait before another try. */
  retryAfter?: number;
}

/** Whether the same request may fare better later. */
export function mayPass(error: unknown): boolean {
  const { status } = Object(error) as Failure;
  if (status === undefined) return !(error instanceof InputError);
  return [0, 408, 409, 429].includes(status) || status >= 500;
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
const LONGEST_WAIT_SECONDS = 60;

export class Caller {
  readonly #calls: CallRecord[] = [];
  /** No request starts before this time, in milliseconds. */
  #nextStart = 0;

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
  async call<T>(request: (attempt: Attempt) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const record: CallRecord = { requests: 0, isFailed: false, answers: [] };
    for (let earlier: unknown; ; ) {
      await this.#turn(signal);
      record.requests++;
      const seconds = stopwatch();
      const answered: Attempt["answered"] = (promptTokens, tokens) =>
        void record.answers.push({ seconds: seconds(), promptTokens, tokens });
      try {
        const result = await this.#inTime((own) => request({ signal: own, earlier, answered }), signal);
        this.#calls.push(record);
        return result;
      } catch (error) {
        signal?.throwIfAborted();
        if (record.requests > this.settings.retries || !mayPass(error)) {
          this.#calls.push({ ...record, isFailed: true });
          throw error;
        }
        earlier = error;
        await this.#backOff(Object(error), record.requests, signal);
      }
    }
  }

  async #turn(signal: AbortSignal | undefined): Promise<void> {
    signal?.throwIfAborted();
    while (performance.now() < this.#nextStart) await sleep(this.#nextStart - performance.now(), null, { signal });
    this.#nextStart = performance.now() + 60_000 / (this.settings.requests_per_minute ?? Infinity);
  }

  async #backOff({ status, retryAfter }: Failure, requests: number, signal: AbortSignal | undefined): Promise<void> {
    const seconds = retryAfter ?? FIRST_WAIT_SECONDS * 2 ** (requests - 1) * (1 - Math.random() / 4);
    const wait = 1000 * Math.min(seconds, LONGEST_WAIT_SECONDS);
    // A server that asks for fewer requests means all of ours.
    if (status === 429) this.#nextStart = Math.max(this.#nextStart, performance.now() + wait);
    else if (wait > 0) await sleep(wait, null, { signal });
  }

  /** Gives up on a request that does not heed its signal, too. */
  async #inTime<T>(request: (signal: AbortSignal) => Promise<T>, outer: AbortSignal | undefined): Promise<T> {
    const { timeout_seconds: seconds } = this.settings;
    const own = new AbortController();
    const late = () => own.abort(Object.assign(new Error(`no reply came within ${seconds} s`), { status: 408 }));
    const timer = setTimeout(late, 1000 * seconds);
    const abort = () => own.abort(outer?.reason);
    outer?.addEventListener("abort", abort);
    try {
      return await new Promise<T>((resolve, reject) => {
        own.signal.addEventListener("abort", () => reject(own.signal.reason));
        request(own.signal).then(resolve, reject);
      });
    } finally {
      clearTimeout(timer);
      outer?.removeEventListener("abort", abort);
    }
  }
}
