/** Judges answers that were made earlier: one set by itself, or two against each other. */
import { existsSync, realpathSync } from "node:fs";
import { z } from "zod";
import type { Problem } from "../../data/problem.js";
import { deviceSettings } from "../../engine/device/open.js";
import type { Message } from "../../engine/text/message.js";
import { pairProblems } from "../../eval/analysis/pairing.js";
import type { Evaluation } from "../../eval/evaluate.js";
import { summarize } from "../../eval/summary.js";
import { checkPairsFolder, writePairs } from "../../eval/write.js";
import { openJudge } from "../../scoring/judges/open.js";
import type { PairResult } from "../../scoring/judges/pairwise.js";
import { conversationText, openJudges, passagesOf, referenceText } from "../../scoring/judges/panel.js";
import { type JudgeResult, type JudgeSummary, judgesOf, summarizeVerdicts } from "../../scoring/judges/report.js";
import { JUDGED } from "../../scoring/rewards/judged.js";
import { InputError } from "../../support/errors.js";
import { type Observer, problemProgress } from "../../support/observer.js";
import { stopwatch } from "../../support/time.js";
import { validated } from "../../support/validate.js";
import type { Sample } from "../../tasks/sample.js";
import { POLICIES } from "../folder/results.js";
import { type AnswerSource, loadAnswers } from "../folder/stored-answers.js";
import { checkDestination, type EvaluateOptions, finishEvaluation } from "./evaluate.js";

/** Of a run. By default its latest. */
const stage = z.enum(POLICIES).optional();
const common = {
  /** The data that was evaluated, for a column of passages. */
  data: z.string().min(1).optional(),
  /** Judges only so many, from the first. */
  max_samples: z.int().positive().optional(),
  seed: z.int().default(42),
  ...deviceSettings.shape,
};
const TRAINING_KEYS = { name: true, weight: true, reward_cut_off: true, max_failures: true } as const;
const own = { ...common, stage };

const answersSettings = z.discriminatedUnion(
  "type",
  [
    JUDGED.judge.omit(TRAINING_KEYS).extend({ ...own, type: z.literal("judge").optional() }),
    JUDGED.g_eval.omit(TRAINING_KEYS).extend(own),
    JUDGED.pairwise.omit(TRAINING_KEYS).extend(own),
    JUDGED.faithfulness.omit(TRAINING_KEYS).extend(own),
    JUDGED.context_recall.omit(TRAINING_KEYS).extend(own),
  ],
  { error: `must be one of ${Object.keys(JUDGED).join(", ")}` },
);
const pairsSettings = JUDGED.pairwise
  .omit({ ...TRAINING_KEYS, type: true })
  .extend({ ...common, reference: JUDGED.judge.shape.reference, stage_a: stage, stage_b: stage });
const answerSource = z.union([z.string().min(1), z.array(z.looseObject({})).readonly()], {
  error: "must be a folder, a file or a list of rows",
});

/** A judge's reward as the config has it, where `type` may be left out for "judge". */
export type JudgeAnswersSettings = z.input<typeof answersSettings>;
export type JudgePairsSettings = z.input<typeof pairsSettings>;

export interface JudgedPairs {
  /** `win_rates` is from A's side. */
  summary: JudgeSummary & Required<Pick<JudgeSummary, "win_rates">>;
  /** In A's order, and under its ids. */
  pairs: (Pick<Sample, "id" | "question"> & { a: string; b: string } & PairResult)[];
}

function messagesOf({ episode, completion }: Sample, { history = [], question }: Problem): Message[] {
  if (episode) return [...episode.prompt, ...episode.messages];
  return [...history, { role: "user", content: question }, { role: "assistant", content: completion }];
}

function withProgress<T, R>(items: readonly T[], observer: Observer, work: (item: T) => Promise<R>): Promise<R[]> {
  const report = problemProgress(observer, "judge");
  let done = 0;
  report(done, items.length);
  return Promise.all(
    items.map(async (item) => {
      const result = await work(item);
      report(++done, items.length);
      return result;
    }),
  );
}

function requireAny(verdicts: readonly JudgeResult[]): void {
  if (verdicts.some(({ error }) => !error)) return;
  throw new Error(
    `The judge gave no verdict on any of the ${verdicts.length}. The first: ${verdicts[0]!.error!.message}`,
  );
}

/**
 * Gives an evaluation of the same answers whose only reward is the judge's, so that `compare` can set two of them side
 * by side. `out` must be another folder than theirs.
 */
