/**
 * Direct preference optimisation. A reply's reward is `β·(log π − log π_ref)`, summed over its tokens, and a pair's
 * loss is `−log σ(margin)`, where the margin is the chosen reply's reward less the rejected one's.
 */
import { z } from "zod";
import { dataSource, pairColumns } from "../data/settings.js";
import { type Example, trainedTokens } from "../engine/model/micro-batches.js";
import { mean, sum } from "../support/numbers.js";
import type { WholeExample } from "./examples.js";
import type { Objective } from "./objectives.js";
import { batchAt, loopSettings, type StepMetrics, scheduledUpdate, totalSteps } from "./schedule.js";
import type { Scoring, Trainer } from "./trainer.js";

const limit = (meaning: string, least = 1) => z.int().min(least).nullable().default(null).describe(meaning);

export const dpoSettings = z
  .strictObject({
    data: dataSource
      .nullable()
      .default(null)
      .describe("The preference pairs: a hub dataset, a file, or a list of rows. With null, the run has no DPO."),
    columns: pairColumns,
    beta: z.number().positive().default(0.1).describe("A higher value keeps the model closer to its reference."),
    ...loopSettings(
      {
        batch_size: 8,
        learning_rate: 2e-5,
        lr_schedule: "linear",
        warmup_ratio: 0.1,
        weight_decay: 0.01,
        logging_steps: 10,
        eval_steps: 100,
        save_steps: 500,
      },
      "pairs",
    ),
    max_samples: limit("The most pairs to train on. null is all."),
    validation_samples: limit("How many prompts' pairs are held out to choose a step. null is a tenth, at most 100."),
    max_length: limit(
      "A pair is left out and counted if its prompt with either reply has more tokens. null is what the model and the memory allow.",
      2,
    ),
  })
  .prefault({})
  .describe("Direct preference optimisation on pairs of a chosen and a rejected reply.");
export type DpoSettings = z.output<typeof dpoSettings>;

/** The chosen reply, with the rejected one as its second sequence. Both have the same prompt, so it is computed once. */
export interface PairExample extends WholeExample {
  more: readonly [Example];
}

type BySide = readonly [chosen: number, rejected: number];

export interface DpoExample extends PairExample {
  /** The log-probability of each reply under the reference policy. */
  reference: BySide;
}

/** A pair that is encoded when it is needed. */
export interface Pair {
  example(): PairExample;
}

/** Means over some pairs. */
export interface Preference {
  loss: number;
  /** The share of pairs with a margin above 0. */
  preference_accuracy: number;
  margin: number;
  chosen_reward: number;
  rejected_reward: number;
}

export type DpoMetrics = StepMetrics & Preference;

function bySide(chosen: Example, logProbs: Float32Array): BySide {
  const count = trainedTokens(chosen);
  return [sum(logProbs.subarray(0, count)), sum(logProbs.subarray(count))];
}

function preferenceOf(example: DpoExample, logProbs: Float32Array, beta: number): Preference {
  const [chosen, rejected] = bySide(example, logProbs);
  const [chosen_reward, rejected_reward] = [
    beta * (chosen - example.reference[0]),
    beta * (rejected - example.reference[1]),
  ];
  const margin = chosen_reward - rejected_reward;
  // In this form, no margin overflows.
  const loss = Math.max(-margin, 0) + Math.log1p(Math.exp(-Math.abs(margin)));
  return { loss, preference_accuracy: Number(margin > 0), margin, chosen_reward, rejected_reward };
}

/** Every token of the chosen reply has the derivative `−β·σ(−margin)`, and every token of the rejected one its opposite. */
export function dpoObjective(beta: number): Objective<DpoExample> {
  const objective = (example: DpoExample, logProbs: Float32Array) => {
    const { loss, margin } = preferenceOf(example, logProbs, beta);
    const pull = beta / (1 + Math.exp(margin));
    return { loss, weights: new Float64Array(logProbs.length).fill(pull).fill(-pull, 0, trainedTokens(example)) };
  };
  return Object.assign(objective, { context: { beta } });
}

function meanOf(all: readonly Preference[]): Preference {
  const keys = Object.keys(all[0]!) as (keyof Preference)[];
  const means = { ...all[0]! };
  for (const key of keys) means[key] = mean(all.map((each) => each[key]));
  return means;
}

/** The frozen policy. */
export class Reference {
  readonly #known = new Map<Pair, BySide>();

  /**
   * With `remembers`, a pair is scored only once. That is for a device on which a score does not depend on its batch:
   * on any other, a resumed run would score the pair in another batch, and get other bytes.
   */
  constructor(
    private readonly score: Scoring,
    private readonly remembers: boolean,
  ) {}

  async examplesOf(pairs: readonly Pair[]): Promise<DpoExample[]> {
    if (!this.remembers) this.#known.clear();
    const examples = new Map(pairs.map((pair) => [pair, pair.example()]));
    const fresh = [...examples].filter(([pair]) => !this.#known.has(pair));
    const scores =
      fresh.length > 0
        ? await this.score(
            fresh.map(([, example]) => example),
            1,
          )
        : [];
    for (const [i, [pair, example]] of fresh.entries()) this.#known.set(pair, bySide(example, scores[i]!.logProbs));
    return pairs.map((pair) => ({ ...examples.get(pair)!, reference: this.#known.get(pair)! }));
  }
}

export interface DpoJob {
  trainer: Trainer;
  reference: Reference;
  pairs: readonly Pair[];
  settings: DpoSettings;
  seed: number;
}

export async function* dpoSteps(job: DpoJob, firstStep = 1): AsyncGenerator<DpoMetrics> {
  const { trainer, reference, pairs, settings, seed } = job;
  const steps = totalSteps(settings, pairs.length);
  for (let step = firstStep; step <= steps; step++) {
    const time = trainer.stopwatch();
    const batch = await reference.examplesOf(batchAt(pairs, settings.batch_size, step - 1, [seed, "dpo"]));
    const { scores, tokens } = await trainer.accumulate(batch, dpoObjective(settings.beta), 1, batch.length);
    const preference = meanOf(batch.map((example, i) => preferenceOf(example, scores[i]!.logProbs, settings.beta)));
    yield { step, ...preference, ...(await scheduledUpdate(trainer, settings, step, steps)), ...time(), tokens };
  }
}

/** How far the policy that `score` stands for prefers the chosen replies. */
export async function preferenceOn(pairs: readonly Pair[], score: Scoring, reference: Reference, beta: number) {
  const examples = await reference.examplesOf(pairs);
  const scores = await score(examples, 1);
  return meanOf(examples.map((example, i) => preferenceOf(example, scores[i]!.logProbs, beta)));
}

export function describePreference({
  loss,
  preference_accuracy,
  margin,
}: Omit<Preference, `${string}_reward`>): string {
  return `loss ${loss.toFixed(4)}, preference accuracy ${Math.round(100 * preference_accuracy)}%, margin ${margin.toFixed(3)}`;
}
