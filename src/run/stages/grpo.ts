import { usageText } from "../../report/judges.js";
import { LOGGED_GROUPS } from "../../support/run-layout.js";
import { grpoSteps } from "../../train/grpo.js";
import type { GrpoBatch, GrpoMetrics } from "../../train/grpo-metrics.js";
import { Records } from "../../train/prompt-choice.js";
import { TrainingLog } from "../monitoring/training-log.js";
import type { Run } from "../run.js";
import { chosenValue, metricValidator } from "./policy-scores.js";
import { samplingOutcomes } from "./self-sampling.js";
import { startOf } from "./start.js";

/** GRPO's loss stays near 0 by construction, so it is not what people should watch. */
function describeStep({
  reward,
  accuracy,
  kl,
  teacher_kl,
  mean_length,
  tied_share,
  cut_off_share,
  reward_failures,
  mean_turns,
  failed,
  faults,
  resampled_groups,
  clipped_share,
}: GrpoMetrics): string {
  const percent = (share: number) => `${Math.round(100 * share)}%`;
  return [
    `reward ${reward?.toFixed(3) ?? "none"}`,
    accuracy !== null && `accuracy ${percent(accuracy)}`,
    kl !== null && `KL ${kl.toFixed(4)}`,
    typeof teacher_kl === "number" && `KL to the teacher ${teacher_kl.toFixed(4)}`,
    `length ${mean_length?.toFixed(0) ?? "none"}`,
    mean_turns && `turns ${mean_turns.toFixed(1)}`,
    `tied ${percent(tied_share)}`,
    resampled_groups && `${resampled_groups} groups resampled`,
    clipped_share && `clipped ${percent(clipped_share)}`,
    `cut off ${percent(cut_off_share)}`,
    reward_failures > 0 && `${reward_failures} without a reward`,
    failed && `${failed} failed`,
    faults && `${faults} with a fault`,
  ]
    .filter(Boolean)
    .join(", ");
}

function rolloutLines(step: number, { groups, advantages }: GrpoBatch) {
  return groups.slice(0, LOGGED_GROUPS).map(({ problem: { id, question, answer }, episodes }, g) => ({
    stage: "grpo" as const,
    step,
    id,
    question,
    answer,
    samples: episodes.map(({ reply, reward, terms, error, judgements }, i) => ({
      completion: reply.text,
      episode: reply.transcript,
      tokens: reply.tokenCount,
      finish_reason: reply.finishReason,
      reward,
      reward_terms: terms,
      reward_error: error,
      judgements,
      advantage: reward === null ? null : advantages[g]![i],
    })),
  }));
}

/** Warns once of a reward that fails, and once of a fault. */
function failureWatcher(run: Run): (batch: GrpoBatch) => void {
  const warned = new Set<string>();
  return ({ sampled }) => {
    for (const { error, reply } of sampled.flatMap(({ episodes }) => episodes)) {
      const { fault, failure } = reply.transcript ?? {};
      const which = failure
        ? "Episodes that break a call or a step rank last in their group"
        : `${fault ? "Episodes that meet a fault" : "Completions whose reward fails"} are left out of training`;
      if ((failure ?? error) === undefined || warned.has(which)) continue;
      warned.add(which);
      run.warn(`${which}. The first: ${failure ?? error}`);
    }
  };
}

/** The policy that it starts from is also the frozen reference. */
export async function grpoStage(run: Run): Promise<void> {
  const { compute, results } = run;
  const { config, data, task, scorer, own } = run.job;
  const { grpo: settings, seed } = config;
  const start = await run.weightsOf(await startOf(run, "grpo"));
  const { trainer, resumed } = await run.trainerFor("grpo", start);
  const frozen = resumed ? resumed.reference : start;
  const reference = frozen && settings.kl_coef > 0 ? await compute.adapter(frozen) : undefined;
  const teacher = settings.distill_coef > 0 ? await compute.teacher(run.observer) : undefined;
  const model = compute.chatModel(trainer.adapter, true);
  const validator = metricValidator(run, compute.chatModel(trainer.adapter));
  const records =
    settings.prompt_choice === "adaptive" ? new Records(resumed?.outcomes ?? (await samplingOutcomes(run))) : undefined;
  const stepsPerBatch = settings.updates_per_batch;
  const log = new TrainingLog(run, {
    stage: "grpo",
    trainer,
    resumed,
    reference: frozen,
    validator,
    stepsPerBatch,
    outcomes: records?.outcomes,
  });
  const judges = scorer.judges?.meter();
  const watch = failureWatcher(run);
  const job = { trainer, model, reference, teacher, task, scorer, problems: data.train, records, own, settings, seed };
  const result = await log.follow(async (firstStep) => {
    for await (const { metrics, batch } of grpoSteps(job, firstStep)) {
      await log.step(metrics, describeStep(metrics), batch && rolloutLines(metrics.step, batch));
      if (batch) watch(batch);
    }
  });
  for (const [term, { judge, usage, warning }] of Object.entries(judges?.() ?? {})) {
    run.info(`The judge of ${term} (${judge}) during GRPO: ${usageText(usage)}.`);
    if (warning) run.warn(warning);
  }
  results.grpo = result;
  results.validation.grpo = chosenValue(result);
  trainer.free();
  for (const adapter of [trainer.adapter, reference]) compute.free(adapter);
}
