/** The folder of an evaluation outside a run: what may be replaced there, its journal, and what is written at the end. */
import { existsSync, realpathSync } from "node:fs";
import { mkdir, rm, rmdir } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Evaluation } from "../../eval/evaluate.js";
import { type JournalConditions, NO_JOURNAL, openJournal, type Remembering } from "../../eval/journal.js";
import { EVALUATION, EVALUATION_FILES, removeOutput, writeEvaluation } from "../../eval/write.js";
import { SUITE } from "../../report/suite/output.js";
import { InputError, messageOf } from "../../support/errors.js";
import { writeFileAtomic } from "../../support/files.js";
import { mask } from "../../support/masking.js";
import type { Observer } from "../../support/observer.js";
import { requireOwn } from "../../support/own-files.js";
import { runOfEvaluation } from "../../support/run-layout.js";
import type { StoredAnswers } from "../../tasks/predictions.js";
import { TASK_KINDS, TASKS, type TaskKind } from "../../tasks/table.js";
import { storedSummary } from "./conditions.js";

/** The files in a folder that its summary shows to be a benchmark's. Their own formats leave no room for a mark. */
async function benchmarkFiles(folder: string): Promise<string[]> {
  const summary = await storedSummary(folder);
  return TASK_KINDS.flatMap(
    (kind) => (kind in summary && TASKS[kind].benchmark?.files(Reflect.get(summary, kind))) || [],
  );
}

/** Refuses a folder where writing an evaluation would replace anything but an earlier one. Call it before the work. */
export async function checkDestination(out: string, benchmark?: TaskKind): Promise<void> {
  await requireOwn(out, EVALUATION);
  if (runOfEvaluation(out) && existsSync(join(out, EVALUATION_FILES.summary)))
    throw new InputError(`${out} is one of a run's own evaluations. Choose another folder.`);
  const own = await benchmarkFiles(out);
  const names = (benchmark && TASKS[benchmark].benchmark?.files()) || [];
  await requireOwn(out, {
    ...EVALUATION,
    marks: Object.fromEntries(names.map((name) => [name, () => own.includes(name)])),
  });
}

/**
 * Refuses to replace the files that stored answers are read from, unless nothing is lost by it: an evaluation's own
 * samples may be scored again where they stand, if all of them and all their verdicts are written back. Returns whether
 * that is happening.
 */
export async function checkSources(
  out: string,
  { files, lines, answers }: StoredAnswers,
  terms: readonly string[],
): Promise<boolean> {
  const names = [EVALUATION_FILES.samples, ...(await benchmarkFiles(out))];
  const replaced = names
    .map((name) => join(out, name))
    .filter(existsSync)
    .map((path) => realpathSync(path));
  const source = files.find((path) => replaced.includes(realpathSync(path)));
  if (source === undefined) return false;
  const verdicts = [...answers.values()].flatMap(({ row }) => Object.keys(Object(row.judgements)));
  const isSamples = basename(realpathSync(source)) === EVALUATION_FILES.samples;
  const used = new Set(answers.values());
  if (isSamples && lines.every((line) => used.has(line)) && verdicts.every((name) => terms.includes(name))) return true;
  throw new InputError(`${source} holds the answers, and would be replaced. Choose another folder to write to.`);
}

/** The folder of the evaluation that stored answers are the samples of, if they are. */
export function folderOfSamples({ files: [file] }: StoredAnswers): string | undefined {
  return file !== undefined && basename(file) === EVALUATION_FILES.samples ? dirname(file) : undefined;
}

/**
 * Lends `work` the journal in `out`, if there is a folder. Its answers stay unless the result `isWhole`, with nothing
 * left to ask for. `work` must have written its results by then.
 */
export async function withJournal<T>(
  out: string | undefined,
  conditions: JournalConditions,
  observer: Observer,
  work: (journal: Remembering) => Promise<T>,
  isWhole: (result: T) => boolean,
): Promise<T> {
  if (out === undefined || (conditions.reply ?? conditions.sample) === undefined) return work(NO_JOURNAL);
  const path = join(out, EVALUATION_FILES.journal);
  const unwritable = (error: unknown) =>
    Promise.reject(new InputError(`Cannot write ${path}: ${messageOf(error)}. Choose another folder.`));
  const isNew = (await mkdir(out, { recursive: true }).catch(unwritable)) !== undefined;
  const journal = await openJournal(path, conditions).catch(unwritable);
  let isFinished = false;
  try {
    const result = await work(journal);
    isFinished = isWhole(result);
    if (journal.reused > 0)
      observer.info?.(`${journal.reused} answers came from an earlier attempt with the same settings.`);
    return result;
  } finally {
    if (!isFinished && journal.size > 0)
      observer.warn?.(`The answers so far are kept in ${path}. The same command asks only for the rest.`);
    else if ((await journal.finish()) > 0)
      observer.info?.(`${path} stays, with the answers of another evaluation that did not finish.`);
    if (isNew && journal.size === 0) await rmdir(out).catch(() => {});
  }
}

/** Replaces the evaluation in `out`, with all that was made of it. `files` are a benchmark's or a suite's own. */
export async function writeFolder(
  out: string,
  evaluation: Evaluation,
  files: Record<string, string>,
  observer: Observer,
): Promise<void> {
  // The summary says which files are a benchmark's, so it goes after the old ones and before the new.
  for (const name of await benchmarkFiles(out)) await rm(join(out, name), { force: true });
  await removeOutput(out, SUITE);
  await writeEvaluation(out, evaluation);
  for (const [name, text] of Object.entries(files)) await writeFileAtomic(join(out, name), mask(text));
  const { writeEvaluationReport } = await import("../monitoring/report-evaluation.js");
  await writeEvaluationReport(out).catch((error) => observer.warn?.(`The report is not written: ${messageOf(error)}`));
}
