/** Hashes of what a run stands on besides its config, so that a later stage can tell whether any of it has changed. */

import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { Agent } from "../../agents/agent.js";
import { type AgentSettings, activeServers, modulePaths, withVariables } from "../../agents/settings.js";
import { isTool } from "../../agents/tools/tool.js";
import type { Problem } from "../../data/problem.js";
import { FILES } from "../../engine/model/files/names.js";
import type { ModelFiles } from "../../engine/model/files/open.js";
import { shardNames } from "../../engine/model/files/weights.js";
import { isCustom } from "../../scoring/settings.js";
import { hashFiles } from "../../support/files.js";
import { codeHash, programFiles } from "../../support/modules/sources.js";
import { ownEntries } from "../../train/objective-settings.js";
import type { Config } from "../config/config.js";
import type { TrainingJob } from "../job.js";
import type { Fingerprints } from "./results.js";

/** Of the tools as the model is told of them, and of their modules and the environment's. */
async function toolsHash(agent: Agent, { config, data }: Pick<TrainingJob, "config" | "data">): Promise<string> {
  const hash = createHash("sha256").update(await hashFiles(modulePaths(config)));
  const specs = new Set([...data.train, ...data.validation, ...data.test].flatMap((each) => agent.toolsOf(each)));
  for (const spec of specs) hash.update(JSON.stringify(spec));
  return hash.digest("hex");
}

/** Of a model, of any template that it is given, and of the adapter in `start` that it comes with. */
export async function baseModelHash({ dir, givenTemplate }: ModelFiles, start: string | null): Promise<string> {
  const weights = existsSync(join(dir, FILES.weights)) ? [FILES.weights] : await shardNames(dir);
  const model = [
    FILES.config,
    FILES.generationConfig,
    FILES.tokenizer,
    FILES.tokenizerConfig,
    FILES.chatTemplate,
    ...weights,
  ];
  const adapter = start === null ? [] : [join(start, FILES.adapterConfig), join(start, FILES.adapterWeights)];
  return hashFiles([
    ...model.map((name) => join(dir, name)),
    ...adapter,
    ...(givenTemplate ? [givenTemplate.where] : []),
  ]);
}

type Sourced = AgentSettings & Pick<Config, "rewards" | "grpo">;

/** Of all the user's own code: modules with the files that they import, functions by their text, and servers' scripts. */
export async function sourcesOf(config: Sourced, problems: readonly Problem[] = []): Promise<Partial<Fingerprints>> {
  const environment = config.environment?.module;
  const ofEnvironment = typeof environment === "object" ? [environment, ...(environment.tools ?? [])] : [];
  const ofRollout = [config.rollout?.module].filter((module) => typeof module === "function");
  const ofRows = new Set(problems.flatMap(({ tools = [] }) => tools.filter(isTool)));
  const programs = activeServers(config).map(([name, written]) => {
    const { command, args = [], cwd } = withVariables(written, `mcpServers.${name}`);
    return command === undefined ? [] : programFiles(command, args, cwd);
  });
  const modules = {
    reward_sources: config.rewards.filter(isCustom).map(({ module }) => module),
    objective_sources: ownEntries(config.grpo).map(([, { module }]) => module),
    tool_sources: [...modulePaths(config), ...config.tools.filter(isTool), ...ofEnvironment, ...ofRollout, ...ofRows],
  };
  const hashes: Partial<Fingerprints> = {};
  for (const [key, list] of Object.entries(modules))
    if (list.length > 0) hashes[key as keyof typeof modules] = await codeHash(list);
  const scripts = (await Promise.all(programs)).flat();
  return scripts.length > 0 ? { ...hashes, server_sources: await hashFiles(scripts) } : hashes;
}

function rowsHash(splits: readonly Problem[][]): string {
  const rows = createHash("sha256");
  for (const split of splits) {
    for (const { id, row } of split)
      rows.update(JSON.stringify([id, row], (_, value) => (typeof value === "bigint" ? `${value}` : value)));
    rows.update("\n");
  }
  return rows.digest("hex");
}

export async function fingerprintsOf({
  config,
  data,
  pairs,
  task,
  files,
  teacher,
}: TrainingJob): Promise<Fingerprints> {
  const taught = data.taught && config.format_version !== 1 ? [data.taught.train, data.taught.validation] : [];
  const modules = config.rewards.filter(isCustom).flatMap(({ module }) => (typeof module === "string" ? module : []));
  const objectives = ownEntries(config.grpo).flatMap(([, { module }]) => (typeof module === "string" ? module : []));
  return {
    data: rowsHash([data.train, data.validation, data.test, ...taught]),
    ...(pairs && { pairs: rowsHash(Object.values(pairs)) }),
    base_model: await baseModelHash(files, config.model.adapter),
    ...(teacher?.local && { teacher: await baseModelHash(teacher.local.files, config.teacher!.adapter ?? null) }),
    reward_code: await hashFiles(modules),
    ...(task.agent && { tools: await toolsHash(task.agent, { config, data }) }),
    ...(objectives.length > 0 && { objective_code: await hashFiles(objectives) }),
    ...(await sourcesOf(config, [...data.train, ...data.validation, ...data.test])),
  };
}
