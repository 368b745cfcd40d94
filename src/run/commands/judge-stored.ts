/** Judges answers that were made earlier: one set by itself, or two against each other. */
import { existsSync, realpathSync } from "node:fs";
import { z } from "zod";
import type { Problem } from "../../data/problem.js";
import { deviceSettings } from "../../engine/device/open.js";
import type { Message } from "../../engine/text/message.js";
import { isMath } from "../../eval/analysis/diagnose.js";
import { pairProblems } from "../../eval/analysis/pairing.js";
import type { Evaluation } from "../../eval/evaluate.js";
import type { Remembering } from "../../eval/journal.js";
import { PAIRS, writePairs } from "../../eval/write.js";
import { openJudge } from "../../scoring/judges/open.js";
import type { PairResult } from "../../scoring/judges/pairwise.js";
import { conversationText, passagesOf, referenceText } from "../../scoring/judges/panel.js";
import { type JudgeResult, type JudgeSummary, summarizeVerdicts } from "../../scoring/judges/report.js";
import { JUDGED } from "../../scoring/rewards/judged.js";
import { InputError } from "../../support/errors.js";
import { problemProgress } from "../../support/observer.js";
import { requireOwn } from "../../support/own-files.js";
import { validated } from "../../support/validate.js";
import type { Exam } from "../../tasks/exam.js";
import { mathSummary } from "../../tasks/maths/summary.js";
import { predictionIn } from "../../tasks/predictions.js";
import type { Sample } from "../../tasks/sample.js";
import { fixedSample } from "../../tasks/selection.js";
import { parseEvalConfig } from "../config/file.js";
import { judgeConditions } from "../evaluation/conditions.js";
import { conduct, type EvaluateOptions } from "../evaluation/conduct.js";
import { checkDestination, withJournal } from "../evaluation/folder.js";
import { judgedAnswers, judgedStage } from "../evaluation/settings.js";
import { type AnswerSource, loadAnswers } from "../folder/stored-answers.js";

const common = { ...judgedAnswers, ...deviceSettings.shape };
const TRAINING_KEYS = { name: true, weight: true, reward_cut_off: true, max_failures: true } as const;
const own = { ...common, stage: judgedStage("A") };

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
  .extend({ ...common, reference: JUDGED.judge.shape.reference, stage_a: judgedStage("A"), stage_b: judgedStage("B") });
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

function askedIn({ history = [], question }: Problem): Message[] {
  return [...history, { role: "user", content: question }];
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
  const { out } = options;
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
  } = validated(answersSettings, input, "judge");
  const rewards = [{ ...rest, type, max_failures: 100 }];
  const config = parseEvalConfig({ rewards, seed, device, precision, threads, memory_budget }, "judge");
  const { folder, model, answers } = await loadAnswers(validated(answerSource, source, "judge"), { stage, data });
  if (out !== undefined && folder && existsSync(out) && realpathSync(out) === realpathSync(folder))
    throw new InputError(`${out} holds the evaluation that is judged, which would be replaced. Choose another folder.`);
  if (out !== undefined) await checkDestination(out);
  const earlier = new Map(answers.map(({ problem, sample }) => [problem, sample]));
  const problems = fixedSample([...earlier.keys()], max_samples);
  const replyTo = (problem: Problem) =>
    predictionIn({ row: { ...earlier.get(problem), tries: undefined }, origin: problem.origin });
  const exam: Exam = {
    problems,
    sampledFrom: answers.length,
    stored: { answers: new Map(problems.map((problem) => [problem, replyTo(problem)])), files: [], lines: [] },
    needsNoScore: true,
    task: () => ({
      kind: "text",
      messages: askedIn,
      grade: () => ({ answer: null, correct: null }),
      whyUngradable: () => null,
      summarize: (samples) => (isMath(samples[0]!) ? mathSummary(samples) : {}),
    }),
    amend({ reward, reward_terms, reward_error, judgements }, problem) {
      const { reward_error: _, ...kept } = earlier.get(problem)!;
      return { ...kept, reward, reward_terms, ...(reward_error !== undefined && { reward_error }), judgements };
    },
    async files(samples) {
      requireAny(samples.flatMap(({ judgements }) => judgements?.[type] ?? []));
      return {};
    },
  };
  return conduct(
    { exam, config, subject: model === undefined ? undefined : { model }, label: "judge", source: folder },
    options,
  );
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
  if (out !== undefined) await requireOwn(out, PAIRS);
  const first = await loadAnswers(validated(answerSource, a, "judge: A"), { stage: settings.stage_a, data });
  const second = await loadAnswers(validated(answerSource, b, "judge: B"), { stage: settings.stage_b });
  if (first.folder && second.folder && realpathSync(first.folder) === realpathSync(second.folder))
    throw new InputError(`A and B are both ${first.folder}. Give another folder, or two stages of a run.`);
  const problems = new Map(first.answers.map(({ sample, problem }) => [sample, problem]));
  const shared = pairProblems([first, second].map(({ answers }) => answers.map(({ sample }) => sample)));
  const unpaired = first.answers.length + second.answers.length - 2 * shared.length;
  if (unpaired > 0)
    observer.warn?.(`${unpaired} answers have none to the same problem on the other side, and are left out.`);
  const asked = (shared as [Sample, Sample][]).map(([one, other]) => ({ question: one.question, one, other }));
  const items = fixedSample(asked, settings.max_samples).map(({ one, other }) => {
    const problem = problems.get(one)!;
    const pair = {
      question: conversationText([...(one.episode?.prompt ?? askedIn(problem)), { role: "assistant", content: "" }]),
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
  const progress = problemProgress(observer, "judge");
  const conditions = { sample: [judgeConditions(settings.judge), criteria, reasons] };
  const judgeAll = async ({ remember }: Remembering): Promise<JudgedPairs> => {
    let done = 0;
    progress(done, items.length);
    const pairs = await Promise.all(
      items.map(async ({ problem: { id, question }, pair }) => {
        const ask = () => judge.compare(pair, { criteria, reasons });
        const verdict = await remember(
          "sample",
          () => [pair],
          ask,
          ({ error }) => !error,
        );
        progress(++done, items.length);
        return { id, question, a: pair.a, b: pair.b, ...verdict };
      }),
    );
    requireAny(pairs);
    const record = { type: "pairwise", judge: judge.name, usage: judge.usage(), ...(warning && { warning }) } as const;
    const summary = summarizeVerdicts(pairs, record) as JudgedPairs["summary"];
    if (out !== undefined) await writePairs(out, summary, pairs);
    return { summary, pairs };
  };
  const isWhole = ({ pairs }: JudgedPairs) => pairs.every(({ error }) => error?.kind !== "request");
  return withJournal(out, conditions, observer, judgeAll, isWhole).finally(judge.close);
}
