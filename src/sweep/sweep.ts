/** Searches a config's settings. */
import { z } from "zod";
import { endingOf } from "../report/presence.js";
import { formatScore } from "../report/scores.js";
import type { TrainOptions } from "../run/options.js";
import { InputError } from "../support/errors.js";
import { ALONE_ADVICE, LAUNCH } from "../support/launch.js";
import type { Observer } from "../support/observer.js";
import { stopwatch } from "../support/time.js";
import { validated } from "../support/validate.js";
import { option } from "../support/wording.js";
import { SweepFolder } from "./folder.js";
import { type Inputs, openInputs } from "./inputs.js";
import { sweepOptions } from "./options.js";
import { writeOutputs } from "./outputs.js";
import { SweepReport } from "./page.js";
import { describeSettings, type Plan, planSweep } from "./plan.js";
import { rankedTrial, type SweepResults } from "./ranking.js";
import { onCommonProblems, ranked, statusOf, type TrialRecord } from "./records.js";
import type { SweepInput } from "./settings.js";
import { SharedSft } from "./shared-sft.js";
import { settingsAt } from "./space.js";
import { Trial } from "./trial.js";

/** Long enough for a dead holder of a trial on another machine to be found out. */
const LOCK_SECONDS = 12;

export interface SweepOptions
  extends Pick<TrainOptions, "observer" | "signal" | "saveRequests" | "onStage" | "howToResume">,
    z.input<typeof sweepOptions> {
  /** KEY=VALUE settings, each of the sweep or else of its base config. */
  set?: readonly string[];
}

/** What the report of a trial's own run says. */
const howToResume = () => ({
  text: "This run is part of a sweep, whose own report.html says whether and how to go on.",
});

const optionsSchema = sweepOptions.extend({ set: z.array(z.string()).optional() });

function warnOfNoChecks({ settings, stages, variations, config }: Plan, { steps }: Inputs, observer: Observer): void {
  const last = stages.at(-1)!;
  const every = config(variations[0]!)[last].eval_steps;
  if (!settings.early_stopping.enabled || (every !== null && every < steps[last])) return;
  observer.warn?.(
    `A trial of ${steps[last]} steps cannot be stopped early, as ${last}.eval_steps is ${every}. Lower that, or set ` +
      "early_stopping.enabled to false.",
  );
}

/** Checks all that can be checked before any training. It writes nothing. */
export async function openSweep(input: string | SweepInput, options: SweepOptions) {
  if (LAUNCH) {
    throw new InputError(
      `${LAUNCH.launcher} started ${LAUNCH.size} ranks, but a sweep's trial is one process. Give each job its own ` +
        `trial, or let several resume the sweep. ${ALONE_ADVICE}.`,
    );
  }
  const { set, trial } = validated(optionsSchema, options, "sweep");
  const { observer = {} } = options;
  const plan = await planSweep(input, set);
  const { trials } = plan.search;
  if (trial !== undefined && trial > trials)
    throw new InputError(`There is no trial ${trial}. This sweep has trials 1 to ${trials}.`);
  const inputs = await openInputs(plan, observer);
  if (trials < (plan.settings.trials ?? 0)) observer.info?.(`The space has only ${trials} points, each tried once.`);
  warnOfNoChecks(plan, inputs, observer);
  return {
    folder: new SweepFolder(plan, inputs.metric, options.signal),
    inputs,
    resume: Boolean(options.resume || options.retry || trial),
    asked: trial ? [trial] : Array.from({ length: trials }, (_, i) => i + 1),
  };
}

export function hasWorkLeft(record: TrialRecord | undefined, { seeds }: Plan, retry = false): boolean {
  const status = record ? statusOf(record, seeds) : "unfinished";
  return status === "unfinished" || (retry && status === "failed");
}

/** The point is on record before the lock is given back, so no other process can choose it too. */
function newRecord(folder: SweepFolder, trial: number): Promise<TrialRecord> {
  const { seeds, search } = folder.plan;
  return folder.exclusively(async () => {
    const order = ranked(onCommonProblems(await folder.records(), seeds).records, seeds);
    const scored = order.filter((each) => ["finished", "stopped"].includes(statusOf(each, seeds))).length;
    const points = order.map(({ point }) => point);
    const point = search.pointOf(trial, points.slice(0, scored), points.slice(scored));
    const record = { trial, point, checks: [], results: [], deaths: 0, seconds: 0 };
    await folder.save(record);
    return record;
  });
}

