/** Decides whether stages may be added to a run: nothing finished is replaced, and what it stands on is unchanged. */
import { isDeepStrictEqual } from "node:util";
import type { Config } from "./config.js";
import type { Fingerprints } from "./fingerprints.js";
import { type Results, STAGES, type Stage } from "./results.js";

/** A config as `config.json` holds it. */
export type StoredConfig = Record<string, unknown>;

const SHARED_KEYS = ["model", "data", "prompt", "seed"] as const;
/** The settings that a finished stage's outcome stands on, besides the shared ones. */
const KEYS_OF: Record<Exclude<Stage, "prepare">, (keyof Config)[]> = {
  sft: ["lora", "sft"],
  "eval-sft": ["eval", "rewards"],
  grpo: ["lora", "grpo", "rewards"],
  "eval-grpo": ["eval"],
  export: ["eval"],
};
/** A training stage cannot come after these: their outcome would no longer follow from it. */
const BUILT_ON: Partial<Record<Stage, Stage[]>> = { sft: ["eval-sft", "grpo", "export"], grpo: ["export"] };

/** A reward that is a function can only be named. */
export function storedForm(config: Config): StoredConfig {
  const named = (key: string, value: unknown) =>
    key === "module" && typeof value !== "string" ? "(given in code)" : value;
  return JSON.parse(JSON.stringify(config, named));
}

/** Why `stages` cannot follow those that have finished, as the rest of a sentence about the run. */
export function stageConflict(results: Results, stages: readonly Stage[]): string | undefined {
  const done = (stage: Stage) => stage !== "prepare" && stage in results.stages;
  const repeated = stages.find(done);
  if (repeated) {
    const remaining = STAGES.slice(STAGES.findLastIndex(done) + 1);
    return `has finished ${repeated}${remaining.length > 0 ? `, and goes on with --stages ${remaining.join(",")}` : ""}`;
  }
  if (stages.includes("eval-grpo") && !stages.includes("grpo") && !done("grpo"))
    return "has no GRPO adapter for eval-grpo, so needs the grpo stage too";
  const early = stages.find((stage) => BUILT_ON[stage]?.some(done));
  return early && `has run ${BUILT_ON[early]!.find(done)} without ${early}, which must come first`;
}

/** The first setting under `key` that differs, with both of its values. */
function difference(key: string, before: unknown, now: unknown): string | undefined {
  if (isDeepStrictEqual(before, now)) return undefined;
  if (!before || !now || typeof before !== "object" || typeof now !== "object") {
    return `${key} was ${JSON.stringify(before)?.slice(0, 200)} and is now ${JSON.stringify(now)?.slice(0, 200)}`;
  }
  const inner = (name: string) => difference(`${key}.${name}`, Reflect.get(before, name), Reflect.get(now, name));
  return Object.keys({ ...before, ...now })
    .map(inner)
    .find(Boolean);
}

function keysInUse(results: Results): string[] {
  const own = Object.entries(KEYS_OF).flatMap(([stage, keys]) => (stage in results.stages ? keys : []));
  const hasScores = Object.keys({ ...results.validation, ...results.test }).length > 0;
  if (hasScores) own.push("eval", "rewards");
  return own.length > 0 ? [...SHARED_KEYS, ...own] : [];
}

export function settingsConflict(results: Results, before: StoredConfig, now: StoredConfig): string | undefined {
  const changed = keysInUse(results)
    .map((key) => difference(key, before[key], now[key]))
    .find(Boolean);
  return changed && `ran with other settings: ${changed}`;
}

export function contentConflict(results: Results, now: Fingerprints): string | undefined {
  const keys = keysInUse(results);
  const inUse = (
    [
      ["data", "data"],
      ["model", "base_model"],
      ["rewards", "reward_code"],
    ] as const
  ).filter(([key]) => keys.includes(key));
  const changed = inUse.find(([, name]) => results.fingerprints?.[name] !== now[name]);
  return changed && `ran before the ${changed[1].replace("_", " ")} changed`;
}
