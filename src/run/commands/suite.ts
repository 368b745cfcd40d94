/** Runs a regression suite on a model or on stored answers. docs/suites.md shows it in use. */
import { existsSync } from "node:fs";
import { join, parse, resolve } from "node:path";
import { z } from "zod";
import { checkKeyHosts } from "../../chat/endpoint-key.js";
import { checkSubject, type LocalJob, type ModelSubject, openSubject } from "../../chat/subject.js";
import type { Problem } from "../../data/problem.js";
import { promptSettings } from "../../data/prompt.js";
import { type DeviceSettings, deviceSettings } from "../../engine/device/open.js";
import type { Evaluation } from "../../eval/evaluate.js";
import { readPredictions } from "../../eval/predictions.js";
import { summarize } from "../../eval/summary.js";
import { checkNotReplaced, checkOwnFiles, writeEvaluation } from "../../eval/write.js";
import { JUNIT_MARK, junitXml } from "../../report/suite/junit.js";
import { MARKDOWN_MARK, suiteMarkdown } from "../../report/suite/markdown.js";
import { type Judge, openJudge } from "../../scoring/judges/open.js";
import type { JudgeSettings } from "../../scoring/judges/settings.js";
import { InputError } from "../../support/errors.js";
import { jsonText, writeFileAtomic } from "../../support/files.js";
import { type Observer, problemProgress } from "../../support/observer.js";
import { stopwatch } from "../../support/time.js";
import { validated } from "../../support/validate.js";
import { Prompts } from "../../tasks/prompts.js";
import { type Answer, askCases, type StoredAnswers, storedAnswers } from "../../tasks/suite/answers.js";
import { type Baseline, compareWithBaseline, readBaseline, writeBaseline } from "../../tasks/suite/baseline.js";
import { type CaseResult, type CheckOptions, checkCase } from "../../tasks/suite/checks.js";
import { objectionsTo, type SuiteResult, sampleOfCase, tagTallies, tallyOf } from "../../tasks/suite/results.js";
import { type Case, casesOf, casesTagged, conversationOf, suiteSettings } from "../../tasks/suite/settings.js";
import { textTask } from "../../tasks/text/task.js";
import { readSuiteFile } from "../config/suite-file.js";
import { checkDestination } from "./evaluate.js";

export type SuiteSubject = ModelSubject | { predictions: StoredAnswers };

const subjectSetting = z.looseObject({}).optional() as unknown as z.ZodOptional<z.ZodType<SuiteSubject, SuiteSubject>>;
const suiteSchema = suiteSettings.extend({ subject: subjectSetting });
const stored = z.strictObject({
  predictions: z.union([z.string().min(1), z.array(z.string()), z.record(z.string(), z.string())], {
    error: "must be a file, a list of texts, or texts by their cases' names",
  }),
});

/** A suite as it is written. It is the default export of a TypeScript suite. */
export type Suite = z.input<typeof suiteSchema>;

const suiteOptions = deviceSettings.extend({
  /** What answers, in place of the suite's own `subject`. */
  subject: subjectSetting,
  /** In place of the suite's own `judge`. */
  judge: suiteSettings.shape.judge,
  /** Runs only the cases with one of these tags. */
  tags: z.array(z.string()).readonly().default([]),
  /** The baseline's file. For `name.yaml` it is `name.baseline.json`, if that exists. Null compares with none. */
  baseline: z.string().min(1).nullish(),
  /** Accepts this run as the baseline, unless it has an error or falls below `min_pass_rate`. */
  saveBaseline: z.boolean().default(false),
  /** The folder for the samples, the summary, `suite.json`, `junit.xml` and `report.md`. Without it none is written. */
  out: z.string().min(1).optional(),
});

export type SuiteOptions = z.input<typeof suiteOptions> & { observer?: Observer; signal?: AbortSignal };

/** `samples` and `summary` are those of an evaluation, where a case is right if it passed. */
export interface SuiteRun extends Evaluation {
  result: SuiteResult;
}

interface SuiteJob extends Pick<SuiteOptions, "signal"> {
  suite: z.output<typeof suiteSchema>;
  subject: SuiteSubject;
  all: readonly Case[];
  /** Those that the tags choose. */
  cases: readonly Case[];
  hardware: DeviceSettings;
  observer: Observer;
}

