/** Checks a sweep as a real one would, and says what would run. It trains nothing, and writes nothing. */
import type { Metric } from "../eval/analysis/compare.js";
import type { TrialStatus } from "../report/page/sweep-data.js";
import { asJson } from "../run/config/trees.js";
import type { TrainingStage } from "../run/folder/results.js";
import { InputError } from "../support/errors.js";
import { statusOf } from "./records.js";
import type { SweepInput, SweepSettings } from "./settings.js";
import { isReadBySft, ownStages, sftName } from "./shared-sft.js";
import { settingsAt } from "./space.js";
import { hasWorkLeft, openSweep, type SweepOptions } from "./sweep.js";

export interface SweepDryRun {
  dir: string;
  method: SweepSettings["method"];
  metric: Metric;
  validation_problems: number;
  seeds: readonly number[];
  stages: TrainingStage[];
  early_stopping: SweepSettings["early_stopping"];
  keys: string[];
  /** The configs that were checked against the schema. */
  checked_points: number;
  /** `settings` is null where TPE will choose them from the results. */
  trials: { trial: number; settings: Record<string, unknown> | null; status: TrialStatus | "new"; runs: boolean }[];
  /** The most runs of each stage that these trials take from their start. */
  runs: Partial<Record<TrainingStage, number>>;
}

export async function dryRunSweep(input: string | SweepInput, options: SweepOptions = {}): Promise<SweepDryRun> {
  const { folder, inputs, resume, asked } = await openSweep(input, options);
  const { plan } = folder;
  const { settings, space, seeds, stages, search } = plan;
  const records = await folder.check(inputs, resume).then(
    () => folder.records(),
    (error) => {
      if (!(error instanceof InputError)) throw error;
      options.observer?.warn?.(`A real sweep would be refused. ${error.message}`);
      return [];
    },
  );
  const trials = asked.map((trial) => {
    const record = records.find((each) => each.trial === trial);
    const point = record?.point ?? search.planned[trial - 1];
    const status = record ? statusOf(record, seeds) : ("new" as const);
    return { trial, point, status, runs: hasWorkLeft(record, plan, options.retry) };
  });

  const left = trials.filter(({ runs }) => runs);
  const first = plan.config(plan.variations[0]!);
  const isOneSft = space.every(({ key }) => !isReadBySft(key, first));
  const sftRuns = new Set(left.map(({ trial, point }) => (isOneSft ? 0 : point ? sftName(plan, point, 0) : trial)))
    .size;
  const runsOf = (stage: TrainingStage) => seeds.length * (ownStages(plan).includes(stage) ? left.length : sftRuns);
  return {
    dir: plan.dir,
    method: settings.method,
    metric: inputs.metric,
    validation_problems: inputs.validationProblems,
    seeds,
    stages,
    early_stopping: settings.early_stopping,
    keys: space.map(({ key }) => key),
    checked_points: plan.checked,
    trials: trials.map(({ point, ...each }) => ({
      ...each,
      settings: point ? asJson(settingsAt(space, point)) : null,
    })),
    runs: Object.fromEntries(stages.map((stage) => [stage, runsOf(stage)])),
  };
}
