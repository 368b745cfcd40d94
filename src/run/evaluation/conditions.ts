/** What an evaluation's answers and scores depend on: for going on with it, and for comparing it with another. */

import { randomUUID } from "node:crypto";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { episodeTokens } from "../../agents/settings.js";
import type { OpenModel } from "../../chat/open.js";
import { callSettings } from "../../chat/remote/calls.js";
import type { ModelSpec } from "../../chat/spec.js";
import type { Conditions } from "../../eval/conditions.js";
import { digestOf } from "../../eval/journal.js";
import type { Summary } from "../../eval/summary.js";
import { EVALUATION_FILES } from "../../eval/write.js";
import { isCustom, termName, withImpliedAccuracy } from "../../scoring/settings.js";
import { hashFiles, readJsonFile } from "../../support/files.js";
import { codeHash } from "../../support/modules/sources.js";
import { runOfEvaluation } from "../../support/run-layout.js";
import { TASK_REWARDS } from "../../tasks/table.js";
import type { EvalConfig } from "../config/config.js";
import { withoutKeys } from "../config/keys.js";
import { sourcesOf } from "../folder/fingerprints.js";
import { readRun } from "../folder/stored-run.js";
import { agentUse, markingOf } from "../task.js";

/** Settings that alter no answer and no score. */
const FREE_KEYS = [
  ...Object.keys(callSettings.shape),
  "cache",
  "max_failures",
  "processes",
  "max_faults",
  "max_tool_errors",
];

function without(settings: object, keys: readonly string[]): Record<string, unknown> {
  return Object.fromEntries(Object.entries(settings).filter(([key]) => !keys.includes(key)));
}

/** A model or a judge that is given in code can be told from others only while this process lasts. */
const objectNames = new WeakMap<object, string>();

function nameOfObject(value: object): string {
  if (!objectNames.has(value)) objectNames.set(value, randomUUID());
  return objectNames.get(value)!;
}

/** Sizes and times, as hashing a model's weights would take longer than many an evaluation. */
function filesIn(dir: string): unknown[] {
  return readdirSync(dir)
    .sort()
    .flatMap((name) => {
      const found = statSync(join(dir, name), { throwIfNoEntry: false });
      return found?.isFile() ? [[name, found.size, found.mtimeMs]] : [];
    });
}

async function identityOf(spec: ModelSpec, model: OpenModel, { device, precision }: EvalConfig): Promise<unknown> {
  if ("chatModel" in spec) return nameOfObject(spec.chatModel);
  if (!model.files) return [without(spec, FREE_KEYS), await model.name().catch(() => randomUUID())];
  const adapter = "adapter" in spec && spec.adapter !== undefined && filesIn(spec.adapter);
  const given = model.files.givenTemplate;
  return [model.files.dir, filesIn(model.files.dir), adapter, device, precision, ...(given ? [given.source] : [])];
}

/** All that a reply depends on besides its own messages, tools and sampling settings. `thinking` is as the user set it. */
export async function replyConditions(
  spec: ModelSpec,
  model: OpenModel,
  config: EvalConfig,
  thinking?: boolean,
): Promise<unknown> {
  const { environment, rollout, mcpServers, a2aAgents, episode } = config;
  const { tool_sources, server_sources } = await sourcesOf(config);
  const settings = [
    environment && without(environment, ["module"]),
    mcpServers,
    a2aAgents,
    without(episode, FREE_KEYS),
    ...(rollout ? [without(rollout, ["module"]), config.prompt] : []),
  ];
  const agent = [settings, tool_sources, server_sources];
  return [await identityOf(spec, model, config), model.files ? model.prompt.thinking : thinking, agent];
}

/** All that a judge's verdict depends on besides what it is asked. */
export function judgeConditions(judge: { chatModel?: object; adapter?: string }): unknown {
  const { chatModel, adapter } = judge;
  return [judgeOnRecord(judge), chatModel && nameOfObject(chatModel), adapter && filesIn(adapter)];
}

/** What is compared of a judge, in this process or another. */
export const judgeOnRecord = (judge: object) => without(judge, [...FREE_KEYS, "chatModel"]);

/** A short hash, whatever the order of the keys. */
export function settingsHash(settings: object): string {
  const given = Object.entries(settings).filter(([, value]) => value !== undefined);
  return digestOf(given.sort(([a], [b]) => (a < b ? -1 : 1))).slice(0, 12);
}

function rewardsOf({ rewards }: EvalConfig): Conditions["rewards"] {
  const terms = withImpliedAccuracy(withoutKeys({ rewards }).rewards, TASK_REWARDS).map((entry) => {
    const settings = without(entry, [...FREE_KEYS, "name", "weight", "module", "reward_cut_off", "reasons"]);
    if (isCustom(entry)) settings.type = "custom";
    if (settings.judge) settings.judge = judgeOnRecord(settings.judge);
    const term = { weight: entry.weight, settings: settingsHash(settings) };
    return [termName(entry), { ...term, ...(isCustom(entry) && { is_own: true }) }];
  });
  return Object.fromEntries(terms);
}

export function limitsOf(config: EvalConfig, hasEpisodes: boolean): Conditions["limits"] {
  const { max_turns, max_tokens } = config.episode;
  const ofEpisodes = hasEpisodes && {
    "episode.max_turns": max_turns,
    "episode.max_tokens": episodeTokens({ max_tokens }, 0),
  };
  return { "eval.max_new_tokens": config.eval.max_new_tokens, ...ofEpisodes };
}

/** How a config scores. */
export async function scoringOf(config: EvalConfig): Promise<Conditions> {
  const modules = config.rewards.filter(isCustom).map(({ module }) => module);
  const reward_code = {
    reward_code: await hashFiles(modules.filter((module) => typeof module === "string")),
    reward_sources: await codeHash(modules),
  };
  return { marking: markingOf(config), rewards: rewardsOf(config), ...(modules.length > 0 && { reward_code }) };
}

/** The summary in a folder. Empty if it has none that can be read. */
export async function storedSummary(folder: string): Promise<Partial<Summary>> {
  return Object(await readJsonFile(join(folder, EVALUATION_FILES.summary)).catch(() => null));
}

/** As much as is on record of a stored evaluation: in its run, or else in its summary. */
export async function storedConditions(folder: string): Promise<Conditions> {
  const { conditions, reward_terms } = await storedSummary(folder);
  if (conditions) return conditions;
  const dir = runOfEvaluation(folder);
  const run = dir === undefined ? undefined : await readRun(dir).catch(() => undefined);
  if (!run) return { rewards: reward_terms && Object.fromEntries(Object.keys(reward_terms).map((name) => [name, {}])) };
  const { config, results } = run;
  const { tools, environment } = agentUse(config);
  const hashes = Object.entries(results.fingerprints ?? {}).filter(([name]) => name.startsWith("reward_"));
  return {
    limits: limitsOf(config, tools || environment),
    marking: markingOf(config),
    rewards: rewardsOf(config),
    reward_code: Object.fromEntries(hashes),
  };
}
