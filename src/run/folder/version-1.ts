/**
 * How a run or a sweep of format version 1 goes on as it began: with its defaults, its prompt and its splits. Nothing
 * else in the source knows what version 1 did.
 */

import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { messageText } from "../../chat/transcript.js";
import type { Problem } from "../../data/problem.js";
import { renderTemplate } from "../../data/prompt.js";
import { Findings } from "../../data/report.js";
import { rowText } from "../../data/row.js";
import { wholeJsonLines } from "../../support/files.js";
import { streamWords } from "../../support/random.js";
import { RUN_FOLDERS } from "../../support/run-layout.js";
import { readAs, type TaskChoice, taskOfAnswers } from "../../tasks/kinds.js";
import { isBuiltInData, readSource } from "../../tasks/load.js";
import type { PreparedData, PrepareOptions } from "../../tasks/prepare.js";
import { TASKS, type TaskKind } from "../../tasks/table.js";
import { type Config, configSchema, type EvalConfig } from "../config/config.js";
import { parseConfig, type Tree } from "../config/file.js";
import { withoutKeys } from "../config/keys.js";
import { settingAt, withSettings } from "../config/trees.js";
import { type Results, readResults, type TrainingStage } from "./results.js";
import { asVersion1, fromFirstCall } from "./version-1-problems.js";

const MATHS_PROMPT = 'Solve the problem step by step. End with "Final Answer: N".';

/** Each setting whose default has changed, or that was added since, with the value that does what version 1 did. */
const DEFAULTS: Tree = {
  format_version: 1,
  "prompt.system": MATHS_PROMPT,
  "sft.train_on": "last",
  "sft.max_length": 1024,
  "episode.max_tokens": 2048,
  "eval.metric": "accuracy",
};

const SPLITS = ["train", "validation", "test"] as const;
type Splits<T = Problem> = Record<(typeof SPLITS)[number], T[]>;
type StoredProblem = Pick<Problem, "id" | "history" | "question" | "answer" | "solution" | "turns">;

/** What the run in `dir` recorded of its data, if it is of version 1. A sweep's runs have no splits on record. */
async function recordIn(dir: string): Promise<{ results?: Results; splits?: Splits<StoredProblem> }> {
  const results = await readResults(dir).catch(() => undefined);
  if (results?.format_version !== 1) return {};
  const files = SPLITS.map((split) => join(dir, RUN_FOLDERS.data, `${split}.jsonl`));
  if (!results.stages.prepare || !files.every(existsSync)) return { results };
  const read = async (file: string) => wholeJsonLines(await readFile(file, "utf8")) as StoredProblem[];
  const [train = [], validation = [], test = []] = await Promise.all(files.map(read));
  return { results, splits: { train, validation, test } };
}

/** Whether the run in `dir` asked with the maths prompt. Its results name no prompt if some rows had their own. */
async function hadMathsPrompt(dir: string): Promise<boolean> {
  const { results, splits } = await recordIn(dir);
  const isWorked = ({ answer, solution }: StoredProblem) => solution?.endsWith(`Final Answer: ${answer}`) ?? true;
  if (results?.system !== null) return results?.system === MATHS_PROMPT;
  return Boolean(splits?.train.some(({ history }) => history?.[0]?.role === "system") && splits.train.every(isWorked));
}

/** A config that the run in `dir` stored, in any version, with every key of today's. */
export async function upToDate(stored: object, dir: string): Promise<object> {
  const filled = withoutKeys(configSchema.safeParse(stored).data ?? stored);
  if ("format_version" in stored) return filled;
  const added = Object.entries(DEFAULTS).filter(
    ([key]) => settingAt(stored, key) === undefined && settingAt(filled, key) !== undefined,
  );
  if (settingAt(stored, "prompt.system") === "auto" && (await hadMathsPrompt(dir)))
    added.push(["prompt.system", MATHS_PROMPT]);
  return withSettings(filled as Tree, Object.fromEntries(added), dir);
}

/** The settings that `config` leaves at today's default, and that any of the `stored` configs had at version 1's. */
export function earlierDefaults(config: Config, stored: readonly object[]): Tree {
  const storedBefore = stored.filter((each) => settingAt(each, "format_version") === 1);
  const isDefault = (key: string) =>
    settingAt(config, key) === settingAt(parseConfig(withSettings(config, { [key]: undefined }, "config")), key);
  return Object.fromEntries(
    Object.entries(DEFAULTS).filter(
      ([key, value]) => storedBefore.some((each) => settingAt(each, key) === value) && isDefault(key),
    ),
  );
}

/** Version 1 tested the first problems, where version 2 tests a sample. */
export function testProblems({ format_version, eval: { max_samples } }: EvalConfig, { test }: PreparedData): Problem[] {
  return format_version === 1 ? test.slice(0, max_samples ?? undefined) : test;
}

/** Whether a stage compares the policies so far before it builds on one. Version 1 never did. */
export function validatesStart(config: Config, stage: TrainingStage): boolean {
  return config.format_version !== 1 && config[stage].eval_steps !== null;
}

