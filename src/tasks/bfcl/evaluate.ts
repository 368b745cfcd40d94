import type { EvaluateSettings } from "../../run/commands/evaluate.js";
import type { BfclOptions, BfclSubject } from "./run.js";
import type { BfclEvaluation } from "./summary.js";

export type { BfclOptions, BfclSubject };

/**
 * Evaluates on all of the BFCL data in `settings.data.test`, unless `eval.max_samples` is set. With `out`, the official
 * result and score files are written beside the samples.
 */
export async function evaluateBfcl(
  subject: BfclSubject,
  settings: EvaluateSettings,
  options: BfclOptions = {},
): Promise<BfclEvaluation> {
  // Only this task needs a parser of Python.
  return (await import("./run.js")).runBfcl(subject, settings, options);
}
