/** The accepted outcome of each case, and how a later run differs from it. */
import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { jsonText, readJsonFile, writeFileAtomic } from "../../support/files.js";
import { mean } from "../../support/numbers.js";
import { mcnemar, type PairedTest } from "../../support/statistics.js";
import { option } from "../../support/wording.js";
import type { CaseResult } from "./checks.js";

const baselineFile = z.object({
  rl_train_baseline: z.literal(1),
  cases: z.array(
    z.object({ name: z.string(), passed: z.boolean(), score: z.number(), fails: z.array(z.string()).optional() }),
  ),
});

export type Baseline = z.output<typeof baselineFile>["cases"];

/** The figures are over the cases that both have, less those that are now errors. They are null if there is none. */
export interface BaselineComparison extends Pick<PairedTest, "interval" | "p_value"> {
  compared: number;
  pass_rate: { before: number; now: number } | null;
  mean_score: { before: number; now: number } | null;
  /** The names of the cases that fail a check which they did not fail before. */
  regressed: string[];
  fixed: string[];
  /** The cases that the baseline lacks, and those that only it has. */
  added: string[];
  removed: string[];
}

export async function readBaseline(path: string): Promise<Baseline> {
  const baseline = baselineFile.safeParse(await readJsonFile(path));
  if (baseline.success) return baseline.data.cases;
  throw new InputError(
    `${path} is not a baseline that ${option("saveBaseline")} wrote. Give one, or choose another path.`,
  );
}

const failedChecks = ({ checks }: CaseResult) => checks.filter(({ failure }) => failure).map(({ name }) => name);

/** No case may be an error. Scores are rounded, so that the file's history shows only real changes. */
export function writeBaseline(path: string, results: readonly CaseResult[]): Promise<void> {
  const cases = results.map((result) => ({
    name: result.name,
    passed: result.status === "passed",
    score: Number(result.score!.toFixed(6)),
    ...(result.status === "failed" && { fails: failedChecks(result) }),
  }));
  return writeFileAtomic(path, jsonText({ rl_train_baseline: 1, cases }));
}

/** `all` are the names of the whole suite, of which `results` may be a part. */
export function compareWithBaseline(
  results: readonly CaseResult[],
  baseline: Baseline,
  all: ReadonlySet<string>,
): BaselineComparison {
  const before = new Map(baseline.map((each) => [each.name, each]));
  const pairs = results
    .filter(({ name, status }) => before.has(name) && status !== "error")
    .map((result) => ({
      was: before.get(result.name)!,
      is: { passed: result.status === "passed", score: result.score!, fails: failedChecks(result) },
    }));
  const turned = (to: boolean) =>
    pairs.filter(({ was, is }) => was.passed !== to && is.passed === to).map(({ was }) => was.name);
  const [fixed, broken] = [turned(true), turned(false)];
  // A case that is known to be too long must not hide that it now says a forbidden word.
  const worse = pairs.filter(({ was, is }) =>
    is.fails.some((name) => was.passed || was.fails?.includes(name) === false),
  );
  const change = (key: "passed" | "score") => {
    const of = (side: "was" | "is") => mean(pairs.map((pair) => Number(pair[side][key])));
    return pairs.length > 0 ? { before: of("was"), now: of("is") } : null;
  };
  const test = pairs.length > 0 ? mcnemar(fixed.length, broken.length, pairs.length) : undefined;
  return {
    compared: pairs.length,
    pass_rate: change("passed"),
    interval: test?.interval ?? null,
    p_value: test?.p_value ?? null,
    mean_score: change("score"),
    regressed: worse.map(({ was }) => was.name),
    fixed,
    added: results.map(({ name }) => name).filter((name) => !before.has(name)),
    removed: [...before.keys()].filter((name) => !all.has(name)),
  };
}
