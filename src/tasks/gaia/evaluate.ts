/** An evaluation on GAIA. */
import { mkdir } from "node:fs/promises";
import { extname, join, resolve } from "node:path";
import { z } from "zod";
import { namesTools } from "../../agents/settings.js";
import { withEpisodeLimit } from "../../chat/episode-limit.js";
import { type ModelSubject, openSubject } from "../../chat/subject.js";
import type { Problem } from "../../data/problem.js";
import { type Evaluation, evaluate } from "../../eval/evaluate.js";
import { evaluatePredictions } from "../../eval/predictions.js";
import type { Summary } from "../../eval/summary.js";
import { checkNotReplaced, writeEvaluation } from "../../eval/write.js";
import {
  type EvaluateOptions,
  type EvaluateSettings,
  evaluationJob,
  finishEvaluation,
  type Subject,
  startEvaluation,
} from "../../run/commands/evaluate.js";
import type { Config } from "../../run/config/config.js";
import { namedTask, withAgent } from "../../run/task.js";
import { InputError, messageOf } from "../../support/errors.js";
import { jsonLines, writeFileAtomic } from "../../support/files.js";
import { downloadProgress, type Observer, problemProgress } from "../../support/observer.js";
import { cacheDir } from "../../support/package.js";
import { validated } from "../../support/validate.js";
import { openRewards } from "../rewards.js";
import type { Sample } from "../sample.js";
import type { Task } from "../task.js";
import { type Attachment, attachmentOf } from "./attachments.js";
import { GAIA_SCORERS, type GaiaScorer } from "./match.js";
import { type GaiaQuestion, readGaiaQuestions } from "./questions.js";
import { type GaiaScores, gaiaScores } from "./scores.js";
import { GAIA_ON_HUB, GAIA_SPLITS, type GaiaSource, openGaia } from "./source.js";
import {
  checkSubmissionPlace,
  type GaiaSubmissionLine,
  readStoredAnswers,
  SUBMISSION,
  submissionLine,
} from "./submission.js";
import { gaiaGrade, gaiaTask } from "./task.js";

const gaiaChoice = z.strictObject({
  /** GAIA's folder, a split's folder, a file of questions, or a name on the hub. */
  data: z.string().min(1).default(GAIA_ON_HUB),
  /** By default validation, or the only one in the folder. */
  split: z.enum(GAIA_SPLITS).optional(),
  /** By default all. */
  levels: z.array(z.int().min(1).max(3)).min(1).readonly().optional(),
  /** By default that of the `gaia` reward in the settings, or else `official`. */
  scorer: z.enum(GAIA_SCORERS).optional(),
  /** The folder for the copies of attachments that tools are pointed at. By default `gaia` in rl-train's cache. */
  attachments: z.string().min(1).optional(),
  /** The most questions that use the tools at once. By default all. */
  episodesAtOnce: z.int().positive().optional(),
});
export type GaiaChoice = z.input<typeof gaiaChoice>;

export interface GaiaEvaluation {
  /** `score` is null where answers are hidden. */
  summary: Omit<Summary, "score"> & { score: number | null; gaia: GaiaScores };
  samples: Sample[];
  submission: GaiaSubmissionLine[];
}

interface GaiaJob extends z.output<typeof gaiaChoice> {
  scorer: GaiaScorer;
  config: Config;
  source: GaiaSource;
  /** Those that are evaluated. */
  questions: GaiaQuestion[];
  observer: Observer;
  signal: AbortSignal | undefined;
}

/** GAIA takes longer replies, more turns and slower tools than the config's own defaults allow for. */
function withGaiaDefaults(input: EvaluateSettings): EvaluateSettings {
  return {
    ...input,
    task: "gaia",
    eval: { max_samples: null, max_new_tokens: 2048, ...input.eval },
    episode: { max_turns: 30, max_tokens: 16_384, timeout_seconds: 120, ...input.episode },
  };
}

