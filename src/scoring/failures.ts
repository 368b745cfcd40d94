import { z } from "zod";
import { RECENT_CALLS, RecentCalls } from "../support/recent.js";

export const maxFailures = z
  .int()
  .min(0)
  .max(RECENT_CALLS)
  .default(50)
  .describe("The run stops when more of the last 100 calls have failed.");

/** Returns a function that takes each call's failure, if any, and gives an error once there are too many. */
export function failureCounter(name: string, most: number, advice: string) {
  const recent = new RecentCalls();
  return (failure: string | undefined): Error | undefined => {
    const { failures, calls } = recent.add(failure !== undefined);
    if (failures <= most) return undefined;
    return new Error(
      `The reward "${name}" failed in ${failures} of its last ${calls} calls; the last one ${failure}. ${advice}`,
    );
  };
}
