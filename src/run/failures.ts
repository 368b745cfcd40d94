/** Says what to do about the failures that any long run may meet. */
import { InputError, messageOf } from "../support/errors.js";
import { errorCode } from "../support/files.js";
import { resumeOption, setting } from "../support/wording.js";
import { type Stage, TRAINING_STAGES } from "../train/stages.js";

export const startAnew = (): string =>
  `start a new run from a checkpoint, with ${setting("model.adapter", "CHECKPOINT")} and ${setting("output_dir", "DIR")}`;

/** Whether the sampler or a validation met values that are not finite. A reward's own errors never count. */
export function hasDiverged(error: unknown): boolean {
  return errorCode(error) === "NOT_FINITE";
}

export class NothingToTrain extends InputError {}

export function isDiskFull(error: unknown): boolean {
  return errorCode(error) === "ENOSPC" || errorCode(error) === "EDQUOT";
}

/** The error with advice, or as it is. `stage` is the one that was under way. */
export function explained(error: unknown, stage: Stage | undefined): unknown {
  const cause = messageOf(error);
  const advised = (message: string) => new Error(message, { cause: error });
  if (error instanceof InputError) return error;
  if (isDiskFull(error))
    return advised(`The disk is full (${cause}). Free some space, and go on with ${resumeOption()}.`);
  if (errorCode(error) === "OUT_OF_MEMORY") {
    return advised(`The device ran out of memory (${cause}). Lower memory_budget, and go on with ${resumeOption()}.`);
  }
  if (!stage || !hasDiverged(error)) return error;
  const rate = `${TRAINING_STAGES.find((each) => stage.endsWith(each)) ?? TRAINING_STAGES.at(-1)}.learning_rate`;
  return advised(`In stage ${stage}, the model has diverged (${cause}). Lower ${rate}, and ${startAnew()}.`);
}
