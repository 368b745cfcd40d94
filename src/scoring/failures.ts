import { z } from "zod";

/** Failures are counted over recent calls, so a reward that breaks late in a run is caught as fast as an early one. */
const RECENT_CALLS = 100;

export const maxFailures = z
  .int()
  .min(0)
  .max(RECENT_CALLS)
  .default(50)
  .describe("The run stops when more of the last 100 calls have failed.");

/** Returns a function that takes each call's failure, if any, and gives an error once there are too many. */
export function failureCounter(name: string, most: number, advice: string) {
  const recent: boolean[] = [];
  return (failure: string | undefined): Error | undefined => {
    recent.push(failure !== undefined);
    if (recent.length > RECENT_CALLS) recent.shift();
    const failures = recent.filter(Boolean).length;
    if (failures <= most) return undefined;
    return new Error(
      `The reward "${name}" failed in ${failures} of its last ${recent.length} calls; the last one ${failure}. ${advice}`,
    );
  };
}
