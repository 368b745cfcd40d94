import pTimeout from "p-timeout";

export { TimeoutError } from "p-timeout";

/** Rejects with a `TimeoutError` if `work` takes too long, or with the reason of `signal`. It does not stop the work. */
export function withTimeout<T>(work: Promise<T>, seconds: number, signal?: AbortSignal): Promise<T> {
  return pTimeout(work, { milliseconds: seconds * 1000, message: `timed out after ${seconds} s`, signal });
}

/** Rejects with the reason of `signal` once it fires. It does not stop the work. */
export function untilAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return withTimeout(work, Number.POSITIVE_INFINITY, signal);
}