/** The first problem of each prompt, by that prompt's text in any letter case and spacing. */
function byPrompt(problems: readonly Problem[], { prompt, environment }: EvalConfig): Map<string, Problem> {
  const distinct = new Map<string, Problem>();
  for (const problem of problems) {
    const earlier = problem.history?.map((message) => `${message.role}: ${messageText(message)}`) ?? [];
    const own = problem.format && TASKS[problem.format as TaskKind].identity?.(problem).parts;
    const tools = own || (problem.tools ?? []).map((tool) => (typeof tool === "string" ? tool : tool.name));
    const shown = [...earlier, renderTemplate(prompt.template, problem), ...tools].join("\n");
    const text = environment ? rowText(problem) : shown.normalize().toLowerCase().replace(/\s+/g, " ");
    if (!distinct.has(text)) distinct.set(text, problem);
  }
  return distinct;
}

/** The splits that version 1 makes. The fingerprint of the data shows whether they are those that a run had. */
function splitAgain(training: readonly Problem[], testing: readonly Problem[] | undefined, config: EvalConfig): Splits {
  const shuffled = (entries: [string, Problem][], stream: string | number) =>
    entries
      .map((entry) => ({ entry, rank: streamWords(["data", stream, entry[0]]) }))
      .sort((a, b) => a.rank[0] - b.rank[0] || a.rank[1] - b.rank[1])
      .map(({ entry }) => entry);
  const given = testing && byPrompt(testing, config);
  const pool = shuffled(
    [...byPrompt(training, config)].filter(([text]) => !given?.has(text)),
    "split",
  );
  const take = (count: number) => pool.splice(0, count).map(([, problem]) => problem);
  const aTenth = (most: number) => Math.min(most, Math.max(1, Math.floor(pool.length / 10)));
  const test = given ? [...given.values()] : take(aTenth(1000));
  const validation = take(config.data.validation_samples ?? aTenth(100));
  const train = shuffled(pool, config.seed).slice(0, config.data.max_samples ?? undefined);
  return { train: train.map(([, problem]) => problem), validation, test };
}

/** Outside maths, a problem's solution was its answer. */
function taskOf(problems: Problem[], stored: readonly StoredProblem[], options: PrepareOptions): TaskChoice {
  if (options.task && options.task !== "auto") return options.task;
  if (options.prompt?.system === MATHS_PROMPT) return { kind: "math" };
  const today = taskOfAnswers(problems, options.use);
  const answered = stored.filter(({ answer }) => answer !== null);
  const wasText = answered.length > 0 && answered.every(({ answer, solution }) => answer === solution);
  return wasText && today.kind !== "json" && !TASKS[today.kind].format ? { kind: "text" } : today;
}

/** The data of a config of version 1: the problems as its run stored them, or else split as they were then. */
export async function version1Data(config: EvalConfig, options: PrepareOptions): Promise<PreparedData> {
  const { test, columns } = config.data;
  const source = config.data.train!;
  const testSource = test ?? (isBuiltInData(source) ? source : null);
  const training = await readSource(source, "train", { ...options, columns });
  const testing = testSource === null ? undefined : await readSource(testSource, "test", { ...options, columns });
  for (const read of [training, testing])
    if (read) read.problems = read.problems.map((problem) => asVersion1(problem, { ...options, columns }));
  const taught = ({ train, validation }: Splits) => ({
    train: train.map(fromFirstCall),
    validation: validation.map(fromFirstCall),
  });
  const all = [...training.problems, ...(testing?.problems ?? [])];
  const rows_read = { train: training.problems.length, test: testing?.problems.length ?? 0 };

  const { results, splits: stored } = await recordIn(config.output_dir);
  const task = taskOf(all, stored?.train ?? [], options);
  const byId = new Map(all.map((problem) => [problem.id, problem]));
  const isSameSize = JSON.stringify(results?.data?.rows_read) === JSON.stringify(rows_read);
  if (stored && isSameSize && SPLITS.every((split) => stored[split].every(({ id }) => byId.has(id)))) {
    const restored = (split: keyof Splits) =>
      stored[split].map(({ history, turns, ...problem }) => ({
        ...readAs(task.kind, byId.get(problem.id)!),
        ...problem,
        history,
        turns,
      }));
    const splits = { train: restored("train"), validation: restored("validation"), test: restored("test") };
    return { ...splits, taught: taught(splits), task, report: results!.data! };
  }
  const usable = ({ problems, flawOf }: typeof training) =>
    problems.map((problem) => readAs(task.kind, problem)).filter((problem) => !flawOf(problem));
  const splits = splitAgain(usable(training), testing && usable(testing), config);
  const problems = { train: splits.train.length, validation: splits.validation.length, test: splits.test.length };
  return { ...splits, taught: taught(splits), task, report: { rows_read, problems, ...new Findings().summary() } };
}
