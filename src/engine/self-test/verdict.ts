/** Finds the fastest way in which a card gives right results. */
import { stopwatch } from "../../support/time.js";
import { option } from "../../support/wording.js";
import { SHORTCUTS, type Shortcut } from "../device/device.js";
import type { Outcome } from "./trial.js";

export interface Verdict {
  /** The shortcuts that the card must do without. */
  off: Shortcut[];
  /** What went wrong with them, if there are any. */
  cause?: string;
  /** The largest difference from the CPU, as a share of its tolerance. */
  worst: number;
}

/** The GPU cannot be trusted, even with every shortcut off. */
export class SelfTestError extends Error {
  override name = "SelfTestError";

  constructor(
    cause: string,
    readonly op?: string,
  ) {
    super(
      `The GPU failed its self-test${op ? ` in the op ${op}` : ""}: ${cause}. Use ${option("device", "cpu")}, or try another driver or CUDA toolkit. If it persists, report it with the output of rl-train doctor.`,
    );
  }
}

/** Runs the work without the shortcuts in `off`, or with none given, op by op beside the CPU. */
export type Attempt = (off: Shortcut[] | undefined, seconds: number) => Promise<Outcome>;

/** In the first trial, the driver may have to compile the kernels. */
const FIRST_SECONDS = 1800;

/** Every choice from `items`, the smallest first. */
function subsetsOf<T>(items: readonly T[]): T[][] {
  const all = Array.from({ length: 2 ** items.length }, (_, bits) => items.filter((_, i) => bits & (1 << i)));
  return all.sort((a, b) => a.length - b.length);
}

/**
 * The plainest path must agree with the CPU within rounding, and the shortcuts with the plainest path to the bit.
 * Those that are `unwanted` are never tried.
 */
export async function findVerdict(attempt: Attempt, unwanted: readonly Shortcut[] = []): Promise<Verdict> {
  const elapsed = stopwatch();
  const plain = await attempt(undefined, FIRST_SECONDS);
  if (plain.failure) throw new SelfTestError(plain.failure, plain.op);
  // The others do its work three times, without the CPU's share. One that takes this long has hung.
  const seconds = 60 + 10 * elapsed();
  const causes: string[] = [];
  for (const off of subsetsOf(SHORTCUTS.filter((each) => !unwanted.includes(each)))) {
    const { digests, failure } = await attempt([...unwanted, ...off], seconds);
    if (digests?.every((digest) => digest === plain.digests![0]))
      return { off, cause: causes[0], worst: plain.worst ?? 0 };
    causes.push(failure ?? "the results changed");
  }
  throw new SelfTestError(`with every shortcut off, ${causes.at(-1)} when the work was done again`);
}
