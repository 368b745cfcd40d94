/** Writes an evaluation as BFCL's own result and score files. */
import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Problem } from "../../data/problem.js";
import { InputError } from "../../support/errors.js";
import { readJsonFile, writeFileAtomic } from "../../support/files.js";
import type { Sample } from "../sample.js";
import { entryOf } from "./entry.js";
import type { StoredResults } from "./predictions.js";
import { resultOf } from "./results.js";
import { CATEGORIES, type Category } from "./settings.js";
import { type BfclEvaluation, type BfclSummary, byCategory, scoreOf } from "./summary.js";
import { type Dict, dictOf, readJson, writeJson } from "./values.js";

const KINDS = ["result", "score"] as const;

const pathOf = (folder: string, category: Category, kind: (typeof KINDS)[number]) =>
  join(folder, kind, `BFCL_v4_${category}_${kind}.json`);

/** The official files in a folder, which are an earlier evaluation's. Any that is not is an InputError. */
export async function earlierFiles(folder: string): Promise<string[]> {
  const summary = (await readJsonFile(join(folder, "summary.json")).catch(() => null)) as Partial<BfclSummary> | null;
  return CATEGORIES.flatMap((category) => {
    const paths = KINDS.map((kind) => pathOf(folder, category, kind)).filter(existsSync);
    if (paths.length === 0 || summary?.bfcl?.categories?.[category]) return paths;
    throw new InputError(`${paths[0]} exists and is not from this folder's evaluation. Choose another folder.`);
  });
}

export async function removeFiles(paths: readonly string[]): Promise<void> {
  for (const path of paths) await rm(path, { force: true });
}

interface Source {
  problems: readonly Problem[];
  /** Results that came from a file go out as they came in. */
  stored?: StoredResults;
}

export async function writeOfficialFiles(folder: string, evaluation: BfclEvaluation, source: Source): Promise<void> {
  const problems = new Map(source.problems.map((problem) => [problem.id, problem]));
  const write = (path: string, lines: Dict[]) =>
    writeFileAtomic(path, lines.map((line) => `${writeJson(line)}\n`).join(""));

  const resultLine = ({ id, completion, tokens }: Sample) =>
    source.stored?.get(id)?.fields ??
    dictOf({
      id,
      result: resultOf(completion, evaluation.summary.bfcl),
      output_token_count: tokens === null ? undefined : BigInt(tokens),
    });

  function failureLine(sample: Sample): Dict {
    const problem = problems.get(sample.id)!;
    const { id, row, answer } = problem;
    const { category, functions } = entryOf(problem);
    const result = resultLine(sample).get("result");
    return dictOf({
      id,
      model_name: evaluation.summary.model ?? "unnamed",
      test_category: category,
      valid: false,
      error: [sample.failure!.message],
      error_type: sample.failure!.type,
      prompt: dictOf({ id, question: readJson(JSON.stringify(row.question)), function: functions }),
      ...(category === "irrelevance"
        ? { model_result: result }
        : { model_result_raw: result, possible_answer: (readJson(answer!) as Dict).get("ground_truth") }),
    });
  }

  for (const [category, samples] of byCategory(evaluation.samples, source.problems)) {
    const { accuracy, correct, total } = scoreOf(samples);
    const header = dictOf({ accuracy, correct_count: BigInt(correct), total_count: BigInt(total) });
    const failures = samples.filter(({ failure }) => failure).map(failureLine);
    await write(pathOf(folder, category, "result"), samples.map(resultLine));
    await write(pathOf(folder, category, "score"), [header, ...failures]);
  }
}
