/** Chooses a config's task, and builds it. */

import { isDeepStrictEqual } from "node:util";
import { namesTools } from "../agents/settings.js";
import type { Problem } from "../data/problem.js";
import type { AgentUse } from "../data/row.js";
import { isRunnable } from "../data/row-tools.js";
import { InputError } from "../support/errors.js";
import { downloadProgress, type Observer } from "../support/observer.js";
import type { TaskChoice } from "../tasks/kinds.js";
import { withLoggedCalls } from "../tasks/logged-calls.js";
import { type PreparedData, prepareData } from "../tasks/prepare.js";
import { ownSettings, TASK_KINDS, TASKS, type TaskKind, type TaskSections } from "../tasks/table.js";
import type { Task } from "../tasks/task.js";
import type { EvalConfig } from "./config/config.js";
import { version1Data } from "./folder/version-1.js";

/** The rewards and metrics that only some tasks have, with those tasks. The ones that fewest have come first. */
const TASKS_WITH = [...new Set(TASK_KINDS.toReversed().flatMap((kind) => TASKS[kind].measures ?? []))]
  .map((name) => [name, TASK_KINDS.filter((kind) => TASKS[kind].measures?.includes(name))] as const)
  .sort(([, a], [, b]) => a.length - b.length);

/** The task that the config names, or that its rewards and metric need. "auto" leaves it to the answers. */
export function namedTask({ task, rewards, eval: { metric } }: EvalConfig): TaskChoice | "auto" {
  let choice: TaskChoice | undefined = task === "auto" ? undefined : { kind: task };
  for (const [name, kinds] of TASKS_WITH) {
    const isReward = rewards.some(({ type }) => type === name);
    if (!isReward && metric !== name) continue;
    const user = `the ${name} ${isReward ? "reward" : "metric"}`;
    choice ??= { kind: kinds[0]!, reason: `${user} is named` };
    if (kinds.includes(choice.kind)) continue;
    throw new InputError(
      `The task is ${choice.kind}, as ${choice.reason ?? '"task" says'}, but ${user} needs the ${kinds.join(" or ")} ` +
        "task. Change one of them.",
    );
  }
  return choice ?? "auto";
}

/** The settings that decide what is right: the task's, or where that is not known yet, those of every task. */
export function markingOf(config: EvalConfig, named?: string): Record<string, unknown> {
  const choice = namedTask(config);
  const task = named ?? (choice === "auto" ? undefined : choice.kind);
  const own = TASK_KINDS.filter((kind) => kind === (task ?? kind)).map((kind) => TASKS[kind].marking?.(config.rewards));
  return Object.assign(task === undefined ? {} : { task }, ...own);
}

export function agentUse(config: EvalConfig): AgentUse {
  return { tools: namesTools(config), environment: Boolean(config.environment ?? config.rollout) };
}

export function refuseAgent(kind: string, config: EvalConfig): void {
  const why = TASKS[kind as TaskKind]?.refusesAgent;
  if (why && (namesTools(config) || agentUse(config).environment))
    throw new InputError(`The ${kind} task ${why}. Remove the ${config.rollout ? "rollout" : "tools or environment"}.`);
}

/** Whether the run's problems are the prompts of its pairs, with the chosen replies as their answers. */
export function isPosedByPairs({ data, dpo, format_version }: EvalConfig): boolean {
  return data.train === null || (format_version !== 1 && isDeepStrictEqual(data.train, dpo.data));
}

/** The splits of a run with this config. */
export function dataOf(config: EvalConfig, observer: Observer): Promise<PreparedData> {
  const { data, dpo, seed, prompt } = config;
  const onProgress = downloadProgress(observer, "the data");
  const options = {
    seed,
    prompt,
    task: namedTask(config),
    turns: config.sft.train_on,
    sections: config,
    use: agentUse(config),
    onProgress,
  };
  if (isPosedByPairs(config)) {
    const validation_samples = data.validation_samples ?? dpo.validation_samples;
    return prepareData({ ...data, train: dpo.data!, validation_samples }, { ...options, pairs: dpo.columns });
  }
  if (config.format_version === 1) return version1Data(config, options);
  return prepareData({ ...data, train: data.train! }, options);
}

/** The system message of every training problem. Rows with different ones of their own leave the export with none. */
export function sharedSystem({
  config,
  task,
  data,
}: {
  config: EvalConfig;
  task: Task;
  data: PreparedData;
}): string | null {
  // A user's agent writes its own, so only one that the config sets is put around its requests.
  if (config.rollout) return config.prompt.system === "auto" ? null : config.prompt.system;
  const firsts = data.train.map((problem) => task.messages(problem)[0]!);
  const systems = new Set(firsts.map(({ role, content }) => (role === "system" ? content : null)));
  return systems.size === 1 ? [...systems][0]! : null;
}

/** Says which task was chosen and why, unless the user named it. Call it once the input has passed its checks. */
export function announceTask({ kind, reason }: TaskChoice, observer: Observer): void {
  if (reason) observer.info?.(`The task is ${kind}, as ${reason}. Set "task" to choose another.`);
}

type TaskSettings = Pick<EvalConfig, "prompt" | "rewards"> & TaskSections;

/** Builds a task with the settings of its rewards. */
export async function openTask(kind: TaskKind, config: TaskSettings): Promise<Task> {
  const other = TASK_KINDS.find(
    (each) => each !== kind && !isDeepStrictEqual(ownSettings(each, config), ownSettings(each)),
  );
  if (other)
    throw new InputError(`The "${other}" settings are for the ${other} task, and the task is ${kind}. Remove them.`);
  const settings = { prompt: config.prompt, rewards: config.rewards, own: ownSettings(kind, config) };
  return withLoggedCalls(await TASKS[kind].open(settings));
}

/**
 * Lends `work` the task with its tools and its environment, if the config or one of `problems` has any, and closes them
 * afterwards. Other tasks load none of that code.
 */
export async function withAgent<T>(
  task: Task,
  config: EvalConfig,
  problems: readonly Problem[],
  work: (task: Task) => Promise<T>,
): Promise<T> {
  refuseAgent(task.kind, config);
  const use = agentUse(config);
  const hasOwn = ({ tools, turns }: Problem) => turns || tools?.some(isRunnable);
  if (!use.tools && !use.environment && !problems.some(hasOwn)) return work(task);
  const agent = await (await import("../agents/agent.js")).Agent.open(task, config);
  try {
    for (const problem of problems) agent.toolsOf(problem);
    await agent.checkStart(problems);
    return await work({ ...task, agent, whyUngradable: agent.judges ? () => null : task.whyUngradable });
  } finally {
    await agent.close();
  }
}
