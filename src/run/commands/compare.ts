/** Compares stored evaluations: of runs, or those that `eval` wrote. */
import { realpathSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { type Recorded, requireSameLimits, requireSameScoring } from "../../eval/analysis/comparable.js";
import { type Comparison, compareSamples, type Metric } from "../../eval/analysis/compare.js";
import { InputError } from "../../support/errors.js";
import { validated } from "../../support/validate.js";
import { option } from "../../support/wording.js";
import type { Sample } from "../../tasks/sample.js";
import { storedConditions, storedSummary } from "../evaluation/conditions.js";
import { compareOptions } from "../evaluation/settings.js";
import type { Policy } from "../folder/results.js";
import { type EvaluationPlace, findEvaluations, loadSamples } from "../folder/stored-evaluations.js";

export type CompareOptions = z.input<typeof compareOptions>;

export interface ComparedEvaluations extends Comparison {
  /** What each side stands for. */
  evaluations: Record<"a" | "b", EvaluationPlace[]>;
}

const folder = z.string().min(1);
const side = z.union([folder.transform((path) => [path]), z.array(folder).min(1)], {
  error: "must be a folder or a list of folders",
});

async function sharedMetric(places: readonly EvaluationPlace[]): Promise<Metric | undefined> {
  const summaries = await Promise.all(places.map(({ folder }) => storedSummary(folder)));
  const metrics = new Set(summaries.flatMap(({ metric }) => (typeof metric === "string" ? metric : [])));
  if (metrics.size <= 1) return [...metrics][0];
  throw new InputError(
    `The evaluations go by different metrics: ${[...metrics].join(", ")}. Choose one with ${option("metric")}.`,
  );
}

async function choose(
  a: string[],
  b: string[] | undefined,
  { stageA, stageB }: CompareOptions,
): Promise<ComparedEvaluations["evaluations"]> {
  const pick = (paths: string[], stage: Policy | undefined, index: number) =>
    Promise.all(paths.map(async (path) => (await findEvaluations(path, stage)).at(index)!));
  const before = await pick(a, stageA, b ? -1 : 0);
  const after = await pick(b ?? a, stageB, -1);
  if (!b && before[0]!.folder === after[0]!.folder) {
    throw new InputError(`There is nothing to compare ${before[0]!.folder} with. Give a second folder.`);
  }
  for (const [name, places] of Object.entries({ A: before, B: after })) {
    const folders = places.map(({ folder }) => realpathSync(folder));
    const twice = places.find((_, i) => folders.indexOf(folders[i]!) < i);
    if (twice) throw new InputError(`${twice.folder} is on side ${name} twice, which is no second seed. Name it once.`);
    const stages = new Set(places.flatMap(({ stage }) => stage ?? []));
    if (stages.size > 1) {
      const stage = option(`stage${name}`);
      throw new InputError(`Side ${name} mixes the stages ${[...stages].join(" and ")}. Choose one with ${stage}.`);
    }
  }
  return { a: before, b: after };
}

const said = ({ question, completion, episode }: Sample) => [question, completion, episode];

/** A side's runs. Those with the very same completions count once: a base model does not depend on the seed. */
async function loadSide(places: readonly EvaluationPlace[], options: CompareOptions): Promise<Recorded[]> {
  const runs: Recorded[] = [];
  for (const place of places) {
    const samples = await loadSamples(place, options);
    const isCopy = ({ samples: run }: Recorded) =>
      run.length === samples.length && run.every((sample, i) => isDeepStrictEqual(said(sample), said(samples[i]!)));
    if (!runs.some(isCopy))
      runs.push({ name: place.folder, samples, conditions: await storedConditions(place.folder) });
  }
  return runs;
}

/**
 * Compares B with A. Each is a run's folder or an evaluation's, or a list of them that differ by their seed. Without B,
 * the latest stage of A's runs is compared with their earliest.
 */
export async function compare(
  a: string | readonly string[],
  b?: string | readonly string[],
  given: CompareOptions = {},
): Promise<ComparedEvaluations> {
  const options = validated(compareOptions, given, "compare");
  const sides = validated(z.object({ a: side, b: side.optional() }), { a, b }, "compare");
  const evaluations = await choose(sides.a, sides.b, options);
  const metric = options.metric ?? (await sharedMetric([...evaluations.a, ...evaluations.b]));
  const runs = { a: await loadSide(evaluations.a, options), b: await loadSide(evaluations.b, options) };
  const samplesOf = (side: Recorded[]) => side.map(({ samples }) => samples);
  const comparison = compareSamples(samplesOf(runs.a), samplesOf(runs.b), { metric, by: options.by });
  const all = [...runs.a, ...runs.b];
  requireSameScoring(all, comparison);
  requireSameLimits(all, comparison);
  for (const name of ["b", "a"] as const) {
    const [listed, distinct] = [evaluations[name].length, runs[name].length];
    if (distinct === listed) continue;
    comparison.notes.unshift(
      `The ${listed} evaluations of ${name.toUpperCase()} count as ${distinct}, as some have the very same completions.`,
    );
  }
  return { evaluations, ...comparison };
}
