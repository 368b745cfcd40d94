/** What a run will take, in memory and in time, before it starts. */
import type { Problem } from "../../data/problem.js";
import type { DeviceInfo } from "../../engine/device/device.js";
import { trainableParameters } from "../../engine/model/adapter.js";
import type { Example } from "../../engine/model/micro-batches.js";
import { evaluatedProblems } from "../../eval/evaluate.js";
import { sum } from "../../support/numbers.js";
import type { Pair } from "../../train/dpo.js";
import { sequencesIn } from "../../train/examples.js";
import { batchAt } from "../../train/schedule.js";
import { examplesOf } from "../../train/sft.js";
import { TRAINING, TRAINING_STAGES, type TrainingStage } from "../../train/stages.js";
import { validatesStart } from "../folder/version-1.js";
import type { TrainingJob } from "../job.js";
import type { JobPlan } from "./memory.js";
import type { Probe } from "./probe.js";

/** On a GPU, the bytes of it that the run, its teacher and its judges hold. On the CPU, those of the whole process. */
export function peakBytes(job: TrainingJob, plan: JobPlan, { kind, isHostMemory }: DeviceInfo): number {
  const { sft, grpo } = plan.teacher;
  const held = isHostMemory ? process.memoryUsage.rss() : (job.workload.taken?.[kind] ?? 0);
  const own = isHostMemory ? hostBytes(job, plan) : plan.bytes.total;
  return held + Math.max(own + (grpo?.bytes.total ?? 0), sft?.bytes.total ?? 0);
}

const trainedIn = (steps: TrainingJob["steps"]) => TRAINING_STAGES.filter((stage) => steps[stage] > 0);

/** The plan, and the copies of the adapter that pass through the host. */
function hostBytes({ files, lora, steps, config }: TrainingJob, { bytes }: JobPlan): number {
  const copy = 4 * trainableParameters(files.architecture, lora);
  const workspace = Math.max(bytes.cache, bytes.activations);
  const resting = bytes.total - workspace;
  const trained = trainedIn(steps);
  if (trained.length === 0) return resting + workspace;
  // The plan has room for a reference, which only a stage after another needs. The host then keeps that one too.
  const reference = trained.length > 1 ? copy : -copy;
  const best = trained.every((stage) => config[stage].eval_steps === null) ? 0 : copy;
  // A checkpoint reads three copies, after the workspace has been given back.
  return resting + reference + best + Math.max(workspace, 3 * copy);
}

/** Seconds on one device, if every reply runs to its token limit. Endpoints, rewards, tools, saving and exporting are left out. */
export type TimeEstimate = Record<"loading" | TrainingStage | "evaluation" | "total", number>;

/** So many prompts stand for all. */
const TYPICAL = 16;

function typical<T>(all: readonly T[], count: number): T[] {
  const size = Math.min(count, all.length);
  return Array.from({ length: size }, (_, i) => all[Math.floor((i * all.length) / size)]!);
}

/** The seconds of each part of a job. */
class Timing {
  constructor(
    readonly job: TrainingJob,
    readonly probe: Probe,
    readonly plan: JobPlan,
  ) {}

