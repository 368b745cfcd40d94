import pTimeout from "p-timeout";

export { TimeoutError } from "p-timeout";

/** Rejects with a `TimeoutError` if `work` takes too long. It does not stop the work. */
export function withTimeout<T>(work: Promise<T>, seconds: number): Promise<T> {
  return pTimeout(work, { milliseconds: seconds * 1000, message: `timed out after ${seconds} s` });
}
