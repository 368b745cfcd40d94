/** Which policy a training stage starts from. */

import { checkpointSteps } from "../folder/checkpoints.js";
import {
  describePolicy,
  describeValidation,
  POLICY_NAMES,
  type Policy,
  type TrainingStage,
  trainedPolicies,
} from "../folder/results.js";
import { validatesStart } from "../folder/version-1.js";
import type { Run } from "../run.js";
import { leadersOver, stepOf } from "./exported-policy.js";
import { choosePolicy } from "./policy-scores.js";

/** The latest policy, unless validation shows it to be worse than an earlier one. A stage that has begun keeps to its choice. */
export async function startOf(run: Run, stage: TrainingStage): Promise<Policy> {
  const { results, job, folder } = run;
  const latest = trainedPolicies(results).at(-1)!;
  if (checkpointSteps(folder.checkpointsDir(stage)).length > 0) return results[`${stage}_start`] ?? latest;
  const chooses = latest !== "base" && validatesStart(job.config, stage);
  const policy = chooses ? await choosePolicy(run) : latest;
  results[`${stage}_start`] = policy;
  const start = `${POLICY_NAMES[stage]} starts from ${describePolicy(policy, stepOf(results, policy))}`;
  const scores = `${describeValidation(results, job.config.eval.metric)}.`;
  const [leader] = leadersOver(results, policy);
  if (!chooses) run.info(`${start}.`);
  else if (policy !== latest)
    run.warn(`${start}, as ${POLICY_NAMES[latest]} made it worse by more than noise. ${scores}`);
  else run.info(`${start}${leader ? `, as the ${POLICY_NAMES[leader]}'s lead is within noise` : ""}. ${scores}`);
  return policy;
}
