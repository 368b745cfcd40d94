/** All outgoing HTTP: its proxy, its failures and their retries. The libraries are loaded with the first request. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Dispatcher } from "undici";
import { InputError, messageOf } from "./errors.js";
import { dispatcherFor } from "./proxy.js";

/**
 * `fetch`, through HTTPS_PROXY or HTTP_PROXY unless NO_PROXY names the host. Node's own gives up after five silent
 * minutes, and this one only when its `signal` fires.
 */
export const httpFetch: typeof fetch = async (url, init) => {
  const undici = await import("undici");
  const dispatch: Dispatcher["dispatch"] = (request, handler) =>
    dispatcherFor(new URL(request.origin!), undici).dispatch(
      { ...request, headersTimeout: 0, bodyTimeout: 0 },
      handler,
    );
  return fetch(url, { ...init, dispatcher: { dispatch } } as RequestInit);
};

/** What an error may say of a failed request. */
export interface Failure {
  /** HTTP's, if a server answered. */
  status?: number;
  /** The seconds to wait before another try. */
  retryAfter?: number;
  /** Whether the same request may fare better later. By default, the status tells. */
  mayPass?: boolean;
}

/** A fault of the network or the server, rather than of this machine. */
export class TransferError extends Error implements Failure {
  override name = "TransferError";
  readonly status?: number;
  readonly retryAfter?: number;
  readonly mayPass?: boolean;
  /** The system's or the server's name for the fault, such as `ECONNREFUSED`. */
  readonly code?: string;

  constructor(message: string, details: Failure & { code?: string } = {}) {
    super(message);
    Object.assign(this, details);
  }

  /** Of a response that is not OK. */
  static of({ status, headers }: Response, message = `HTTP ${status}`, code?: string): TransferError {
    return new TransferError(message, { status, code, retryAfter: retryAfterOf(headers) });
  }

  /** Of what a request threw, which keeps the useful part at the bottom of its causes. */
  static from(error: unknown): TransferError | InputError {
    if (error instanceof TransferError || error instanceof InputError) return error;
    const { cause, code } = Object(error) as NodeJS.ErrnoException;
    if (cause instanceof Error) return TransferError.from(cause);
    return new TransferError(messageOf(error) || String(code), { code: typeof code === "string" ? code : undefined });
  }
}

/** The standard header, OpenAI's finer one, or that of the Hugging Face hub. */
function retryAfterOf(headers: Headers): number | undefined {
  const header = headers.get("retry-after") ?? "";
  return [
    Number.parseFloat(headers.get("retry-after-ms") ?? "") / 1000,
    /^[\d.]+$/.test(header) ? Number(header) : Math.max(0, Date.parse(header) - Date.now()) / 1000,
    Number(/\br=0; ?t=(\d+)/.exec(headers.get("ratelimit") ?? "")?.[1]),
  ].find((seconds) => seconds >= 0);
}

export function mayPass(error: unknown): boolean {
  const { status, mayPass: known } = Object(error) as Failure;
  return known ?? (status ? [408, 409, 429].includes(status) || status >= 500 : !(error instanceof InputError));
}

const LONGEST_BACKOFF_SECONDS = 60;
/** A server that asks for a longer wait is not tried again. */
const LONGEST_WAIT_SECONDS = 600;

export interface Retries {
  /** How many tries may follow the first. */
  retries: number;
  /** The wait before the second try, unless the server asks for another. It doubles each time. */
  firstWaitSeconds: number;
  /** By default `mayPass`. */
  isWorthRetrying?(error: unknown): boolean;
  /** Whether a failure uses up none of the retries. */
  isFree?(error: unknown): boolean;
  /** Does the waiting, in place of a timer. */
  wait?(seconds: number, error: unknown): Promise<unknown>;
  signal?: AbortSignal;
}

export function pause(seconds: number, signal?: AbortSignal): Promise<void> {
  return sleep(1000 * seconds, undefined, { signal }).catch(() => signal?.throwIfAborted());
}

/** Runs `attempt` until it succeeds, fails in a way that cannot pass, or has no retries left. */
export async function withRetries<T>(attempt: () => Promise<T>, options: Retries): Promise<T> {
  const { default: pRetry } = await import("p-retry");
  const { retries, firstWaitSeconds, signal, isWorthRetrying = mayPass } = options;
  const { wait = (seconds: number) => pause(seconds, signal) } = options;
  return pRetry(attempt, {
    retries,
    signal,
    // A server may say how long to wait, so the wait comes with the decision to try again.
    minTimeout: 0,
    shouldConsumeRetry: ({ error }) => !options.isFree?.(error),
    async shouldRetry({ error, retriesConsumed }) {
      signal?.throwIfAborted();
      const backoff = Math.min(firstWaitSeconds * 2 ** retriesConsumed, LONGEST_BACKOFF_SECONDS);
      const seconds = (error as Failure).retryAfter ?? backoff * (1 - Math.random() / 4);
      if (!isWorthRetrying(error) || seconds > LONGEST_WAIT_SECONDS) return false;
      if (seconds > 0) await wait(seconds, error);
      return true;
    },
  });
}
