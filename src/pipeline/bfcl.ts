import type { BfclEvaluation } from "../eval/bfcl/summary.js";
import type { BfclOptions, BfclSubject } from "./bfcl-run.js";
import type { EvaluateSettings } from "./evaluate.js";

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
  return (await import("./bfcl-run.js")).runBfcl(subject, settings, options);
}
