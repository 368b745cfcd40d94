import type { Stage } from "./folder/results.js";
import type { RunControls } from "./run.js";

export interface TrainOptions extends Partial<RunControls> {
  /** By default all six, or for logs with no reward those without GRPO. They run in the pipeline's order, and build on what the run folder already holds. */
  stages?: readonly Stage[];
  /** Goes on from the newest whole checkpoint, and passes over finished stages. With nothing to resume, starts afresh. */
  resume?: boolean;
  /**
   * An earlier run, whose finished training before GRPO is taken and not repeated. Its test replies are scored by this
   * run's rewards. It is only read, and only by a run that has not begun.
   */
  from?: string;
  /** Stops the run, which saves its last whole step and then rejects with the signal's reason. */
  signal?: AbortSignal;
}