/** A bar that a stopped trial left unfinished must not be taken for the next trial's. */
function labelled(observer: Observer, record: TrialRecord): Observer {
  const { trial } = record;
  return {
    // A run that is stopped says how to resume it, which the sweep will not do.
    info: (message) => record.is_stopped ?? observer.info?.(message),
    warn: (message) => observer.warn?.(`Trial ${trial}: ${message}`),
    progress: (progress) => observer.progress?.({ ...progress, label: `trial ${trial}, ${progress.label}` }),
    profile: observer.profile?.bind(observer),
  };
}

function announce({ plan, metric }: SweepFolder, record: TrialRecord, observer: Observer): void {
  const { trial, status, score, note } = rankedTrial(plan, record);
  if (status === "failed") observer.warn?.(`Trial ${trial} failed: ${note}`);
  else if (status === "stopped") observer.info?.(`Trial ${trial} is stopped ${note}, as it is below the median.`);
  else observer.info?.(`Trial ${trial} has finished, with validation ${metric} ${formatScore(metric, score!)}.`);
}

interface Sweeping {
  shared: SharedSft;
  report: SweepReport;
  options: SweepOptions;
}

/** Runs a trial if it has work left. False if another process still holds it after `seconds`. */
async function attempt({ shared, report, options }: Sweeping, trial: number, seconds: number): Promise<boolean> {
  const { folder } = shared;
  const { plan } = folder;
  const { observer = {}, retry, saveRequests, onStage } = options;
  options.signal?.throwIfAborted();
  if (!hasWorkLeft(await folder.record(trial), plan, retry)) return true;
  const lock = await folder.lockTrial(trial, seconds);
  if (!lock) return false;
  try {
    const record = (await folder.record(trial)) ?? (await newRecord(folder, trial));
    if (!hasWorkLeft(record, plan, retry)) return true;
    delete record.error;
    observer.info?.(
      `Trial ${trial} of ${plan.search.trials}: ${describeSettings(settingsAt(plan.space, record.point))}`,
    );
    const signal = AbortSignal.any([lock.lost, ...(options.signal ? [options.signal] : [])]);
    await report.holds(trial);
    const onProgress = () => report.changed();
    const controls = { observer: labelled(observer, record), signal, saveRequests, onStage, howToResume, onProgress };
    await new Trial(folder, shared, record, controls).run().finally(async () => {
      if (!lock.lost.aborted) await folder.save({ ...record, deaths: 0 });
    });
    announce(folder, record, observer);
  } finally {
    await lock.release();
  }
  await writeOutputs(folder);
  return true;
}

async function runTrials(sweeping: Sweeping, asked: readonly number[]): Promise<SweepResults> {
  const { shared, options } = sweeping;
  const { folder } = shared;
  const held: number[] = [];
  for (const trial of asked) if (!(await attempt(sweeping, trial, 0))) held.push(trial);
  const waited = stopwatch();
  for (const trial of held) {
    if (await attempt(sweeping, trial, Math.max(0, LOCK_SECONDS - waited()))) continue;
    if (options.trial) throw new InputError(`Trial ${trial} is being run by another process. Choose another.`);
    options.observer?.info?.(`Trial ${trial} is left to the process that is running it.`);
  }

  const results = await writeOutputs(folder);
  const own = results.trials.filter(({ trial }) => asked.includes(trial));
  const failed = own.filter(({ status }) => status === "failed");
  // One that was stopped early may have given way to trials that failed later.
  const isLost = ({ status }: (typeof own)[number]) => status === "failed" || (status === "stopped" && !results.best);
  if (failed[0] && own.every(isLost)) {
    const { trial, note } = failed[0];
    const all = failed.length === own.length ? "Every trial failed" : "No trial finished";
    const which = own.length > 1 ? `${all}. Trial ${trial}` : `Trial ${trial} failed`;
    throw new Error(`${which}: ${note} (${option("retry", true)} runs failed trials again.)`);
  }
  return results;
}

/**
 * Runs a sweep, given as the path of its file or as its content. Bad input is an `InputError`, thrown before anything is
 * trained or written. A trial that fails is ranked last, and the call rejects only if it leaves nothing to choose from.
 */
export async function sweep(input: string | SweepInput, options: SweepOptions = {}): Promise<SweepResults> {
  const { folder, inputs, resume, asked } = await openSweep(input, options);
  await folder.begin(inputs, resume);
  const report = new SweepReport(folder, options);
  await report.start();
  try {
    const results = await runTrials({ shared: new SharedSft(folder, options.retry ?? false), report, options }, asked);
    await report.end({ state: "finished" });
    return results;
  } catch (error) {
    await report.end(endingOf(error, options.signal?.aborted));
    throw error;
  }
}
