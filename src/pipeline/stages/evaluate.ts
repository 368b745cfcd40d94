import { testScore } from "../policy-scores.js";
import { formatScore } from "../results.js";
import type { Run } from "../run.js";

/** The base model is always evaluated too, because SFT on terse solutions can make a chat model worse. */
export async function evalSftStage(run: Run): Promise<void> {
  await testScore(run, "base");
  if (!run.results.sft) return;
  const { metric, score } = await testScore(run, "sft");
  const threshold = run.job.config.eval.sft_accuracy_threshold;
  run.results.sft_below_threshold = score < threshold;
  if (score >= threshold) return;
  run.warn(
    `The SFT model's ${metric} of ${formatScore(metric, score)} is below eval.sft_accuracy_threshold ` +
      `(${formatScore(metric, threshold)}). The run goes on, but GRPO learns little from a model that is seldom right.`,
  );
}

export async function evalGrpoStage(run: Run): Promise<void> {
  await testScore(run, "grpo");
}
