/** Chooses a config's task, and builds it. */

import { namesTools } from "../agents/settings.js";
import type { Problem } from "../data/problem.js";
import type { AgentUse } from "../data/row.js";
import { isToolTurn } from "../engine/text/message.js";
import { InputError } from "../support/errors.js";
import { downloadProgress, type Observer } from "../support/observer.js";
import { protocolOf } from "../tasks/bfcl/settings.js";
import { gaiaTask } from "../tasks/gaia/task.js";
import { compileSchema } from "../tasks/json/schema.js";
import { jsonTask } from "../tasks/json/task.js";
import type { TaskChoice, TaskKind } from "../tasks/kinds.js";
import { mathTask } from "../tasks/maths/task.js";
import { measuredTask } from "../tasks/measured-task.js";
import { type PreparedData, prepareData } from "../tasks/prepare.js";
import type { Task } from "../tasks/task.js";
import { textTask } from "../tasks/text/task.js";
import type { Config } from "./config/config.js";

/** The rewards and metrics that only some tasks have. The first name in use chooses the first of its tasks. */
const TASKS_WITH: Record<string, TaskKind[]> = {
  json: ["json"],
  gaia: ["gaia"],
  bfcl: ["bfcl"],
  step: ["math"],
  closeness: ["math"],
  f1: ["text"],
  exact: ["text", "json"],
};

/** The task that the config names, or that its rewards and metric need. "auto" leaves it to the answers. */
export function namedTask({ task, rewards, eval: { metric } }: Config): TaskChoice | "auto" {
  let choice: TaskChoice | undefined = task === "auto" ? undefined : { kind: task };
  for (const [name, kinds] of Object.entries(TASKS_WITH)) {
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

export function agentUse(config: Config): AgentUse {
  return { tools: namesTools(config), environment: config.environment !== null, bfcl: protocolOf(config.bfcl) };
}

/** For the bfcl task, whose rows have their own functions. */
export function refuseAgent(config: Config): void {
  if (namesTools(config) || config.environment)
    throw new InputError(
      "The bfcl task offers each row's own functions, and runs none. Remove the tools or environment.",
    );
}

/** The splits of a run with this config. */
export function dataOf(config: Config, observer: Observer): Promise<PreparedData> {
  const { data, seed, prompt } = config;
  const onProgress = downloadProgress(observer, "the data");
  return prepareData(data, { seed, prompt, task: namedTask(config), use: agentUse(config), onProgress });
}

/** Says which task was chosen and why, unless the user named it. Call it once the input has passed its checks. */
export function announceTask({ kind, reason }: TaskChoice, observer: Observer): void {
  if (reason) observer.info?.(`The task is ${kind}, as ${reason}. Set "task" to choose another.`);
}

type TaskSettings = Pick<Config, "prompt" | "rewards" | "bfcl">;

/** Builds a task with the settings of its rewards. One of `problems` that lacks a column of theirs is an InputError. */
export async function openTask(kind: TaskKind, config: TaskSettings, problems: readonly Problem[] = []): Promise<Task> {
  return measuredTask(await taskOfKind(kind, config), config, problems);
}

async function taskOfKind(kind: TaskKind, { prompt, rewards, bfcl }: TaskSettings): Promise<Task> {
  if (kind === "bfcl") return (await import("../tasks/bfcl/task.js")).bfclTask(prompt, protocolOf(bfcl));
  if (bfcl.mode !== "auto" || bfcl.tool_form !== "auto")
    throw new InputError(`The "bfcl" settings are for the bfcl task, and the task is ${kind}. Remove them.`);
  if (kind === "math") return mathTask(prompt);
  if (kind === "gaia") return gaiaTask(prompt, rewards.find((entry) => entry.type === "gaia")?.scorer);
  const caseSensitive = rewards.find((entry) => entry.type === "exact")?.case_sensitive;
  if (kind === "text") return textTask(prompt, { caseSensitive });
  const schema = rewards.find((entry) => entry.type === "json")?.schema;
  return jsonTask(prompt, { caseSensitive, schema: schema ? await compileSchema(schema) : undefined });
}

/**
 * Lends `work` the task with its tools and its environment, if the config or one of `problems` has any, and closes them
 * afterwards. Other tasks load none of that code.
 */
export async function withAgent<T>(
  task: Task,
  config: Config,
  problems: readonly Problem[],
  work: (task: Task) => Promise<T>,
): Promise<T> {
  if (task.kind === "bfcl") refuseAgent(config);
  const use = agentUse(config);
  const hasOwn = ({ tools, turns, history }: Problem) => tools || turns || history?.some(isToolTurn);
  if (!use.tools && !use.environment && !problems.some(hasOwn)) return work(task);
  const agent = await (await import("../agents/agent.js")).Agent.open(task, config);
  try {
    for (const problem of problems) agent.toolsOf(problem);
    await agent.checkStart(problems.find(({ isUnasked }) => isUnasked) ?? problems[0]!);
    return await work({ ...task, agent, whyUngradable: agent.judges ? () => null : task.whyUngradable });
  } finally {
    await agent.close();
  }
}
