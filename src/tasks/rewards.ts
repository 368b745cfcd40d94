/** The rewards that a config may name: those of `scoring/`, and those that tasks bring. */
import type { z } from "zod";
import type { PromptSettings } from "../data/prompt.js";
import type { DeviceSettings } from "../engine/device/open.js";
import type { JudgesOptions } from "../scoring/judges/panel.js";
import { openScorer, type Scorer } from "../scoring/scorer.js";
import { rewardSettingsWith } from "../scoring/settings.js";
import { TASK_REWARDS } from "./table.js";
import type { Task } from "./task.js";

export const rewardSettings = rewardSettingsWith<(typeof TASK_REWARDS)[number]["settings"]>(TASK_REWARDS);

interface ScoringSettings extends DeviceSettings {
  rewards: z.output<typeof rewardSettings>;
  prompt: Pick<PromptSettings, "thinking">;
  seed: number;
}

/** Opens a config's rewards, judges included. A local judge runs on the config's device. */
export function openRewards(
  config: ScoringSettings,
  task: Task,
  {
    problems,
    ...options
  }: Partial<Pick<JudgesOptions, "problems" | "subject" | "observer" | "signal" | "checks" | "hasTools">> = {},
): Promise<Scorer> {
  const { rewards, device, precision, threads, memory_budget, seed, prompt } = config;
  const judging = { device, precision, threads, memory_budget, seed, hasTools: task.agent !== undefined, ...options };
  return openScorer(rewards, { task, problems, thinking: prompt.thinking, kinds: TASK_REWARDS, judging });
}
