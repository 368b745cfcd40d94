import { readJsonLines } from "../data/json-lines.js";
import { column, missingColumn } from "../data/row.js";
import { InputError } from "../support/errors.js";
import { checkEvaluable, type EvaluateOptions, type Evaluation } from "./evaluate.js";
import { judgesOf } from "./judge/report.js";
import { sampleOf } from "./sample.js";
import { summarize } from "./summary.js";

export type PredictionsOptions = Pick<EvaluateOptions, "task" | "scorer" | "problems" | "settings"> &
  ({ file: string } | { completions: readonly string[] });

async function readCompletions(file: string): Promise<string[]> {
  return (await readJsonLines(file)).map((source) => {
    const completion = column(source, "completion");
    if (completion === undefined) throw missingColumn(source, "completion", 'Write each line as {"completion": "…"}.');
    if (typeof completion === "string") return completion;
    throw new InputError(`${source.origin}: "completion" is not text. Write it as a string, empty for no reply.`);
  });
}

/**
 * Scores completions made elsewhere: one for every problem, in order. Of the settings only `metric` applies. Token
 * counts, cut-offs and time are unknown, so they are null.
 */
export async function evaluatePredictions(options: PredictionsOptions): Promise<Evaluation> {
  const { scorer, problems, settings } = options;
  checkEvaluable(options);
  const completions = "file" in options ? await readCompletions(options.file) : options.completions;
  if (completions.length !== problems.length) {
    throw new InputError(
      `${"file" in options ? options.file : "completions"}: the number of predictions is ${completions.length}, and ` +
        `of problems ${problems.length}. Give one for each problem, in the data's order.`,
    );
  }
  const records = scorer.judges?.meter();
  const samples = await Promise.all(
    problems.map(async (problem, i) => {
      const reply = { text: completions[i]!, tokenCount: null, finishReason: null };
      const [score] = await scorer.score(problem, [reply], { training: false });
      return sampleOf(problem, { ...score!, reply, reward: score!.total }, [], settings.columns);
    }),
  );
  const summary = summarize(samples, { metric: settings.metric, k: 1, seconds: null });
  return { summary: { ...summary, ...judgesOf(samples, records?.()) }, samples };
}
