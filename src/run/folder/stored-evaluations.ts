/** Finds and reads the evaluations in a run's folder, or the one in a folder that `eval` wrote. */
import { existsSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Problem } from "../../data/problem.js";
import { isMath } from "../../eval/analysis/diagnose.js";
import { readSamples } from "../../eval/read.js";
import { EVALUATION_FILES } from "../../eval/write.js";
import { InputError } from "../../support/errors.js";
import { isRun, RUN_FOLDERS, runOfEvaluation } from "../../support/run-layout.js";
import { command, option } from "../../support/wording.js";
import { readAs } from "../../tasks/kinds.js";
import { readSource } from "../../tasks/load.js";
import { matchPredictions } from "../../tasks/matching.js";
import { bareCompletion } from "../../tasks/predictions.js";
import { referenceOf, type Sample } from "../../tasks/sample.js";
import type { Config } from "../config/config.js";
import { POLICIES, type Policy, readResults } from "./results.js";
import { readStoredConfig } from "./stored-run.js";

const SAMPLES = EVALUATION_FILES.samples;

export interface EvaluationPlace {
  /** The folder of `samples.jsonl`. */
  folder: string;
  /** Null outside a run. */
  stage: Policy | null;
}

/** The stage of the run that a folder belongs to. */
function stageOf(folder: string): Policy | null {
  return (runOfEvaluation(folder) && POLICIES.find((policy) => policy === basename(resolve(folder)))) || null;
}

/** A stage that trains further leaves its earlier evaluation behind, which its results do not list. */
async function evaluationsOfRun(dir: string): Promise<EvaluationPlace[]> {
  const tested = (await readResults(dir))?.test;
  return POLICIES.filter((stage) => !tested || tested[stage])
    .map((stage) => ({ folder: join(dir, RUN_FOLDERS.evaluations, stage), stage }))
    .filter(({ folder }) => existsSync(join(folder, SAMPLES)));
}

/** The evaluations at `path`, from the earliest stage to the latest, or only that of `stage`. There is at least one. */
export async function findEvaluations(path: string, stage?: Policy): Promise<EvaluationPlace[]> {
  const advice = `Give a run's folder, or one that ${command("eval", "evaluate")} wrote.`;
  if (!existsSync(path)) throw new InputError(`${path} does not exist. ${advice}`);
  const dir = basename(path) === SAMPLES && statSync(path).isFile() ? dirname(path) : path;
  const places = existsSync(join(dir, SAMPLES)) ? [{ folder: dir, stage: stageOf(dir) }] : await evaluationsOfRun(dir);
  if (places.length === 0) {
    throw new InputError(
      isRun(dir)
        ? `The run in ${dir} has no evaluation yet. Run its eval-sft or eval-grpo stage.`
        : `${path} holds no evaluation. ${advice}`,
    );
  }
  const chosen = places.filter((place) => stage === undefined || place.stage === stage);
  if (chosen.length > 0) return chosen;
  const stages = places.flatMap((place) => place.stage ?? []);
  const others = stages.length > 0 ? `Choose from: ${stages.join(", ")}` : "It is not a run, so name no stage";
  throw new InputError(`${path} has no evaluation of the stage ${stage}. ${others}.`);
}

/** The config of the run that an evaluation is part of, if it is and that can be read. */
export async function configOf({ folder }: EvaluationPlace): Promise<Config | undefined> {
  const run = runOfEvaluation(folder);
  return run === undefined ? undefined : readStoredConfig(run).catch(() => undefined);
}

/** For each sample, its problem in the data that was evaluated. Samples keep only a row's short values. */
export async function problemsOf(place: EvaluationPlace, samples: readonly Sample[], data: string): Promise<Problem[]> {
  const config = await configOf(place);
  const use = {
    tools: false,
    environment: samples.some(({ episode }) => episode?.step_rewards ?? episode?.model_calls),
  };
  const { problems } = await readSource(data, "test", { columns: config?.data.columns, prompt: config?.prompt, use });
  const kind = isMath(samples[0]!) ? "math" : "text";
  const lines = samples.map(({ id, question, answer }) => ({
    row: { id, question, answer },
    origin: `${place.folder}, ${id}`,
    reply: bareCompletion(""),
  }));
  const { answers, strays } = matchPredictions(
    problems.map((each) => (each.format ? each : readAs(kind, each))),
    lines,
    place.folder,
  );
  if (strays[0]) {
    throw new InputError(
      `${data} lacks ${strays.length} of the ${samples.length} evaluated problems, such as ` +
        `${JSON.stringify(strays[0].row.id)}. Give the data that was evaluated with ${option("data")}.`,
    );
  }
  const found = new Map(Array.from(answers, ([problem, line]) => [line, problem]));
  return lines.map((line) => found.get(line)!);
}

/**
 * An evaluation's samples. Reference solutions and columns come from `data` if it is given. In a run whose samples keep
 * no columns, those that are asked for come from the file that its config names.
 */
export async function loadSamples(
  place: EvaluationPlace,
  { data, by = [] }: { data?: string; by?: readonly string[] },
): Promise<Sample[]> {
  const samples = await readSamples(join(place.folder, SAMPLES));
  const lacksColumns = by.length > 0 && samples.every(({ columns }) => !columns);
  const { test, train } = (data === undefined && lacksColumns && (await configOf(place))?.data) || {};
  const named = test ?? train;
  const source = data ?? (typeof named === "string" && existsSync(named) ? named : undefined);
  if (source === undefined) return samples;
  const problems = await problemsOf(place, samples, source);
  return samples.map((sample, i) => ({ ...sample, ...referenceOf(problems[i]!, isMath(sample)) }));
}