export async function judgeAnswers(
  source: AnswerSource,
  input: JudgeAnswersSettings,
  options: EvaluateOptions = {},
): Promise<Evaluation> {
  const { out, observer = {}, signal } = options;
  const settings = validated(answersSettings, input, "judge");
  const {
    data,
    stage,
    max_samples,
    seed,
    device,
    precision,
    threads,
    memory_budget,
    type = "judge",
    ...rest
  } = settings;
  const entry = JUDGED[type].parse({ ...rest, type, max_failures: 100 });
  const { folder, model, answers: all } = await loadAnswers(validated(answerSource, source, "judge"), { stage, data });
  if (out !== undefined && folder && existsSync(out) && realpathSync(out) === realpathSync(folder))
    throw new InputError(`${out} holds the evaluation that is judged, which would be replaced. Choose another folder.`);
  if (out !== undefined) await checkDestination(out);
  const answers = all.slice(0, max_samples);
  const judges = await openJudges([entry], {
    ...{ seed, device, precision, threads, memory_budget, observer, signal },
    subject: model === undefined ? undefined : { model },
    problems: answers.map(({ problem }) => problem),
    hasTools: answers.every(({ sample }) => sample.episode),
  });
  const [records, seconds] = [judges.meter(), stopwatch()];
  const samples = await withProgress(answers, observer, async ({ sample, problem }): Promise<Sample> => {
    const { reward_error, ...kept } = sample;
    const { completion, episode, finish_reason: finishReason } = sample;
    const given = { completion, episode, finishReason, messages: messagesOf(sample, problem) };
    const { outcome, judgement } = await judges.score(entry, problem, given, false);
    const reward = typeof outcome === "number" ? outcome : null;
    return {
      ...kept,
      reward,
      reward_terms: { [type]: reward },
      ...(typeof outcome !== "number" && { reward_error: `${type} ${outcome.failure}` }),
      judgements: { [type]: judgement as JudgeResult },
    };
  }).finally(judges.close);
  requireAny(samples.map(({ judgements }) => judgements![type]!));
  const k = 1 + (samples[0]!.tries?.length ?? 0);
  const scores = summarize(samples, { metric: "reward", k, seconds: seconds() });
  const evaluation = { summary: { ...scores, ...(model && { model }), ...judgesOf(samples, records()) }, samples };
  await finishEvaluation(evaluation, options);
  return evaluation;
}

/** Asks which of A and B gave the better answer to each problem that both have. `out` gets `pairs.jsonl` and `win-rates.json`. */
export async function judgePairs(
  a: AnswerSource,
  b: AnswerSource,
  input: JudgePairsSettings,
  { out, observer = {}, signal }: EvaluateOptions = {},
): Promise<JudgedPairs> {
  const settings = validated(pairsSettings, input, "judge");
  const { criteria, reasons, data, context } = settings;
  if (out !== undefined) await checkPairsFolder(out);
  const first = await loadAnswers(validated(answerSource, a, "judge: A"), { stage: settings.stage_a, data });
  const second = await loadAnswers(validated(answerSource, b, "judge: B"), { stage: settings.stage_b });
  if (first.folder && second.folder && realpathSync(first.folder) === realpathSync(second.folder))
    throw new InputError(`A and B are both ${first.folder}. Give another folder, or two stages of a run.`);
  const problems = new Map(first.answers.map(({ sample, problem }) => [sample, problem]));
  const shared = pairProblems([first, second].map(({ answers }) => answers.map(({ sample }) => sample)));
  const unpaired = first.answers.length + second.answers.length - 2 * shared.length;
  if (unpaired > 0)
    observer.warn?.(`${unpaired} answers have none to the same problem on the other side, and are left out.`);
  const items = (shared as [Sample, Sample][]).slice(0, settings.max_samples).map(([one, other]) => {
    const problem = problems.get(one)!;
    const asked = one.episode
      ? [...one.episode.prompt, { role: "assistant", content: "" } as const]
      : messagesOf(one, problem);
    const pair = {
      question: conversationText(asked),
      a: one.completion,
      b: other.completion,
      reference: settings.reference ? referenceText(problem) : null,
      context: context === null ? null : passagesOf(problem, context),
      finishReasons: { a: one.finish_reason, b: other.finish_reason },
    };
    return { problem, pair };
  });
  const judge = await openJudge(settings.judge, { ...settings, observer, signal });
  const models = [...new Set([first.model, second.model])].filter((model) => model !== undefined);
  const warning = models.map((model) => judge.warnIfSelf({ model })).find(Boolean);
  const pairs = await withProgress(items, observer, async ({ problem: { id, question }, pair }) => ({
    ...{ id, question, a: pair.a, b: pair.b },
    ...(await judge.compare(pair, { criteria, reasons })),
  })).finally(judge.close);
  requireAny(pairs);
  const record = { type: "pairwise", judge: judge.name, usage: judge.usage(), ...(warning && { warning }) } as const;
  const summary = summarizeVerdicts(pairs, record) as JudgedPairs["summary"];
  if (out !== undefined) await writePairs(out, summary, pairs);
  return { summary, pairs };
}
