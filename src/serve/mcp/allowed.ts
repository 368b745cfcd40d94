/**
 * The settings that a caller may use. This is an allow-list: a key that is not on it must keep its default, wherever
 * the config came from. A test fails until each key of the config's schema is in `ALLOWED` or `REFUSED`.
 */

import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { VARIANT_NAMES } from "../../export/formats.js";
import { parseEvalConfig } from "../../run/config/file.js";
import { InputError } from "../../support/errors.js";
import { TASK_REWARDS, TASK_SECTIONS, TASKS } from "../../tasks/table.js";
import { TRAINING_STAGES } from "../../train/stages.js";
import { checkPath, checkTree } from "./folder.js";

/**
 * What a key holds. `plain` is a number, a switch or a fixed choice. `text` is free text that is only read as text. A
 * `folder` is read or written whole. `data` is that, a file or rows. A list is the only values that are accepted. The name
 * of a hub model or a data set is checked as a path too, since a file of that name would be used in its place.
 */
type Kind = "plain" | "text" | "folder" | "data" | readonly string[];

function keys(kind: Kind, sections: string[], names: string): Record<string, Kind> {
  return Object.fromEntries(sections.flatMap((section) => names.split(" ").map((name) => [section + name, kind])));
}

const TASK_KEYS = Object.entries(TASK_SECTIONS).flatMap(([name, section]) =>
  Object.keys(section.parse(undefined)).map((key) => `${name}.${key}`),
);

const LOOPS = TRAINING_STAGES.map((stage) => `${stage}.`);

/** `*` stands for a list's index. */
export const ALLOWED: Readonly<Record<string, Kind>> = {
  ...keys("folder", ["model."], "base_model adapter chat_template"),
  ...keys("folder", ["", ...LOOPS], "output_dir"),
  ...keys("plain", [""], "format_version task seed device precision threads memory_budget keep_checkpoints"),
  ...keys("text", [""], "$schema"),
  ...keys("data", ["data."], "train test"),
  ...keys("plain", ["data."], "max_samples validation_samples"),
  ...keys("text", ["data.columns."], "question answer solution messages tools"),
  ...keys("text", ["prompt."], "system template"),
  ...keys("plain", ["prompt."], "thinking"),
  // Tasks' own settings are fixed choices.
  ...Object.fromEntries(TASK_KEYS.map((key) => [key, "plain" as const])),
  "tools.*": ["calculator"],
  ...keys("plain", ["episode."], "max_turns max_tokens max_calls_per_turn max_result_characters"),
  ...keys("plain", ["episode."], "timeout_seconds concurrency processes max_faults max_tool_errors"),
  ...keys("plain", ["lora."], "rank alpha target_modules"),
  ...keys("text", ["lora."], "target_modules.*"),
  ...keys("plain", LOOPS, "num_epochs max_steps batch_size learning_rate lr_schedule warmup_ratio"),
  ...keys("plain", LOOPS, "lr_base_batch_size"),
  ...keys("plain", LOOPS, "weight_decay max_grad_norm logging_steps eval_steps save_steps save_minutes"),
  ...keys("plain", ["sft."], "source train_on max_samples max_length"),
  ...keys("data", ["dpo."], "data"),
  ...keys("text", ["dpo.columns."], "question chosen rejected"),
  ...keys("plain", ["dpo."], "beta max_samples validation_samples max_length"),
  ...keys("plain", ["sft.self.", "grpo."], "num_generations temperature max_new_tokens"),
  ...keys("plain", ["sft.self."], "keep_per_problem drop_guesses min_reward"),
  "grpo.loss": ["grpo", "grpo_paper", "dapo", "dr_grpo", "gspo"],
  "grpo.advantage": ["group_mean"],
  ...keys("plain", ["grpo."], "kl_coef clip_range clip_range_high updates_per_batch scale_rewards mask_cut_off"),
  ...keys("plain", ["grpo."], "max_resamples distill_coef prompt_choice exploration keep_activations"),
  "rewards.*.type": [
    "accuracy",
    "length_penalty",
    "step",
    "closeness",
    "exact",
    "f1",
    "keywords",
    "length",
    "json",
    ...TASK_REWARDS.map(({ settings }) => settings.shape.type.value),
  ],
  ...keys("plain", ["rewards.*."], "weight reward_cut_off target_length token_penalty step_bonus case_sensitive"),
  ...keys("plain", ["rewards.*."], "mode whole_words min max unit scorer partial_credit"),
  ...keys("text", ["rewards.*."], "keywords keywords.* column"),
  ...keys("text", ["eval."], "columns columns.*"),
  ...keys("plain", ["eval."], "max_samples max_new_tokens metric k temperature sft_accuracy_threshold"),
  // A format only writes files into the run's folder, so a new one needs no decision.
  "export.formats.*": VARIANT_NAMES,
  ...keys("plain", ["monitoring."], "use_tensorboard"),
  ...keys("text", ["monitoring."], "wandb_project"),
};

