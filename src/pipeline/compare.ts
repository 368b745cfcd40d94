/** Compares stored evaluations: of runs, or those that `eval` wrote. */
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { type Comparison, compareSamples, type Metric } from "../eval/analysis/compare.js";
import type { Sample } from "../eval/sample.js";
import { evalSettings } from "../eval/settings.js";
import { InputError } from "../support/errors.js";
import { readJsonFile } from "../support/files.js";
import { breakdownOptions } from "./analyze.js";
import { POLICIES } from "./results.js";
import { type EvaluationPlace, findEvaluations, loadSamples } from "./stored-evaluations.js";
import { validated } from "./validate.js";

const metricName = evalSettings.unwrap().shape.metric.unwrap();

const compareOptions = z.strictObject({
  ...breakdownOptions,
  /** The stage of A's runs. By default each run's latest, or its earliest where B is the same runs. */
  stageA: z.enum(POLICIES).optional(),
  /** The stage of B's runs. By default each run's latest. */
  stageB: z.enum(POLICIES).optional(),
  /** By default the `eval.metric` of the evaluations. */
  metric: metricName.optional(),
});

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
  const metrics = new Set<Metric>();
  for (const path of places.map(({ folder }) => join(folder, "summary.json")).filter(existsSync)) {
    metrics.add(validated(z.object({ metric: metricName }), await readJsonFile(path), path).metric);
  }
  if (metrics.size <= 1) return [...metrics][0];
  throw new InputError(
    `The evaluations go by different metrics: ${[...metrics].join(", ")}. Choose one with --metric.`,
  );
}

const realFolders = (places: readonly EvaluationPlace[]) => places.map(({ folder }) => realpathSync(folder));

function choose(a: string[], b: string[], { stageA, stageB }: CompareOptions): ComparedEvaluations["evaluations"] {
  const after = b.map((path) => findEvaluations(path, stageB).at(-1)!);
  const taken = new Set(realFolders(after));
  const before = a.map((path) => {
    const places = findEvaluations(path, stageA);
    return realFolders(places).some((each) => taken.has(each)) ? places[0]! : places.at(-1)!;
  });
  for (const [name, places] of Object.entries({ A: before, B: after })) {
    const folders = realFolders(places);
    const twice = places.find((_, i) => folders.indexOf(folders[i]!) < i);
    if (twice) throw new InputError(`${twice.folder} is on side ${name} twice, which is no second seed. Name it once.`);
    const stages = new Set(places.flatMap(({ stage }) => stage ?? []));
    if (stages.size > 1) {
      const option = `--stage-${name.toLowerCase()}`;
      throw new InputError(`Side ${name} mixes the stages ${[...stages].join(" and ")}. Choose one with ${option}.`);
    }
  }
  return { a: before, b: after };
}

/** A side's runs. Those with the very same completions count once: a base model does not depend on the seed. */
async function loadSide(places: readonly EvaluationPlace[], data: string | undefined): Promise<Sample[][]> {
  const runs: Sample[][] = [];
  for (const place of places) {
    const samples = await loadSamples(place, data);
    const isCopy = (run: Sample[]) =>
      run.length === samples.length &&
      run.every(
        ({ question, completion }, i) => question === samples[i]!.question && completion === samples[i]!.completion,
      );
    if (!runs.some(isCopy)) runs.push(samples);
  }
  return runs;
}

/**
 * Compares B with A. Each is a run's folder or an evaluation's, or a list of them that differ by their seed. A run
 * compared with itself sets its earliest stage against its latest.
 */
export async function compare(
  a: string | readonly string[],
  b: string | readonly string[] = a,
  given: CompareOptions = {},
): Promise<ComparedEvaluations> {
  const options = validated(compareOptions, given, "compare");
  const sides = validated(z.object({ a: side, b: side }), { a, b }, "compare");
  const evaluations = choose(sides.a, sides.b, options);
  const metric = options.metric ?? (await sharedMetric([...evaluations.a, ...evaluations.b]));
  const runs = { a: await loadSide(evaluations.a, options.data), b: await loadSide(evaluations.b, options.data) };
  const comparison = compareSamples(runs.a, runs.b, { metric, by: options.by });
  for (const name of ["b", "a"] as const) {
    const [listed, distinct] = [evaluations[name].length, runs[name].length];
    if (distinct === listed) continue;
    comparison.notes.unshift(
      `The ${listed} evaluations of ${name.toUpperCase()} count as ${distinct}, as some have the very same completions.`,
    );
  }
  return { evaluations, ...comparison };
}