  /** The time of a local teacher's work in `stage` over that of the model's, going by their weights. */
  #teacherScale(stage: TrainingStage): number {
    return (this.plan.teacher[stage]?.bytes.weights ?? 0) / this.plan.bytes.weights;
  }

  /** `each` replies to `count` problems like these. */
  async sampling(problems: readonly Problem[], count: number, each: number, limit: number): Promise<number> {
    if (count === 0) return 0;
    const { prompts, length } = this.#sizes(problems, Math.min(count, TYPICAL), limit);
    return this.probe.sampling(prompts, count * each, each, length);
  }

  /** Examples with the sizes of `each` replies to `count` such problems. */
  replies(problems: readonly Problem[], count: number, each: number, limit: number): Example[] {
    const { prompts, length } = this.#sizes(problems, count, limit);
    return prompts.flatMap((prompt) =>
      Array.from({ length: each }, (_, i) => ({ prompt, completion: Array<number>(length).fill(i) })),
    );
  }

  #sizes(problems: readonly Problem[], count: number, limit: number) {
    const { prompts } = this.job;
    const few = typical(problems, count);
    const { prompt, sequence } = prompts.measure(few, limit, "max_new_tokens");
    return { prompts: few.map((problem) => prompts.of(problem)), length: sequence - prompt };
  }

  /** How often a stage validates. */
  checks(stage: TrainingStage): number {
    const every = this.job.config[stage].eval_steps;
    return every === null ? 0 : Math.ceil(this.job.steps[stage] / every);
  }

  async sft(): Promise<number> {
    const { job, probe } = this;
    const { config, sampled, sft, steps } = job;
    const { batch_size, max_length, self } = config.sft;
    if (sampled.length > 0) {
      const batch = this.replies(sampled, batch_size, 1, self.max_new_tokens).map(({ prompt, completion }) => {
        return { prompt, completion: completion.slice(0, Math.max(0, (max_length ?? Infinity) - prompt.length)) };
      });
      const fitting = batch.filter(({ completion }) => completion.length > 0);
      const step = (await probe.pass(fitting, "gradient")) + (await probe.update());
      const sampling = await this.sampling(sampled, sampled.length, self.num_generations, self.max_new_tokens);
      return (config.sft.source === "self" ? 1 : this.#teacherScale("sft")) * sampling + steps.sft * step;
    }
    const batch = examplesOf(batchAt(sft.train, batch_size, 0, [config.seed, "sft"]));
    const step = (await probe.pass(batch, "gradient")) + (await probe.update());
    return (
      steps.sft * step +
      (this.checks("sft") && this.checks("sft") * (await probe.pass(examplesOf(sft.validation), "score")))
    );
  }

  /** A pair's first epoch also scores it under the reference, and on a GPU every epoch does. */
  async dpo(): Promise<number> {
    const { job, probe } = this;
    const { config, dpo, steps } = job;
    const sequencesOf = (pairs: readonly Pair[]) => pairs.flatMap((pair) => sequencesIn(pair.example()));
    const batch = sequencesOf(batchAt(dpo.train, config.dpo.batch_size, 0, [config.seed, "dpo"]));
    const step = (await probe.pass(batch, "gradient")) + (await probe.update());
    const remembers = probe.engine.model.device.info.isBatchInvariant;
    const withReference = (passes: number, first: number) => (remembers ? Math.min(passes, first) : passes);
    const referenceSteps = withReference(steps.dpo, Math.ceil(dpo.train.length / config.dpo.batch_size));
    const checks = this.checks("dpo");
    const heldOut =
      (checks + withReference(checks, 1)) * dpo.validation.length +
      (job.stages.includes("eval-dpo") ? 2 * dpo.test.length : 0);
    const scored = referenceSteps + heldOut / (batch.length / 2);
    return steps.dpo * step + scored * (await probe.pass(batch, "score"));
  }

  async grpo(): Promise<number> {
    const { job, probe } = this;
    const { batch_size, num_generations, max_new_tokens, kl_coef, updates_per_batch } = job.config.grpo;
    const sizes = [
      job.data.train,
      Math.min(batch_size, job.data.train.length),
      num_generations,
      max_new_tokens,
    ] as const;
    const examples = this.replies(...sizes);
    const forwardPasses = Number(kl_coef > 0) + this.#teacherScale("grpo") - probe.keptShare(examples);
    const batch =
      (await this.sampling(...sizes)) + (forwardPasses && forwardPasses * (await probe.pass(examples, "score")));
    const step = (await probe.pass(examples, "gradient")) + (await probe.update());
    return job.steps.grpo * (step + batch / updates_per_batch);
  }

  /** Tests, and the validations that sample. */
  async evaluation(): Promise<number> {
    const { config, data, stages, steps } = this.job;
    const trained = trainedIn(steps);
    const tested = TRAINING_STAGES.filter((stage) => stages.includes(`eval-${stage}`));
    // All but GRPO's evaluation also test the policy before.
    const before = Number(tested.some((stage) => stage !== "grpo"));
    const tests =
      before + tested.filter((stage) => stage !== "sft" || steps.sft > 0).length || Number(stages.includes("export"));
    const checks = trained.map((stage) => (TRAINING[stage].isRewarded(config) ? this.checks(stage) : 0));
    // Before it exports or builds on a policy, a run validates the base, and each policy that it has not validated yet.
    const last = trained.length > 0 ? 1 + checks.filter((count) => count === 0).length : 0;
    const chooses = stages.includes("export") || trained.slice(1).some((stage) => validatesStart(config, stage));
    const times = async (count: number, problems: readonly Problem[], each: number) =>
      count && count * (await this.sampling(problems, problems.length, each, config.eval.max_new_tokens));
    return (
      (await times(tests, evaluatedProblems(data.test, config.eval), config.eval.k)) +
      (await times(sum(checks) + Number(chooses) * last, data.validation, 1))
    );
  }
}

/** Scales what `probe` measures up to the whole job. */
export async function secondsOfJob(job: TrainingJob, probe: Probe, plan: JobPlan): Promise<TimeEstimate> {
  const timing = new Timing(job, probe, plan);
  const training = {} as Record<TrainingStage, number>;
  for (const stage of TRAINING_STAGES) training[stage] = job.steps[stage] && (await timing[stage]());
  const parts = { loading: probe.loading, ...training, evaluation: await timing.evaluation() };
  return { ...parts, total: sum(Object.values(parts)) };
}