function because(reason: string, section: string, names: string): Record<string, string> {
  return Object.fromEntries(names.split(" ").map((name) => [section + name, reason]));
}

/** Why a key, with all that is below it, is not allowed. Null and the default are still accepted. */
export const REFUSED: Readonly<Record<string, string>> = {
  environment: "runs a module",
  rollout: "runs a module",
  mcpServers: "starts commands and connects to addresses",
  a2aAgents: "connects to addresses",
  "monitoring.use_wandb": "starts Python and sends the run away",
  teacher: "can connect to addresses, with the host's keys",
  "rewards.*.schema": "is compiled into code",
  "rewards.*.judge": "connects to addresses, with the host's keys",
  ...because("is for a judge", "rewards.*.", "criteria repeats reasons reference context both_orders"),
  ...because("runs a module", "rewards.*.", "module"),
  ...because("is for a module", "rewards.*.", "name options timeout_seconds concurrency max_failures"),
  ...because("runs a module", "grpo.", "loss.module advantage.module"),
  ...because("is for a module", "grpo.loss.", "options timeout_seconds"),
  ...because("is for a module", "grpo.advantage.", "options timeout_seconds"),
};

function refusal(name: string, reason: string): InputError {
  return new InputError(`${name} ${reason}, so is refused over MCP. Remove it, or use the rl-train command.`);
}

/** `key` is `name` with `*` for each index, and `usual` is its default. */
function check(value: unknown, usual: unknown, name: string, key: string): void {
  const kind = Object.hasOwn(ALLOWED, key) ? ALLOWED[key] : undefined;
  const isUsual = isDeepStrictEqual(value, usual);
  if (Object.hasOwn(REFUSED, key)) {
    if (isUsual || value === null) return;
    throw refusal(name, REFUSED[key]!);
  }
  // Rows are text. Their tools can only be chosen from the config's.
  if (kind === "data" && Array.isArray(value)) return;
  const inner = typeof value === "object" && value !== null ? Object.entries(value) : [];
  for (const [part, each] of inner) {
    const pattern = Array.isArray(value) ? "*" : part;
    check(each, Reflect.get(Object(usual), part), `${name}.${part}`, `${key}.${pattern}`);
  }
  if (inner.length > 0) return;
  if (kind === undefined) {
    const isEmptyList = Array.isArray(value) && Object.hasOwn(ALLOWED, `${key}.*`);
    if (!isUsual && !isEmptyList) throw refusal(name, "is not among the allowed settings");
  } else if (typeof kind !== "string") {
    if (!kind.includes(value as string)) throw refusal(name, `is not built in (${kind.join(", ")})`);
  } else if (typeof value === "string") {
    if (kind === "folder" || kind === "data") checkTree(value, name);
    const beside =
      kind === "data" ? Object.values(TASKS).flatMap(({ format }) => format?.filesBeside?.(value) ?? []) : [];
    for (const path of beside.filter(existsSync)) checkPath(path, `${name}: its answers`);
  }
}

/**
 * Refuses whatever is not allowed in these sections of a config, and every path that leaves the folder. They must have
 * been through `parseConfig`, so that what is checked is what will be used.
 */
export function checkAllowed(sections: object): void {
  const defaults = parseEvalConfig({});
  for (const [name, value] of Object.entries(sections)) check(value, Reflect.get(defaults, name), name, name);
}

/** The allowed keys by section, for a caller to read. */
export function describeAllowed(): string {
  const sections = new Map<string, string[]>();
  for (const [key, kind] of Object.entries(ALLOWED)) {
    const [first, ...rest] = key.replaceAll(".*", "[]").split(".");
    const [section, name] = rest.length > 0 ? [first!, rest.join(".")] : ["At the top", first!];
    const values = typeof kind === "string" ? "" : ` (${kind.join("|")})`;
    sections.set(section, [...(sections.get(section) ?? []), name + values]);
  }
  return Array.from(sections, ([section, names]) => `${section}: ${names.join(", ")}.`).join("\n");
}
