import { readJsonLines } from "../data/json-lines.js";
import type { Problem } from "../data/problem.js";
import { column, missingColumn } from "../data/row.js";
import { judgesOf } from "../scoring/judges/report.js";
import type { Completion } from "../scoring/reward.js";
import { InputError } from "../support/errors.js";
import { type Sample, sampleOf } from "../tasks/sample.js";
import { checkEvaluable, type EvaluateOptions, type Evaluation } from "./evaluate.js";
import { summarize } from "./summary.js";

export type PredictionsOptions = Pick<EvaluateOptions, "task" | "scorer" | "problems" | "settings"> &
  ({ file: string } | { completions: readonly string[] });

export interface Prediction {
  id?: string;
  reply: Completion;
  /** Of a sample that is empty because its model gave no reply. */
  error?: string;
}

export const bareCompletion = (text: string): Completion => ({ text, tokenCount: null, finishReason: null });

/** A line may also have the `id`, `tokens` and `finish_reason` that `samples.jsonl` has. */
export async function readPredictions(file: string): Promise<Prediction[]> {
  return (await readJsonLines(file)).map((source) => {
    const text = column(source, "completion");
    if (text === undefined) throw missingColumn(source, "completion", 'Write each line as {"completion": "…"}.');
    if (typeof text !== "string")
      throw new InputError(`${source.origin}: "completion" is not text. Write it as a string, empty for no reply.`);
    const [id, tokens, ending, error] = ["id", "tokens", "finish_reason", "reward_error"].map((name) =>
      column(source, name),
    );
    const tokenCount = Number.isInteger(tokens) ? (tokens as number) : null;
    const finishReason = ending === "stop" || ending === "length" ? ending : null;
    return {
      id: id === undefined || id === null ? undefined : String(id),
      reply: { text, tokenCount, finishReason },
      ...(text === "" && typeof error === "string" && { error }),
    };
  });
}

/** Lines whose ids are just those of the problems go by them, as in a `samples.jsonl` that was sorted. */
function inOrderOf(problems: readonly Problem[], predictions: readonly Prediction[]): Completion[] {
  const byId = new Map(predictions.map(({ id, reply }) => [id, reply]));
  const isNamed = predictions.length === problems.length && problems.every(({ id }) => byId.has(id));
  return isNamed ? problems.map(({ id }) => byId.get(id)!) : predictions.map(({ reply }) => reply);
}

/** Enough to keep a judge or a module busy. With all at once, their unfinished work fills the heap. */
const AT_ONCE = 500;

/**
 * Scores completions made elsewhere: one for every problem, in order. Of the settings only `metric` and `columns`
 * apply. Time is null, and so are token counts and cut-offs unless the file has them.
 */
export async function evaluatePredictions(options: PredictionsOptions): Promise<Evaluation> {
  const { scorer, problems, settings } = options;
  checkEvaluable(options);
  const completions =
    "file" in options
      ? inOrderOf(problems, await readPredictions(options.file))
      : options.completions.map(bareCompletion);
  if (completions.length !== problems.length) {
    throw new InputError(
      `${"file" in options ? options.file : "completions"}: the number of predictions is ${completions.length}, and ` +
        `of problems ${problems.length}. Give one for each problem, in the data's order.`,
    );
  }
  const records = scorer.judges?.meter();
  const samples: Sample[] = [];
  while (samples.length < problems.length) {
    const first = samples.length;
    const scored = problems.slice(first, first + AT_ONCE).map(async (problem, i) => {
      const reply = completions[first + i]!;
      const [score] = await scorer.score(problem, [reply], { training: false });
      return sampleOf(problem, { ...score!, reply, reward: score!.total }, [], settings.columns);
    });
    samples.push(...(await Promise.all(scored)));
  }
  const summary = summarize(samples, { metric: settings.metric, k: 1, seconds: null });
  return { summary: { ...summary, ...judgesOf(samples, records?.()) }, samples };
}
