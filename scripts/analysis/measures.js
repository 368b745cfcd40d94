/** The three measures of the error classifier. `folder` holds GSM8K's files as OpenAI published them. */
import { join } from "node:path";
import { readJsonLines } from "#dist/data/json-lines.js";
import { analyzeSamples, evaluate, firstFalseEquation } from "#dist/index.js";
import { randomStream, shuffled } from "#dist/support/random.js";
import { PLANTS, plantError } from "./plants.js";

export const CATEGORIES = Object.keys(PLANTS);
const MODELS = ["6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"];

export async function readRows(folder, name) {
  return (await readJsonLines(join(folder, `${name}.jsonl`))).map(({ row }) => row);
}

/** Scores and analyses each case's `completion` to its `row`, and returns the wrong ones with their `diagnosis`. */
export async function classify(cases) {
  const predictions = cases.map(({ completion }) => completion);
  const { samples } = await evaluate({ predictions }, { task: "math", data: { test: cases.map(({ row }) => row) } });
  for (const [i, { cutOff }] of cases.entries()) samples[i].finish_reason = cutOff ? "length" : "stop";
  const { diagnoses } = analyzeSamples(samples);
  return cases.filter((_, i) => !samples[i].correct).map((each, i) => ({ ...each, diagnosis: diagnoses[i] }));
}

/** Tries every kind of plant once on every row. */
export function plantedErrors(rows, seed) {
  return classify(
    CATEGORIES.flatMap((label) =>
      Object.entries(PLANTS[label]).flatMap(([kind, plant]) =>
        rows.flatMap((row, index) => {
          const planted = plantError(row, plant, randomStream([seed, kind, index]));
          return planted ? { ...planted, row, label, kind } : [];
        }),
      ),
    ),
  );
}

/** The reference solutions that are said to hold a false equation. */
export function accusations(rows) {
  return rows.flatMap(({ answer }, index) => {
    const found = firstFalseEquation(answer);
    return found ? { index, ...found } : [];
  });
}

/** The wrong ones among OpenAI's example model solutions, in a fixed random order. The first 100 are labelled. */
export async function realErrors(folder) {
  const [problems, solutions] = [await readRows(folder, "test"), await readRows(folder, "example_model_solutions")];
  const wrong = solutions.flatMap((solution, index) =>
    MODELS.filter((model) => !solution[model].is_correct).map((model) => ({
      index,
      model,
      row: problems[index],
      completion: solution[model].solution,
    })),
  );
  return shuffled(wrong, ["real errors", 1]);
}

/** The real errors that have a model's label. `index` counts the file's lines from 0. */
export async function labelledErrors(folder) {
  const [errors, labels] = [await realErrors(folder), await readRows(import.meta.dirname, "model-labels")];
  const labelled = ({ index, model, label }) => ({
    ...errors.find((error) => error.index === index && error.model === model),
    label,
  });
  return classify(labels.map(labelled));
}

export const agreement = (cases) =>
  cases.filter(({ label, diagnosis }) => diagnosis.category === label).length / cases.length;
