/** The settings of the commands that read stored evaluations, and of a suite's. Their options are made from these. */
import { z } from "zod";
import { POLICIES } from "../folder/results.js";

const name = z.string().min(1);
const stage = (meaning: string) => z.enum(POLICIES).optional().describe(meaning);

export const breakdownOptions = {
  by: z.array(name).readonly().optional().describe("Also break the scores down by a column of the data."),
  data: name.optional().describe("The data that was evaluated, for samples without its solutions or columns."),
};

export const analyzeOptions = z.strictObject({
  stage: stage("Of a run, only this stage. By default all."),
  ...breakdownOptions,
  write: z.boolean().default(true).describe("Write `analysis.json` and `errors.jsonl` beside the samples."),
});

export const compareOptions = z.strictObject({
  stageA: stage("The stage of A's runs. By default the latest; without B, the earliest."),
  stageB: stage("The stage of B's runs. By default the latest."),
  metric: name
    .optional()
    .describe(
      "Accuracy, lenient_accuracy, exact, f1, json, reward or one of its terms. By default the evaluations' `eval.metric`.",
    ),
  ...breakdownOptions,
});

/** Which stored answers are judged. */
export const judgedAnswers = {
  data: name.optional().describe("The data that A was evaluated on, for its column of passages."),
  max_samples: z.int().positive().optional().describe("Judge a fixed random sample of this many answers."),
  seed: z.int().default(42).describe("Decides the samples of repeats."),
};

export const judgedStage = (side: string) => stage(`The stage of run ${side}. By default the latest.`);

export const suiteChoices = {
  tags: z.array(z.string()).readonly().default([]).describe("Run only the cases with one of these tags."),
  /** Null compares with none. */
  baseline: name.nullish().describe("The results to compare with. By default NAME.baseline.json beside the suite."),
  saveBaseline: z.boolean().default(false).describe("Accept these results as the baseline, unless there is an error."),
  out: name.optional().describe("The folder for the samples, `suite.json`, `junit.xml` and the reports."),
};
