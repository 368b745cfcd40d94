import type { Stage } from "./folder/results.js";
import type { RunControls } from "./run.js";

export interface TrainOptions extends Partial<RunControls> {
  /** By default all six, or for logs with no reward those without GRPO. They run in the pipeline's order, and build on what the run folder already holds. */
  stages?: readonly Stage[];
  /** Goes on from the newest whole checkpoint, and passes over finished stages. With nothing to resume, starts afresh. */
  resume?: boolean;
  /** Stops the run, which saves its last whole step and then rejects with the signal's reason. */
  signal?: AbortSignal;
}
