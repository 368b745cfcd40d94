/** Checks a config as a run would, and shows what the run would do. It trains nothing, and writes no run folder. */

import type { DataReport } from "../data/report.js";
import type { TaskChoice } from "../data/task-kind.js";
import { trainableParameters } from "../model/adapter.js";
import type { Score } from "../rewards/scorer.js";
import { type MemoryPlan, planMemory } from "../rollout/memory-plan.js";
import { InputError } from "../support/errors.js";
import type { ConfigInput } from "./config.js";
import { parseConfig } from "./config-file.js";
import { type Job, withJob } from "./job.js";
import { checkMonitoring } from "./monitor.js";
import { parseStages } from "./results.js";
import { RunFolder } from "./run-folder.js";
import { withDevice } from "./setup.js";
import type { TrainOptions } from "./train.js";

export interface DryRun {
  device: string;
  task: TaskChoice;
  data: DataReport;
  /** The first training problem as the model sees it. SFT trains the completion's tokens and no others. One that it will sample is null. */
  example: { prompt: string; promptTokens: number; completion: string | null; completionTokens: number };
  /** What the first problems' reference solutions, or else their bare answers, earn in training. */
  referenceRewards: ({ id: string } & Omit<Score, "grade">)[];
  trainableParameters: number;
  steps: { sft: number; grpo: number };
  memory: MemoryPlan;
}

const SCORED_PROBLEMS = 20;

function exampleOf({ config, data, files: { chat }, prompts }: Job): DryRun["example"] {
  const problem = data.train.find(({ solution }) => solution !== null) ?? data.train[0]!;
  const solution = config.sft.source === "self" ? null : problem.solution;
  const tokens = solution === null ? [] : chat.encodeReply(solution);
  return {
    prompt: prompts.textOf(problem),
    promptTokens: prompts.of(problem).length,
    completion: solution === null ? null : chat.decode(tokens) + chat.tokenText(tokens.at(-1)!),
    completionTokens: tokens.length,
  };
}

function referenceRewards({ data, files, scorer }: Job): Promise<DryRun["referenceRewards"]> {
  const problems = data.train.filter(({ answer }) => answer !== null).slice(0, SCORED_PROBLEMS);
  return Promise.all(
    problems.map(async (problem) => {
      const text = problem.solution ?? `Final Answer: ${problem.answer}`;
      const completion = { text, tokenCount: files.chat.encodeReply(text).length, finishReason: "stop" } as const;
      const { total, terms, error } = (await scorer.score(problem, [completion], { training: true }))[0]!;
      return { id: problem.id, total, terms, error };
    }),
  );
}

export async function dryRun(input: ConfigInput, { observer = {}, ...options }: TrainOptions = {}): Promise<DryRun> {
  const config = parseConfig(input);
  const stages = parseStages(options.stages);
  await RunFolder.open(config, stages, options.resume ?? false).catch((error) => {
    if (!(error instanceof InputError)) throw error;
    observer.warn?.(`A real run would be refused. ${error.message}`);
  });
  await checkMonitoring(config, observer);
  return withJob(config, stages, observer, (job) =>
    withDevice(config, observer, async (device) => ({
      device: device.info.description,
      task: job.data.task,
      data: job.data.report,
      example: exampleOf(job),
      referenceRewards: await referenceRewards(job),
      trainableParameters: trainableParameters(job.files.architecture, job.lora),
      steps: job.steps,
      memory: planMemory(job.files.architecture, job.workload, device.info, config),
    })),
  );
}
