import { promptOfRun } from "../../chat/trained-prompt.js";
import { folderOf, variantOf } from "../../export/formats.js";
import { writeExport } from "../../export/write.js";
import { describePolicy, type ExportResult, trainedPolicies } from "../folder/results.js";
import type { Run } from "../run.js";
import { aboutPolicy, bestPolicy, exportProgress, stepOf } from "./exported-policy.js";
import { testScore, validationScore } from "./policy-scores.js";

export async function exportStage(run: Run): Promise<void> {
  const { job, results } = run;
  const candidates = trainedPolicies(results);
  if (candidates.length > 1) for (const policy of candidates) await validationScore(run, policy);
  const policy = bestPolicy(results);
  const step = stepOf(results, policy);
  await testScore(run, policy);
  const { prompt, precision, export: settings } = job.config;
  const shared = {
    model: job.files,
    adapter: await run.weightsOf(policy),
    precision,
    ...promptOfRun(prompt, results.system),
    about: aboutPolicy(results, policy, prompt.template),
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