/** A mark that tells each of our files from a user's file of the same name. */
const OWN_FILES = { "suite.json": '"objections":', "junit.xml": JUNIT_MARK, "report.md": MARKDOWN_MARK };

function checkedSubject(subject: SuiteSubject | undefined, where: string): SuiteSubject {
  if (!subject) {
    throw new InputError(
      `${where} has no "subject". Add one, or give --model M, --endpoint URL or --predictions FILE.`,
    );
  }
  if ("predictions" in subject) validated(stored, subject, `${where}: subject`);
  else checkSubject(subject, `${where}: subject`);
  return subject;
}

/** The baseline's path, and what it holds if it is there to compare with. */
async function findBaseline(
  file: string | undefined,
  { baseline, saveBaseline, tags }: z.output<typeof suiteOptions>,
  names: ReadonlySet<string>,
): Promise<{ path?: string; accepted?: Baseline }> {
  const usual = file && join(parse(file).dir, `${parse(file).name}.baseline.json`);
  const path = baseline === null ? undefined : (baseline ?? usual);
  if (saveBaseline && !path)
    throw new InputError("There is no file to save the baseline to. Give one as the baseline.");
  if (saveBaseline && tags.length > 0) throw new InputError("A baseline holds the whole suite. Save it without a tag.");
  if (!path || (!existsSync(path) && (saveBaseline || !baseline))) return { path };
  const accepted = await readBaseline(path);
  if (accepted.some(({ name }) => names.has(name))) return { path, accepted };
  throw new InputError(`${path} is the baseline of other cases, as it shares no name. Remove it, or choose another.`);
}

async function answersOf(job: SuiteJob, judge: Judge | undefined): Promise<{ answers: Answer[]; thinking: boolean }> {
  const { suite, subject, cases, observer, signal } = job;
  if ("predictions" in subject) {
    return { answers: cases.map(await storedAnswers(subject.predictions, job.all)), thinking: suite.thinking ?? false };
  }
  const opened = await openSubject(subject, observer);
  // One of our exports thinks as it was trained to, and its template adds its system prompt where a case has none.
  const thinking = suite.thinking ?? opened.files?.defaults.thinking ?? false;
  const local: LocalJob = (files) => {
    const asked = new Map(cases.map((each) => [{ origin: each.origin } as Problem, conversationOf(each)]));
    const task = { ...textTask(promptSettings.parse({})), messages: (problem: Problem) => asked.get(problem)! };
    const prompts = new Prompts(files, task, thinking);
    const { sequence } = prompts.measure([...asked.keys()], suite.max_new_tokens, "max_new_tokens");
    const workload = { sequenceTokens: sequence, replies: cases.length, taken: judge?.memory };
    return { thinking, workload, settings: job.hardware, signal };
  };
  const asking = { maxNewTokens: suite.max_new_tokens, signal, onProgress: problemProgress(observer, "answer") };
  return { answers: await opened.lend(local, (model) => askCases(model, cases, asking)), thinking };
}

/** Checks every answer. Progress follows the judge, as the other checks take no time. */
function checkAll(
  job: SuiteJob,
  answers: Answer[],
  thinking: boolean,
  judge: Judge | undefined,
): Promise<CaseResult[]> {
  const progress = problemProgress(job.observer, "judge");
  const options: CheckOptions = {
    thinking,
    judge: judge && ((item, criteria) => judge.score(item, { criteria, repeats: job.suite.judge_repeats })),
  };
  let done = 0;
  const check = (each: Case, i: number) => checkCase(each, answers[i]!, options);
  if (!judge) return Promise.all(job.cases.map(check));
  progress(0, answers.length);
  return Promise.all(job.cases.map((each, i) => check(each, i).finally(() => progress(++done, answers.length))));
}