const isHidden = ({ questions }: GaiaJob) => questions[0]!.answer === null;

type Shared = Pick<Parameters<typeof evaluate>[0], "task" | "scorer" | "problems" | "settings">;

/** Lends `work` the rewards. Hidden answers leave nothing to reward, and no accuracy to insist on. */
async function scored(
  job: GaiaJob & { problems: readonly Problem[]; subject?: ModelSubject },
  task: Task,
  work: (shared: Shared) => Promise<Evaluation>,
): Promise<Evaluation> {
  const { config, subject, problems, observer, signal } = job;
  const rewards = isHidden(job) ? [] : config.rewards;
  const settings = isHidden(job) ? { ...config.eval, metric: "reward" as const } : config.eval;
  const scorer = await openRewards({ ...config, rewards }, task, { problems, subject, observer, signal });
  return work({ task, scorer, problems, settings }).finally(scorer.close);
}

/** The task, for questions that were checked as they were read. */
const taskOf = ({ config, scorer }: GaiaJob): Task => ({
  ...gaiaTask(config.prompt, scorer),
  whyUngradable: () => null,
});

async function scoreStored(job: GaiaJob, predictions: string | readonly string[], all: readonly GaiaQuestion[]) {
  const { questions, observer } = job;
  const stored = await readStoredAnswers(predictions, all, questions);
  const missing = questions.filter(({ id }) => !stored.has(id));
  if (missing.length > 0) {
    observer.warn?.(
      `${missing.length} of ${questions.length} questions have no stored answer, and count as unanswered. ` +
        `The first: ${missing[0]!.origin}`,
    );
  }
  const grade = (problem: Problem) => gaiaGrade(problem, stored.get(problem.id)?.answer ?? null, job.scorer);
  const completions = questions.map(({ id }) => stored.get(id)?.completion ?? "");
  const task = { ...taskOf(job), grade };
  return scored({ ...job, problems: questions }, task, (shared) => evaluatePredictions({ ...shared, completions }));
}

async function copyAttachments(job: GaiaJob): Promise<Map<string, Attachment>> {
  const { config, questions, observer } = job;
  const folder = resolve(job.attachments ?? join(cacheDir(), "gaia"));
  // A server that is pointed at the folder may not start without it.
  await mkdir(folder, { recursive: true }).catch((error) => {
    throw new InputError(`Cannot make ${folder} (${messageOf(error)}). Choose another folder with --attachments.`);
  });
  const attachments = new Map<string, Attachment>();
  for (const question of questions) {
    job.signal?.throwIfAborted();
    const attachment = await attachmentOf(question, job.source, folder, config.episode.max_result_characters);
    if (attachment) attachments.set(question.id, attachment);
  }
  if (attachments.size > 0) observer.info?.(`The attachments are copied to ${folder}.`);
  if (namesTools(config)) return attachments;
  const warnOf = (shown: Attachment["shown"], what: string) => {
    const count = [...attachments.values()].filter((attachment) => attachment.shown === shown).length;
    if (count > 0) observer.warn?.(`No tools are set, and for ${count} of ${questions.length} questions ${what}.`);
  };
  warnOf("none", "the model gets only the path of a file that is not text");
  warnOf("start", "the model gets only the start of a file (episode.max_result_characters)");
  return attachments;
}

