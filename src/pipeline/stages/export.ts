import { basename, isAbsolute } from "node:path";
import type { Summary } from "../../eval/summary.js";
import { exportMerged } from "../../export/merge.js";
import type { Job } from "../job.js";
import { testScore, validationScore } from "../policy-scores.js";
import { describePolicy, formatScore, type Policy, trainedPolicies } from "../results.js";
import type { Run } from "../run.js";

/** The best on validation data. A tie goes to the later one. */
async function choosePolicy(run: Run): Promise<Policy> {
  const candidates = trainedPolicies(run.results);
  let best: Policy = "base";
  for (const policy of candidates.slice(1)) {
    if ((await validationScore(run, policy)) >= (await validationScore(run, best))) best = policy;
  }
  return best;
}

/** The system message of every training problem. Rows with different ones of their own leave the export with none. */
function sharedSystem({ task, data }: Job): string | undefined {
  const firsts = data.train.map((problem) => task.messages(problem)[0]!);
  const systems = new Set(firsts.map(({ role, content }) => (role === "system" ? content : undefined)));
  return systems.size === 1 ? [...systems][0] : undefined;
}

function modelCard(baseModel: string, what: string, { metric, score, total }: Summary, system?: string): string {
  // A model card is made to be shared, so it does not give away a local path.
  const isLocal = isAbsolute(baseModel);
  const name = isLocal ? basename(baseModel) : baseModel;
  return `---
library_name: transformers
pipeline_tag: text-generation
${isLocal ? "" : `base_model: ${JSON.stringify(name)}\n`}---

# ${name}, from rl-train

This is ${what}, the best of its run on validation data. Its ${metric} on ${total} test problems is
${formatScore(metric, score)}.${system ? " The chat template adds the run's system prompt to a conversation that has none." : ""}
`;
}

export async function exportStage(run: Run): Promise<void> {
  const { config, files } = run.job;
  const policy = await choosePolicy(run);
  const step = policy === "base" ? null : run.results[policy]!.chosen_step;
  const what = describePolicy(policy, step);
  const system = sharedSystem(run.job);
  const path = run.folder.path("export");
  const { dtype, reason } = await exportMerged({
    card: modelCard(files.name, what, await testScore(run, policy), system),
    model: files,
    adapter: await run.weightsOf(policy),
    out: path,
    system,
    thinking: config.prompt.thinking,
  });
  run.results.export = { policy, step, path, dtype, reason };
  run.info(`Exported ${what} as ${dtype}. ${reason}`);
}