/** The judge is opened first, so that a fault in its settings costs no answers. */
async function runCases(job: SuiteJob, settings: JudgeSettings | undefined) {
  const { cases, subject, hardware, observer, signal } = job;
  const judged = cases.find(({ min_judge_score }) => min_judge_score);
  if (judged && !settings) {
    const advice = 'Add a "judge" to the suite, or give --judge-model or --judge-endpoint.';
    throw new InputError(`${judged.origin} has a min_judge_score, and there is no judge. ${advice}`);
  }
  if (judged) checkKeyHosts([subject, settings]);
  const judge = judged && (await openJudge(settings!, { ...hardware, observer, signal }));
  try {
    const warning = "predictions" in subject ? undefined : judge?.warnIfSelf(subject);
    const { answers, thinking } = await answersOf(job, judge);
    const results = await checkAll(job, answers, thinking, judge);
    signal?.throwIfAborted();
    const samples = cases.map((each, i) => sampleOfCase(each, answers[i]!, results[i]!, thinking));
    return { results, samples, judge: judge ? { name: judge.name, usage: judge.usage(), warning } : null };
  } finally {
    await judge?.close();
  }
}

async function checkFolder(
  out: string,
  subject: SuiteSubject,
  cases: readonly Case[],
  baseline?: string,
): Promise<void> {
  await checkDestination(out);
  await checkOwnFiles(out, OWN_FILES, "suite");
  const written = ["samples.jsonl", "summary.json", ...Object.keys(OWN_FILES)].map((name) => resolve(out, name));
  if (baseline && written.includes(resolve(baseline)))
    throw new InputError(`${baseline} is one of the files that each run writes. Choose another for the baseline.`);
  // Samples may be scored again where they stand, as long as every one of them is written back.
  const file = "predictions" in subject && subject.predictions;
  if (typeof file !== "string" || parse(file).base !== "samples.jsonl") return;
  const names = new Set(cases.map(({ name }) => name));
  if ((await readPredictions(file)).some(({ id }) => !names.has(id!))) checkNotReplaced([file], written);
}

async function writeRun(out: string, run: SuiteRun): Promise<void> {
  const { result, samples } = run;
  await writeEvaluation(out, run);
  await writeFileAtomic(join(out, "junit.xml"), junitXml(result, samples));
  await writeFileAtomic(join(out, "report.md"), suiteMarkdown(result, samples));
  await writeFileAtomic(join(out, "suite.json"), jsonText(result));
}

/** Runs a suite, or the one in a file. A suite that does not pass is a result with `ok: false`, and no rejection. */
export async function runSuite(
  source: string | Suite,
  { observer = {}, signal, ...given }: SuiteOptions = {},
): Promise<SuiteRun> {
  const options = validated(suiteOptions, given, "suite");
  const { out, saveBaseline, device, precision, threads, memory_budget } = options;
  const file = typeof source === "string" ? source : undefined;
  const where = file ?? "suite";
  const suite = validated(suiteSchema, file === undefined ? source : await readSuiteFile(file), where);
  const subject = checkedSubject(options.subject ?? suite.subject, where);
  const all = casesOf(suite, where);
  const cases = casesTagged(all, options.tags);
  const names = new Set(all.map(({ name }) => name));
  const { path, accepted } = await findBaseline(file, options, names);
  if (out !== undefined) await checkFolder(out, subject, cases, path);

  const elapsed = stopwatch();
  const job = { suite, subject, all, cases, hardware: { device, precision, threads, memory_budget }, observer, signal };
  const { results, samples, judge } = await runCases(job, options.judge ?? suite.judge);
  const seconds = elapsed();
  const baseline = accepted ? { file: path!, ...compareWithBaseline(results, accepted, names) } : null;
  const objections = objectionsTo(results, baseline, suite, saveBaseline);
  const ok = objections.length === 0;
  if (saveBaseline && ok) await writeBaseline(path!, results);
  if (saveBaseline && !ok) observer.warn?.(`The baseline is not saved, as ${objections[0]!.message}.`);
  const result: SuiteResult = {
    name: suite.name ?? parse(where).name,
    ok,
    objections,
    ...tallyOf(results),
    tags: tagTallies(results),
    baseline,
    saved_baseline: saveBaseline && ok ? path! : null,
    judge,
    seconds,
    cases: results,
  };
  const run = { result, samples, summary: summarize(samples, { metric: "accuracy", k: 1, seconds }, result.pass_rate) };
  if ("model" in subject && subject.model) run.summary.model = subject.model;
  if (out !== undefined) await writeRun(out, run);
  return run;
}
