import type { Adapter } from "../../engine/model/adapter.js";
import { describePreference, dpoSteps, type Pair, preferenceOn, Reference } from "../../train/dpo.js";
import { TrainingLog, type Validator } from "../monitoring/training-log.js";
import type { Run } from "../run.js";
import { testScore } from "./policy-scores.js";
import { startOf } from "./start.js";

function referenceOf({ compute }: Run, adapter: Adapter | undefined): Reference {
  return new Reference(compute.scoring(adapter), compute.engine.model.device.info.isBatchInvariant);
}

function preferenceIn({ compute, job }: Run, pairs: readonly Pair[], adapter: Adapter, reference: Reference) {
  return preferenceOn(pairs, compute.scoring(adapter), reference, job.config.dpo.beta);
}

function pairValidator(run: Run, adapter: Adapter, reference: Reference): Validator | undefined {
  const { validation } = run.job.dpo;
  if (validation.length === 0) return undefined;
  return {
    name: "loss",
    async measure() {
      const { loss, preference_accuracy, margin } = await preferenceIn(run, validation, adapter, reference);
      return { value: loss, preference_accuracy, margin };
    },
    describe: ({ value, preference_accuracy = 0, margin = 0 }) =>
      describePreference({ loss: value, preference_accuracy, margin }),
    lowerIsBetter: true,
  };
}

/** The policy that it starts from is also the frozen reference. */
export async function dpoStage(run: Run): Promise<void> {
  const { compute, results, job } = run;
  const { dpo: settings, seed } = job.config;
  const start = await run.weightsOf(await startOf(run, "dpo"));
  const { trainer, resumed } = await run.trainerFor("dpo", start);
  const weights = resumed ? resumed.reference : start;
  const frozen = weights && (await compute.adapter(weights));
  const reference = referenceOf(run, frozen);
  const validator = pairValidator(run, trainer.adapter, reference);
  const log = new TrainingLog(run, { stage: "dpo", trainer, resumed, reference: weights, validator, stepsPerBatch: 1 });
  results.dpo = await log.follow(async (firstStep) => {
    for await (const metrics of dpoSteps({ trainer, reference, pairs: job.dpo.train, settings, seed }, firstStep))
      await log.step(metrics, describePreference(metrics));
  });
  trainer.free();
  for (const adapter of [trainer.adapter, frozen]) compute.free(adapter);
}

/** Tests the replies of the policy and of its reference, and then its preference among the pairs that were held out. */
export async function evalDpoStage(run: Run): Promise<void> {
  const { compute, results, job } = run;
  const start = results.dpo_start!;
  for (const policy of [start, "dpo"] as const) await testScore(run, policy);
  const { test } = job.dpo;
  if (test.length === 0) return;
  const weights = await run.weightsOf(start);
  const frozen = weights && (await compute.adapter(weights));
  const adapter = await compute.adapter((await run.weightsOf("dpo"))!);
  const preference = await preferenceIn(run, test, adapter, referenceOf(run, frozen));
  results.dpo!.test_pairs = { total: test.length, ...preference };
  run.info(`The DPO model on ${test.length} test pairs: ${describePreference(preference)}.`);
  for (const each of [adapter, frozen]) compute.free(each);
}
