/** GAIA as an evaluation: its questions with their attachments, or a submission's answers. */
import { mkdir } from "node:fs/promises";
import { extname, join, resolve } from "node:path";
import type { z } from "zod";
import type { Problem } from "../../data/problem.js";
import { InputError, messageOf } from "../../support/errors.js";
import { jsonLines } from "../../support/files.js";
import { downloadProgress } from "../../support/observer.js";
import { cacheDir } from "../../support/package.js";
import { option } from "../../support/wording.js";
import type { Exam, ExamRequest } from "../exam.js";
import type { StoredAnswers } from "../predictions.js";
import type { Task } from "../task.js";
import { type Attachment, attachmentOf } from "./attachments.js";
import type { GaiaScorer } from "./match.js";
import { type GaiaQuestion, readGaiaQuestions } from "./questions.js";
import { gaiaScores } from "./scores.js";
import { type gaiaChoice, SUBMISSION } from "./settings.js";
import { type GaiaSource, openGaia } from "./source.js";
import { readStoredAnswers, submissionLine, submittedAnswer } from "./submission.js";
import { gaiaGrade, gaiaTask } from "./task.js";

type Request = ExamRequest<z.output<typeof gaiaChoice>, unknown>;

/** Copies the questions' files to where tools may read them, and adds what the model is told of each as its `detail`. */
async function withAttachments(
  request: Request,
  source: GaiaSource,
  questions: readonly GaiaQuestion[],
): Promise<Problem[]> {
  const { options, hasTools, mostCharacters, observer, signal } = request;
  const folder = resolve(options.attachments ?? join(cacheDir(), "gaia"));
  // A server that is pointed at the folder may not start without it.
  await mkdir(folder, { recursive: true }).catch((error) => {
    throw new InputError(
      `Cannot make ${folder} (${messageOf(error)}). Choose another folder with ${option("attachments")}.`,
    );
  });
  const problems = [];
  for (const question of questions) {
    signal?.throwIfAborted();
    const detail = await attachmentOf(question, source, folder, mostCharacters);
    problems.push({ ...question, detail, row: { ...question.row, attachment: detail?.path ?? null } });
  }
  const attachments = problems.flatMap(({ detail }) => detail ?? []);
  if (attachments.length > 0) observer.info?.(`The attachments are copied to ${folder}.`);
  const warnOf = (shown: Attachment["shown"], what: string) => {
    const count = attachments.filter((attachment) => attachment.shown === shown).length;
    if (count > 0 && !hasTools)
      observer.warn?.(`No tools are set, and for ${count} of ${questions.length} questions ${what}.`);
  };
  warnOf("none", "the model gets only the path of a file that is not text");
  warnOf("start", "the model gets only the start of a file (episode.max_result_characters)");
  return problems;
}

function examTask(plain: Task, scorer: GaiaScorer, stored: StoredAnswers | undefined): Task {
  return {
    ...plain,
    // The note is no part of the question, by which `compare` pairs samples from any machine.
    messages(problem) {
      const note = (problem.detail as Attachment | undefined)?.note;
      return plain
        .messages(problem)
        .map((message) =>
          note && message.role === "user" ? { ...message, content: `${message.content}\n\n${note}` } : message,
        );
    },
    grade(problem, completion) {
      const line = stored?.answers.get(problem);
      const answer = line && submittedAnswer(line);
      return answer === undefined ? plain.grade(problem, completion) : gaiaGrade(problem, answer, scorer);
    },
    // The questions were checked as they were read.
    whyUngradable: () => null,
    summarize: (samples) => ({
      ...(samples[0]!.answer === null && { metric: "accuracy", score: null }),
      gaia: gaiaScores(samples, scorer),
    }),
  };
}

export async function gaiaExam(request: Request, scorer: GaiaScorer): Promise<Exam> {
  const { options, predictions, observer } = request;
  if (request.hasEnvironment)
    throw new InputError('GAIA asks its own questions. Remove "environment" or "rollout" from the config.');
  const source = await openGaia(options.data, options.split, downloadProgress(observer, "GAIA"));
  const all = await readGaiaQuestions(source);
  const questions = all.filter(({ level }) => options.levels?.includes(level) ?? true);
  if (questions.length === 0)
    throw new InputError(`${source.metadata.name} has no question of level ${options.levels}. Choose another level.`);
  const stored = predictions === undefined ? undefined : await readStoredAnswers(predictions, all, questions, observer);
  const isHidden = questions[0]!.answer === null;
  return {
    problems: questions.filter((question) => stored?.answers.has(question) ?? true),
    sampledFrom: questions.length,
    stored,
    prepare: (chosen) => withAttachments(request, source, chosen as GaiaQuestion[]),
    task: (prompt) => examTask(gaiaTask(prompt, scorer), scorer, stored),
    marking: { scorer },
    isUnrewarded: isHidden,
    needsNoScore: isHidden,
    episodesAtOnce: options.episodesAtOnce,
    amend(sample, problem) {
      const { level, fileName } = problem as GaiaQuestion;
      const columns = { level, ...(fileName && { file_type: extname(fileName).slice(1).toLowerCase() }) };
      return { ...sample, columns, ...(isHidden && { reward: null }) };
    },
    files: async (samples) => ({ [SUBMISSION]: jsonLines(samples.map(submissionLine)) }),
  };
}
