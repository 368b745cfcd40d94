/** An evaluation as BFCL's own result and score files. */
import type { Problem } from "../../data/problem.js";
import type { Sample } from "../sample.js";
import { entryOf } from "./entry.js";
import { officialFiles } from "./files.js";
import { resultOf } from "./results.js";
import type { Protocol } from "./settings.js";
import { byCategory, scoreOf } from "./summary.js";
import { type Dict, dictOf, readJson, writeJson } from "./values.js";

interface Source {
  problems: readonly Problem[];
  protocol: Protocol;
  model: string | undefined;
  /** Results that came from a file go out as they came in. */
  stored?: ReadonlyMap<string, Dict>;
}

/** The text of each file, by its path. */
export function officialTexts(all: readonly Sample[], source: Source): Record<string, string> {
  const problems = new Map(source.problems.map((problem) => [problem.id, problem]));
  const textOf = (lines: Dict[]) => lines.map((line) => `${writeJson(line)}\n`).join("");

  const resultLine = ({ id, completion, tokens }: Sample) =>
    source.stored?.get(id) ??
    dictOf({
      id,
      result: resultOf(completion, source.protocol),
      output_token_count: tokens === null ? undefined : BigInt(tokens),
    });

  function failureLine(sample: Sample): Dict {
    const problem = problems.get(sample.id)!;
    const { id, row, answer } = problem;
    const { category, functions } = entryOf(problem);
    const result = resultLine(sample).get("result");
    return dictOf({
      id,
      model_name: source.model ?? "unnamed",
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

  const texts: Record<string, string> = {};
  for (const [category, samples] of byCategory(all, source.problems)) {
    const { accuracy, correct, total } = scoreOf(samples);
    const header = dictOf({ accuracy, correct_count: BigInt(correct), total_count: BigInt(total) });
    const failures = samples.filter(({ failure }) => failure).map(failureLine);
    const [result, score] = officialFiles(category);
    texts[result] = textOf(samples.map(resultLine));
    texts[score] = textOf([header, ...failures]);
  }
  return texts;
}
