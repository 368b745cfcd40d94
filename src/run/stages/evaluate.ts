import type { Run } from "../run.js";
import { testScore } from "./policy-scores.js";

/** The base model is always evaluated too, because SFT on terse solutions can make a chat model worse. */
export async function evalSftStage(run: Run): Promise<void> {
  await testScore(run, "base");
  if (!run.results.sft) return;
  const { score } = await testScore(run, "sft");
  run.results.sft_below_threshold = score < run.job.config.eval.sft_accuracy_threshold;
}

export async function evalGrpoStage(run: Run): Promise<void> {
  await testScore(run, "grpo");
}
