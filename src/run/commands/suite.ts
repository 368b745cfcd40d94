/** Runs a regression suite on a model or on stored answers. docs/evaluation.md shows it in use. */
import { existsSync } from "node:fs";
import { join, parse, resolve } from "node:path";
import { z } from "zod";
import { checkKeyHosts } from "../../chat/endpoint-key.js";
import { deviceSettings } from "../../engine/device/open.js";
import type { Evaluation } from "../../eval/evaluate.js";
import { EVALUATION } from "../../eval/write.js";
import { SUITE, suiteFiles } from "../../report/suite/output.js";
import { type Judge, openJudge } from "../../scoring/judges/open.js";
import type { Scorer } from "../../scoring/scorer.js";
import { InputError } from "../../support/errors.js";
import type { Observer } from "../../support/observer.js";
import { requireOwn } from "../../support/own-files.js";
import { stopwatch } from "../../support/time.js";
import { validated } from "../../support/validate.js";
import { either } from "../../support/wording.js";
import type { Sample } from "../../tasks/sample.js";
import { type Baseline, compareWithBaseline, readBaseline, writeBaseline } from "../../tasks/suite/baseline.js";
import { suiteExam } from "../../tasks/suite/exam.js";
import { objectionsTo, type SuiteResult, tagTallies, tallyOf } from "../../tasks/suite/results.js";
import { type Case, casesOf, casesTagged, suiteSettings } from "../../tasks/suite/settings.js";
import { parseEvalConfig } from "../config/file.js";
import { readSuiteFile } from "../config/suite-file.js";
import { judgeConditions, judgeOnRecord, settingsHash } from "../evaluation/conditions.js";
import { checkedSubject, conduct, type Subject } from "../evaluation/conduct.js";
import { checkDestination } from "../evaluation/folder.js";
import { suiteChoices } from "../evaluation/settings.js";

export type SuiteSubject = Subject;

const subjectSetting = z.looseObject({}).optional() as unknown as z.ZodOptional<z.ZodType<SuiteSubject, SuiteSubject>>;
const suiteSchema = suiteSettings.extend({ subject: subjectSetting });

/** A suite as it is written. It is the default export of a TypeScript suite. */
export type Suite = z.input<typeof suiteSchema>;

const suiteOptions = deviceSettings.extend({
  /** What answers, in place of the suite's own `subject`. */
  subject: subjectSetting,
  /** In place of the suite's own `judge`. */
  judge: suiteSettings.shape.judge,
  ...suiteChoices,
});

export type SuiteOptions = z.input<typeof suiteOptions> & { observer?: Observer; signal?: AbortSignal };

/** `samples` and `summary` are those of an evaluation, where a case is right if it passed. */
export interface SuiteRun extends Evaluation {
  result: SuiteResult;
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

async function checkFolder(out: string, baseline: string | undefined): Promise<void> {
  await checkDestination(out);
  await requireOwn(out, SUITE);
  const written = Object.keys({ ...EVALUATION.marks, ...SUITE.marks }).map((name) => resolve(out, name));
  if (baseline && written.includes(resolve(baseline)))
    throw new InputError(`${baseline} is one of the files that each run writes. Choose another for the baseline.`);
}

/** A hash of what decides whether each case passes, which leaves out how it is asked. */
function checksOf(cases: readonly Case[], judge: unknown): Record<string, string> {
  return Object.fromEntries(
    cases.map(({ name, origin, tags, prompt, system, history, ...checks }) => [
      name,
      settingsHash({ ...checks, judge: checks.min_judge_score && judge }),
    ]),
  );
}

/** Runs a suite, or the one in a file. A suite that does not pass is a result with `ok: false`, and no rejection. */
export async function runSuite(
  source: string | Suite,
  { observer = {}, signal, ...given }: SuiteOptions = {},
): Promise<SuiteRun> {
  const options = validated(suiteOptions, given, "suite");
  const { out, saveBaseline } = options;
  const file = typeof source === "string" ? source : undefined;
  const where = file ?? "suite";
  const suite = validated(suiteSchema, file === undefined ? source : await readSuiteFile(file), where);
  const subject = options.subject ?? suite.subject;
  if (!subject) {
    throw new InputError(
      `${where} has no "subject". Add one, or give ${either("the option subject", "--model M, --endpoint URL or --predictions FILE")}.`,
    );
  }
  const { model, predictions } = checkedSubject(subject, `${where}: subject`);
  const all = casesOf(suite, where);
  const cases = casesTagged(all, options.tags);
  const names = new Set(all.map(({ name }) => name));
  const { path, accepted } = await findBaseline(file, options, names);
  if (out !== undefined) await checkFolder(out, path);
  const judged = cases.find(({ min_judge_score }) => min_judge_score);
  const judging = judged && (options.judge ?? suite.judge);
  if (judged && !judging) {
    const advice = `Add a "judge" to the suite, or give ${either("the option judge", "--judge-model or --judge-endpoint")}.`;
    throw new InputError(`${judged.origin} has a min_judge_score, and there is no judge. ${advice}`);
  }
  checkKeyHosts([subject, judging]);

  const elapsed = stopwatch();
  const hardware = deviceSettings.strip().parse(options);
  const exam = await suiteExam(all, cases, predictions);
  let judge: Judge | undefined;
  let warning: string | undefined;
  let result!: SuiteResult;

  async function open(): Promise<Scorer> {
    judge = judging && (await openJudge(judging, { ...hardware, observer, signal }));
    warning = model && judge?.warnIfSelf(model);
    return {
      ...exam.scorer(judge && ((item, criteria) => judge!.score(item, { criteria, repeats: suite.judge_repeats }))),
      // The judge's figures are in the result, and not in the summary.
      judges: judge && { memory: judge.memory, meter: () => () => ({}) },
      close: async () => judge?.close(),
    };
  }

  async function files(samples: readonly Sample[]): Promise<Record<string, string>> {
    const results = exam.results();
    const baseline = accepted ? { file: path!, ...compareWithBaseline(results, accepted, names) } : null;
    const objections = objectionsTo(results, baseline, suite, saveBaseline);
    const ok = objections.length === 0;
    if (saveBaseline && ok) await writeBaseline(path!, results);
    if (saveBaseline && !ok) observer.warn?.(`The baseline is not saved, as ${objections[0]!.message}.`);
    result = {
      name: suite.name ?? parse(where).name,
      ok,
      objections,
      ...tallyOf(results),
      tags: tagTallies(results),
      baseline,
      saved_baseline: saveBaseline && ok ? path! : null,
      judge: judge ? { name: judge.name, usage: judge.usage(), warning } : null,
      seconds: elapsed(),
      cases: results,
    };
    return out === undefined ? {} : suiteFiles(result, samples);
  }

  const prompt = suite.thinking === undefined ? {} : { thinking: suite.thinking };
  const config = parseEvalConfig({
    ...hardware,
    prompt,
    eval: { max_samples: null, max_new_tokens: suite.max_new_tokens },
  });
  const scoring = {
    open,
    conditions: { checks: checksOf(cases, judging && [suite.judge_repeats, judgeOnRecord(judging)]) },
    journalled: judging && [all, suite.judge_repeats, judgeConditions(judging)],
  };
  const sitting = {
    exam: { ...exam, files },
    config,
    subject: model,
    prompt,
    // A suite tests a server as its users meet it.
    ownThinking: true,
    scoring,
    label: "answer",
    limitName: "max_new_tokens",
  };
  return { ...(await conduct(sitting, { out, observer, signal })), result };
}