async function play(job: GaiaJob, subject: ModelSubject, thinking: boolean | undefined): Promise<Evaluation> {
  const { observer, episodesAtOnce } = job;
  const attachments = await copyAttachments(job);
  const problems = job.questions.map((question) => ({
    ...question,
    row: { ...question.row, attachment: attachments.get(question.id)?.path ?? null },
  }));
  const plain = taskOf(job);
  // The note is no part of the question, by which `compare` pairs samples from any machine.
  const messages = (problem: Problem) => {
    const note = attachments.get(problem.id)?.note;
    return plain
      .messages(problem)
      .map((message) =>
        note && message.role === "user" ? { ...message, content: `${message.content}\n\n${note}` } : message,
      );
  };
  const opened = await openSubject(subject, observer);
  // One of our exports thinks if it was trained to, unless the settings say otherwise.
  const prompt = { ...job.config.prompt, thinking: thinking ?? opened.files?.defaults?.thinking ?? false };
  const config = { ...job.config, prompt };
  const onProgress = problemProgress(observer, "evaluate");
  return withAgent({ ...plain, messages }, config, problems, (task) =>
    scored({ ...job, config, problems, subject }, task, (shared) =>
      opened.lend(evaluationJob(task, problems, config, job.signal, shared.scorer.judges?.memory), (given) => {
        const model = episodesAtOnce ? withEpisodeLimit(given, episodesAtOnce) : given;
        return evaluate({ ...shared, model, seed: config.seed, onProgress });
      }),
    ),
  );
}

function resultOf(job: GaiaJob, evaluation: Evaluation): GaiaEvaluation {
  const samples = evaluation.samples.map((sample, i): Sample => {
    const { level, fileName } = job.questions[i]!;
    const columns = { level, ...(fileName && { file_type: extname(fileName).slice(1).toLowerCase() }) };
    return { ...sample, columns, ...(isHidden(job) && { reward: null }) };
  });
  const summary = {
    ...evaluation.summary,
    ...(isHidden(job) && { metric: "accuracy" as const, score: null, mean_reward: null }),
    gaia: gaiaScores(samples, job.scorer),
  };
  return { summary, samples, submission: samples.map(submissionLine) };
}

/**
 * Evaluates a model on GAIA, or scores stored answers. `settings` gives the tools, the prompt, the limits and any
 * further rewards. With `options.out`, `submission.jsonl` is written beside the samples and the summary.
 */
export async function evaluateGaia(
  subject: Subject,
  choice: GaiaChoice = {},
  settings: EvaluateSettings = {},
  options: EvaluateOptions = {},
): Promise<GaiaEvaluation> {
  const { out, observer = {}, signal } = options;
  const chosen = validated(gaiaChoice, choice, "GAIA");
  const config = await startEvaluation(subject, withGaiaDefaults(settings), options, "evaluateGaia");
  if (config.environment) throw new InputError('GAIA asks its own questions. Remove "environment" from the config.');
  namedTask(config);
  if (out !== undefined) await checkSubmissionPlace(out);
  if (out !== undefined && "predictions" in subject && typeof subject.predictions === "string")
    checkNotReplaced([subject.predictions], [join(out, SUBMISSION), join(out, "samples.jsonl")]);

  const source = await openGaia(chosen.data, chosen.split, downloadProgress(observer, "GAIA"));
  const all = await readGaiaQuestions(source);
  const most = "predictions" in subject ? null : config.eval.max_samples;
  const questions = all.filter(({ level }) => chosen.levels?.includes(level) ?? true).slice(0, most ?? undefined);
  if (questions.length === 0)
    throw new InputError(`${source.metadata.name} has no question of level ${chosen.levels}. Choose another level.`);
  const scorer = chosen.scorer ?? config.rewards.find((entry) => entry.type === "gaia")?.scorer ?? "official";
  const job = { ...chosen, scorer, config, source, questions, observer, signal };

  const evaluation = await ("predictions" in subject
    ? scoreStored(job, subject.predictions, all)
    : play(job, subject, settings.prompt?.thinking));
  await finishEvaluation(evaluation, { observer, signal });
  if ("model" in subject && subject.model) evaluation.summary.model = subject.model;
  const result = resultOf(job, evaluation);
  if (out !== undefined) {
    await writeEvaluation(out, result as Evaluation);
    await writeFileAtomic(join(out, SUBMISSION), jsonLines(result.submission));
  }
  return result;
}
