/** Which policy GRPO starts from. */

import { checkpointSteps } from "../folder/checkpoints.js";
import { describePolicy, describeValidation, type Policy } from "../folder/results.js";
import { validatesStart } from "../folder/version-1.js";
import type { Run } from "../run.js";
import { leadersOver, stepOf } from "./exported-policy.js";
import { choosePolicy } from "./policy-scores.js";

/** The SFT policy, unless validation shows it to be worse than the base. A GRPO that has begun keeps to its choice. */
export async function startOfGrpo(run: Run): Promise<Policy> {
  const { results, job, folder } = run;
  const latest = results.sft ? "sft" : "base";
  if (checkpointSteps(folder.checkpointsDir("grpo")).length > 0) return results.grpo_start ?? latest;
  const chooses = latest === "sft" && validatesStart(job.config);
  const policy = chooses ? await choosePolicy(run) : latest;
  results.grpo_start = policy;
  const start = `GRPO starts from ${describePolicy(policy, stepOf(results, policy))}`;
  const scores = `${describeValidation(results, job.config.eval.metric)}.`;
  if (!chooses) run.info(`${start}.`);
  else if (policy === "base") run.warn(`${start}, as SFT made it worse by more than noise. ${scores}`);
  else
    run.info(
      `${start}${leadersOver(results, policy).length > 0 ? ", as the base's lead is within noise" : ""}. ${scores}`,
    );
  return policy;
}
