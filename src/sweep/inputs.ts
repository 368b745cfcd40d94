/** Opens what the trials stand on before any of them runs: the data, the device, and each model and module of the space. */

import { withDevice } from "../chat/setup.js";
import { checkEvaluable } from "../eval/evaluate.js";
import type { Summary } from "../eval/summary.js";
import type { Config } from "../run/config/config.js";
import { asJson } from "../run/config/trees.js";
import { fingerprintsOf } from "../run/folder/fingerprints.js";
import type { Fingerprints } from "../run/folder/results.js";
import { type TrainingJob, withJob } from "../run/job.js";
import { dataOf } from "../run/task.js";
import { usesTeacher } from "../run/teacher.js";
import { isCustom } from "../scoring/settings.js";
import { InputError } from "../support/errors.js";
import type { Observer } from "../support/observer.js";
import { ownEntries } from "../train/objective-settings.js";
import type { Plan } from "./plan.js";

export interface Inputs {
  fingerprints: Fingerprints[];
  validationProblems: number;
  metric: Summary["metric"];
  /** Of the space's first point. */
  steps: TrainingJob["steps"];
}

function filesOf(config: Config): string {
  const { model, rewards, grpo, teacher } = config;
  const modules = [...rewards.filter(isCustom), ...ownEntries(grpo).map(([, entry]) => entry)];
  const judges = rewards.flatMap((entry) => ("judge" in entry ? [entry.judge] : []));
  return JSON.stringify(
    asJson([model, modules.map(({ module }) => ({ module })), judges, teacher && [teacher, usesTeacher(config)]]),
  );
}

export async function openInputs(plan: Plan, observer: Observer): Promise<Inputs> {
  const { stages } = plan;
  const distinct = new Map<string, Config>();
  for (const config of plan.variations.map((point) => plan.config(point)))
    if (!distinct.has(filesOf(config))) distinct.set(filesOf(config), config);

  let inputs: Inputs | undefined;
  for (const config of distinct.values()) {
    await withJob(config, stages, observer, async (job) => {
      const { task, data, steps } = job;
      checkEvaluable({ task, problems: data.validation, settings: config.eval });
      if (stages.at(-1) === "sft" && steps.sft === 0) {
        throw new InputError(
          'No training problem has a worked solution, so there is no SFT to judge. Set sft.source to "self".',
        );
      }
      if (!inputs) await withDevice(config, observer, async () => {});
      inputs ??= {
        fingerprints: [],
        validationProblems: data.validation.length,
        metric: job.config.eval.metric,
        steps,
      };
      // Another seed or max_samples trains on other rows.
      const whole = { ...config, data: { ...config.data, max_samples: null } };
      inputs.fingerprints.push(
        await fingerprintsOf(config.data.max_samples ? { ...job, data: await dataOf(whole, {}) } : job),
      );
    });
  }
  return inputs!;
}
