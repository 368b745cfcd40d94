/** Analyses stored evaluations: those of a run, or one that `eval` wrote. */
import { z } from "zod";
import { type Analysis, analyzeSamples } from "../../eval/analysis/analyze.js";
import { writeAnalysis } from "../../eval/write.js";
import { messageOf } from "../../support/errors.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import type { Sample } from "../../tasks/sample.js";
import { analyzeOptions } from "../evaluation/settings.js";
import { type EvaluationPlace, findEvaluations, loadSamples } from "../folder/stored-evaluations.js";

export type AnalyzeOptions = z.input<typeof analyzeOptions> & { observer?: Observer };

export interface AnalyzedEvaluation extends EvaluationPlace {
  samples: Sample[];
  analysis: Analysis;
  /** Whether the analysis is now in `folder`. */
  written: boolean;
}

/**
 * Analyses each evaluation at `path`, from the earliest stage to the latest. A folder that cannot be written to is a
 * warning, and the analysis is still returned.
 */
export async function analyze(
  path: string,
  { observer, ...given }: AnalyzeOptions = {},
): Promise<AnalyzedEvaluation[]> {
  const { by, data, stage, write } = validated(analyzeOptions, given, "analyze");
  const analyzed: AnalyzedEvaluation[] = [];
  for (const place of await findEvaluations(validated(z.string().min(1), path, "analyze: the folder"), stage)) {
    const samples = await loadSamples(place, { data, by });
    const analysis = analyzeSamples(samples, { by });
    let written = write;
    if (write) {
      await writeAnalysis(place.folder, analysis).catch((error) => {
        written = false;
        observer?.warn?.(`The analysis is not saved: ${messageOf(error)}`);
      });
    }
    analyzed.push({ ...place, samples, analysis, written });
  }
  return analyzed;
}
