/** Refuses a space whose trials could not be ranked fairly, or that has a key with no effect on their scores. */

import { isDeepStrictEqual } from "node:util";
import type { Config } from "../run/config/config.js";
import { differences } from "../run/config/trees.js";
import { IDLE_KEYS } from "../run/folder/continuity.js";
import { markingOf } from "../run/task.js";
import { usesTeacher } from "../run/teacher.js";
import { isLocalJudge } from "../scoring/judges/settings.js";
import { InputError } from "../support/errors.js";
import { ANY_TRAINING, POLICY_NAMES, TRAINING_STAGES, type TrainingStage } from "../train/stages.js";

type Rule = [keys: RegExp, reason: string, applies?: (config: Config, stages: readonly TrainingStage[]) => boolean];

/** Settings that alter no result. They may also change when a sweep resumes. */
export const FREE_KEYS = new RegExp(
  [
    new RegExp(
      `^(\\$schema|(${ANY_TRAINING}\\.)?output_dir|device|threads|memory_budget|keep_checkpoints|monitoring|export)(\\.|$)`,
    ),
    ...IDLE_KEYS,
  ]
    .map(({ source }) => source)
    .join("|"),
);

/** These hold if they apply at any point. The split goes by each problem's text, as the template renders it. */
const UNFAIR: Rule[] = [
  [/^seed$/, 'that would pick the luckiest run. List the seeds in "seeds", which repeats each trial'],
  [
    /^(data\b(?!\.max_samples)|dpo\.(data|columns|validation_samples)\b|prompt\.template|task\b)/,
    "it changes which problems are held out. Run a sweep for each value, with one data.test, and compare the winners",
  ],
  [
    // Only these sections are known to change the policy and nothing else.
    new RegExp(`^(?!(model|data|prompt|lora|teacher|${ANY_TRAINING}|rewards|precision)\\b)`),
    'it changes what the validation score means. Give it one value, in "set"',
  ],
  [
    /^rewards\b/,
    'eval.metric is "reward", so a trial could win by paying itself more. Judge by another metric',
    (config) => config.eval.metric === "reward",
  ],
  [
    /^precision$/,
    'a local judge runs at that precision too, so each trial would have another. Serve the judge, and give its "endpoint"',
    ({ eval: { metric }, rewards }) =>
      metric === "reward" && rewards.some((entry) => "judge" in entry && isLocalJudge(entry.judge)),
  ],
  [
    new RegExp(`^${ANY_TRAINING}\\.eval_steps$`),
    'more checks give a higher best score by chance alone. Give it one value, in "set"',
  ],
];

/** Whether SFT's outcome depends on the rewards. */
export const isSftRewarded = (config: Config) => config.sft.source !== "data";

/** These hold if they apply at every point. */
const IDLE: Rule[] = [
  [FREE_KEYS, "it changes no score"],
  [/^dpo\b/, "dpo.data is not set", ({ dpo }) => dpo.data === null],
  ...TRAINING_STAGES.map(
    (stage): Rule => [
      new RegExp(`^${stage}\\b`),
      `"stages" leaves ${POLICY_NAMES[stage]} out`,
      (_, stages) => !stages.includes(stage),
    ],
  ),
  [/^rewards\b/, "no stage trains on them", (config, stages) => !stages.includes("grpo") && !isSftRewarded(config)],
  [/^lora\b/, "model.adapter decides the adapter's shape", ({ model }) => model.adapter !== null],
  [/^sft\.self\b/, 'sft.source is "data"', (config) => !isSftRewarded(config)],
  [/^teacher\b/, "no stage learns from it", (config, stages) => !stages.some((stage) => usesTeacher(config)[stage])],
  ...TRAINING_STAGES.map(
    (stage): Rule => [
      new RegExp(`^${stage}\\.num_epochs$`),
      `${stage}.max_steps is set`,
      (config) => config[stage].max_steps !== null,
    ],
  ),
  [/^grpo\.exploration$/, 'grpo.prompt_choice is not "adaptive"', ({ grpo }) => grpo.prompt_choice !== "adaptive"],
  [
    /^grpo\.clip_range$/,
    "nothing is clipped while grpo.updates_per_batch is 1",
    ({ grpo }) => grpo.updates_per_batch === 1 && typeof grpo.loss === "string",
  ],
];

/** `configs` are those of the space's points. They are compared, as a key may hold a whole section. */
export function checkFairness(
  keys: readonly string[],
  configs: readonly Config[],
  stages: readonly TrainingStage[],
  where: string,
): void {
  const [first] = configs as [Config];
  const changed = new Set([...keys, ...configs.flatMap((config) => differences(first, config).map(({ key }) => key))]);
  for (const [pattern, reason, applies = () => true] of UNFAIR) {
    const key = [...changed].find((each) => pattern.test(each) && !FREE_KEYS.test(each));
    if (key && configs.some((config) => applies(config, stages)))
      throw new InputError(`${where}: ${key} cannot be searched, as ${reason}.`);
  }
  if (configs.some((config) => !isDeepStrictEqual(markingOf(config), markingOf(first)))) {
    throw new InputError(
      `${where}: the searched rewards change how answers are marked. Name the "task" in "set", and give every trial ` +
        "the same case_sensitive, schema and scorer.",
    );
  }
  for (const [pattern, reason, applies = () => true] of IDLE) {
    const key = keys.find((each) => pattern.test(each));
    if (key && configs.every((config) => applies(config, stages)))
      throw new InputError(`${where}: searching ${key} would have no effect, as ${reason}. Take it out of the space.`);
  }
}
