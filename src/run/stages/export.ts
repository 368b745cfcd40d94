import { promptOfRun } from "../../chat/trained-prompt.js";
import { folderOf, variantOf } from "../../export/formats.js";
import { writeExport } from "../../export/write.js";
import { command, option } from "../../support/wording.js";
import { describePolicy, type ExportResult, POLICIES, POLICY_NAMES, type Policy } from "../folder/results.js";
import type { Run } from "../run.js";
import { aboutPolicy, exportProgress, leadersOver, stepOf } from "./exported-policy.js";
import { choosePolicy, testScore } from "./policy-scores.js";

async function policyToExport(run: Run): Promise<Policy> {
  const policy = await choosePolicy(run);
  const leaders = leadersOver(run.results, policy).map((each) => `the ${POLICY_NAMES[each]} model`);
  if (leaders.length > 0) {
    run.warn(
      `The ${POLICY_NAMES[policy]} model is exported, as the lead of ${leaders.join(" and ")} on validation data is ` +
        `within noise. More data.validation_samples may tell them apart, and ${command("export", "exportRun")} writes another with ${option("policy")}.`,
    );
  }
  if (run.results.dpo && POLICIES.indexOf(policy) < POLICIES.indexOf("dpo")) {
    run.warn(
      `The ${POLICY_NAMES[policy]} model is exported, as DPO lowered the validation ${run.results.metric} by more than ` +
        `noise. Raise dpo.beta or lower dpo.learning_rate. If the pairs matter more, use ${command("export", "exportRun")} with ${option("policy", "dpo")}.`,
    );
  }
  return policy;
}

export async function exportStage(run: Run): Promise<void> {
  const { job, results } = run;
  const policy = await policyToExport(run);
  const step = stepOf(results, policy);
  await testScore(run, policy);
  const { precision, export: settings } = job.config;
  const shared = {
    model: job.files,
    adapter: await run.weightsOf(policy),
    precision,
    ...promptOfRun(job.config, results.system),
    about: aboutPolicy(results, policy, job.config),
  };
  const formats: ExportResult[] = [];
  for (const name of settings.formats) {
    const [variant, path] = [variantOf(name), run.folder.path(folderOf(name))];
    const onProgress = exportProgress(run.observer, variant.format);
    const { dtype, reason } = await writeExport({ ...shared, ...variant, out: path, onProgress });
    formats.push({ format: variant.format, path, dtype, reason });
    run.info(
      `Exported ${describePolicy(policy, step)}${name === "hf" ? "" : ` to ${folderOf(name)}`} as ${dtype}. ${reason}`,
    );
  }
  const { path, dtype, reason } = formats.find(({ format }) => format === "hf") ?? formats[0]!;
  results.export = { policy, step, path, dtype, reason, formats };
}
