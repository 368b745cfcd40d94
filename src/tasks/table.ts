/** Every task. A new one is a folder with a `TaskDefinition`, and a line here. */
import type { z } from "zod";
import { bfcl } from "./bfcl/definition.js";
import { choice } from "./choice/definition.js";
import type { TaskDefinition } from "./definition.js";
import type { BenchmarkView } from "./exam.js";
import { gaia } from "./gaia/definition.js";
import { json } from "./json/definition.js";
import { math } from "./maths/definition.js";
import { text } from "./text/definition.js";

/** Where data would suit two tasks, the later one takes it. */
const TABLE = {
  text,
  math,
  json,
  choice,
  gaia,
  bfcl,
};

export type TaskKind = keyof typeof TABLE;
export const TASK_KINDS = Object.keys(TABLE) as [TaskKind, ...TaskKind[]];
type TaskReward = NonNullable<(typeof TABLE)[TaskKind]["rewards"]>[number];
export const TASKS = TABLE as Record<TaskKind, TaskDefinition<unknown, TaskReward>>;

type OwnOf<Kind extends TaskKind> = Parameters<(typeof TABLE)[Kind]["open"]>[0]["own"];
type Sections = { [Kind in TaskKind as undefined extends OwnOf<Kind> ? never : Kind]: OwnOf<Kind> };

/** The config's sections that belong to tasks. */
export const TASK_SECTIONS = Object.fromEntries(
  TASK_KINDS.flatMap((kind) => (TASKS[kind].settings ? [[kind, TASKS[kind].settings]] : [])),
) as {
  [Kind in keyof Sections]: z.ZodType<Sections[Kind], Partial<Sections[Kind]> | undefined> & {
    _zod: { optin: "optional" };
  };
};

/** A config, or any part of one with the tasks' sections. */
export type TaskSections = Partial<Sections>;

/** A task's section of the config, with its defaults. */
export function ownSettings(kind: TaskKind, sections: TaskSections = {}): unknown {
  return Reflect.get(sections, kind) ?? TASKS[kind].settings?.parse(undefined);
}

/** The rewards that tasks bring. */
export const TASK_REWARDS = TASK_KINDS.flatMap((kind) => TASKS[kind].rewards ?? []);

/** A benchmark's own scores in a summary, if it has any, as people are shown them. */
export function benchmarkView(summary: object): BenchmarkView | undefined {
  const kind = TASK_KINDS.find((each) => each in summary && TASKS[each].benchmark);
  return kind && TASKS[kind].benchmark!.view(Reflect.get(summary, kind));
}
