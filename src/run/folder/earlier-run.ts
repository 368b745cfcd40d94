/** The run that a new one is told to start from, and which of its work still holds under the new config. */
import { isDeepStrictEqual } from "node:util";
import { InputError } from "../../support/errors.js";
import { option } from "../../support/wording.js";
import { totalSteps } from "../../train/schedule.js";
import { TRAINING } from "../../train/stages.js";
import { settingAt } from "../config/trees.js";
import type { TrainingJob } from "../job.js";
import { markingOf, sharedSystem } from "../task.js";
import { AGENT_KEYS, changeToAdapter, changeUnder, LASTING_STAGES, type Now } from "./continuity.js";
import { wholeAdapter } from "./kept-adapter.js";
import { type Fingerprints, POLICY_NAMES, type TrainingStage } from "./results.js";
import { readRun, type StoredRun } from "./stored-run.js";

export interface EarlierRun extends StoredRun {
  /** The training stages that the new run takes. There is at least one. */
  taken: TrainingStage[];
  /** Whether its models would give the same replies to the test problems, and earn the same validation scores. */
  holds: { replies: boolean; validation: boolean };
  /** A change that might have altered those stages, had they been run again. */
  caveat: string | undefined;
}

/** Why the new run cannot take a stage of `run`, as the rest of a sentence about that run. */
function obstacle(run: StoredRun, stage: TrainingStage, job: TrainingJob, now: Now): string | undefined {
  const { stages, system, sampling, planned_steps } = run.results;
  if (!stages[stage]) return `has not finished ${stage}`;
  const change = changeToAdapter(run, stage, now);
  if (change) return change;
  // The rewards may decide the task, and the task the prompt.
  if (system !== undefined && system !== sharedSystem(job)) return "ran with another system prompt";
  const isSampled = stage === "sft" && sampling;
  const steps = isSampled ? totalSteps(job.config.sft, sampling.replies.kept) : job.steps[stage];
  const before = planned_steps?.[stage] ?? steps;
  return job.stages.includes(stage) && before !== steps ? `took ${before} steps of ${stage}, not ${steps}` : undefined;
}

function whatHolds(run: StoredRun, { config }: TrainingJob, now: Now): EarlierRun["holds"] {
  const isSame = (key: string) => settingAt(run.config, key) === settingAt(config, key);
  const isAskedAlike = isSame("eval.max_new_tokens") && !changeUnder(run, AGENT_KEYS, now);
  const { metric } = config.eval;
  const isScoredAlike =
    metric === run.results.metric &&
    (metric === "reward"
      ? !changeUnder(run, ["rewards"], now)
      : isDeepStrictEqual(markingOf(run.config), markingOf(config)));
  return {
    replies: isAskedAlike && ["eval.max_samples", "eval.k", "eval.temperature"].every(isSame),
    validation: isAskedAlike && isScoredAlike,
  };
}

/** Reads the run in `dir`, and changes nothing in it. One with no stage to take is an InputError. */
export async function openEarlierRun(dir: string, job: TrainingJob, fingerprints: Fingerprints): Promise<EarlierRun> {
  const [run, now] = [await readRun(dir), { config: job.config, fingerprints }];
  const stages = LASTING_STAGES.filter((each) => run.results.stages[each] || job.stages.includes(each));
  const first = stages[0] ?? LASTING_STAGES[0]!;
  const reason = obstacle(run, first, job, now);
  if (reason) {
    throw new InputError(
      `The run in ${dir} ${reason}. So its ${POLICY_NAMES[first]} is not this run's. Leave out ${option("from")} to ` +
        "train anew, or give any adapter as model.adapter.",
    );
  }
  const taken: TrainingStage[] = [];
  for (const stage of stages) {
    if (obstacle(run, stage, job, now)) break;
    if (run.results[stage]) await wholeAdapter(run, stage);
    taken.push(stage);
  }
  const isRewarded = taken.some((stage) => TRAINING[stage].isRewarded(run.config));
  const caveat = changeUnder(run, [...AGENT_KEYS, ...(isRewarded ? ["rewards"] : [])], now);
  return { ...run, taken, holds: whatHolds(run, job, now), caveat };
}

export function describeTaken({ taken }: EarlierRun): string {
  return taken.map((stage) => POLICY_NAMES[stage]).join(" and ");
}
