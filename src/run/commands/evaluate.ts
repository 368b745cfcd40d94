/** An evaluation outside a run: of a local model, an endpoint, the caller's own model, or stored completions. */
import { z } from "zod";
import type { Problem } from "../../data/problem.js";
import type { Evaluation } from "../../eval/evaluate.js";
import { InputError } from "../../support/errors.js";
import { downloadProgress, type Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import type { Exam } from "../../tasks/exam.js";
import { readAs, type TaskChoice, taskOfAnswers } from "../../tasks/kinds.js";
import { readSource, wholeSource } from "../../tasks/load.js";
import { isSampleOf, matchPredictions, strayError } from "../../tasks/matching.js";
import { nameOf, type Predictions, predictionIn, readPredictionLines } from "../../tasks/predictions.js";
import { ownSettings, TASKS, type TaskKind } from "../../tasks/table.js";
import type { ConfigInput, EvalConfig } from "../config/config.js";
import { parseEvalConfig } from "../config/file.js";
import { withMetric } from "../default-stages.js";
import { checkedSubject, conduct, type EvaluateOptions, type Subject } from "../evaluation/conduct.js";
import { checkDestination } from "../evaluation/folder.js";
import { testProblems } from "../folder/version-1.js";
import { agentUse, announceTask, dataOf, namedTask, openTask, refuseAgent } from "../task.js";

export type { EvaluateOptions, Subject };

/** The sections of a config that say what to evaluate on, and how. Its training settings are passed over. */
export type EvaluateSettings = Partial<ConfigInput>;

interface TestData {
  problems: Problem[];
  task: TaskChoice;
}

/** The test source as it stands. */
async function wholeTest(config: EvalConfig, observer: Observer): Promise<TestData> {
  const { test, columns } = config.data;
  const named = namedTask(config);
  const load = {
    columns,
    prompt: config.prompt,
    sections: config,
    use: agentUse(config),
    onProgress: downloadProgress(observer, "the data"),
  };
  const source = await readSource(test!, "test", load);
  const task = named === "auto" ? taskOfAnswers(source.problems, load.use) : named;
  return { problems: wholeSource(source, (problem) => readAs(task.kind, problem)), task };
}

/** The problems that a run with this config would be tested or validated on, or else the test source as it stands. */
async function testData(
  config: EvalConfig,
  hasTraining: boolean,
  split: "test" | "validation",
  observer: Observer,
): Promise<TestData> {
  const isGiven = split === "test" && config.data.test !== null;
  if (isGiven && !hasTraining) return wholeTest(config, observer);
  const data = await dataOf(config, observer);
  // A benchmark's score is that of all its problems, repeats too.
  if (isGiven && TASKS[data.task.kind].format) return wholeTest(config, observer);
  return { problems: split === "test" ? testProblems(config, data) : data.validation, task: data.task };
}

/** There must be an answer to every problem, or to just the sample that a limit takes. */
async function answered(problems: readonly Problem[], predictions: Predictions): Promise<Omit<Exam, "task">> {
  const lines = (await readPredictionLines(predictions)).map(predictionIn);
  const stored = matchPredictions(problems, lines, predictions);
  const { answers, strays } = stored;
  if (strays[0]) throw strayError(strays[0]);
  const missing = problems.filter((problem) => !answers.has(problem));
  if (missing[0] && !isSampleOf(problems, answers)) {
    throw new InputError(
      `${nameOf(predictions)} has no answer to ${missing.length} of the ${problems.length} problems, such as ` +
        `${missing[0].origin}. Add them, or give just the data that was answered.`,
    );
  }
  const chosen = problems.filter((problem) => answers.has(problem));
  return { problems: chosen, sampledFrom: problems.length, stored };
}

/**
 * Runs a task's own benchmark. `given` holds its options. `problems` are those that the config has chosen, if it has.
 */
export async function evaluateBenchmark(
  kind: TaskKind,
  subject: Subject,
  input: EvaluateSettings,
  { out, observer = {}, signal, ...given }: EvaluateOptions,
  problems?: Problem[],
): Promise<Evaluation> {
  const { benchmark, format } = TASKS[kind];
  const { options: schema, defaults = {}, open } = benchmark!;
  const options = validated(schema, given, kind);
  const { model, predictions } = checkedSubject(subject, kind);
  const sections = Object.entries(defaults).map(([name, usual]) => [name, { ...usual, ...Reflect.get(input, name) }]);
  const config = parseEvalConfig({ ...input, ...Object.fromEntries(sections), task: kind });
  namedTask(config);
  refuseAgent(kind, config);
  if (out !== undefined) await checkDestination(out, kind);
  const isSplitOff =
    format && options.data === undefined && config.data.test === null && input.data?.train !== undefined;
  const { tools: hasTools, environment: hasEnvironment } = agentUse(config);
  const exam = await open({
    options,
    settings: { rewards: config.rewards, own: ownSettings(kind, config) },
    source: config.data.test,
    problems: problems ?? (isSplitOff ? (await dataOf(config, observer)).test : undefined),
    predictions,
    isApi: "endpoint" in subject || "servers" in subject,
    hasTools,
    hasEnvironment,
    mostCharacters: config.episode.max_result_characters,
    observer,
    signal,
  });
  return conduct({ exam, config, subject: model, prompt: input.prompt }, { out, observer, signal });
}

/** The `validation` split is the one that a run of the config chooses its checkpoints by. */
export async function evaluate(
  subject: Subject,
  input: EvaluateSettings = {},
  { split = "test", out, observer = {}, signal }: EvaluateOptions & { split?: "test" | "validation" } = {},
): Promise<Evaluation> {
  const { model, predictions } = checkedSubject(subject, "evaluate");
  const config = parseEvalConfig(input);
  validated(z.enum(["test", "validation"]), split, "evaluate: split");
  if (out !== undefined) await checkDestination(out);
  const { problems, task } = await testData(
    config,
    input.data?.train !== undefined || config.data.train === null,
    split,
    observer,
  );
  const { benchmark, format } = TASKS[task.kind];
  const controls = { out, observer, signal };
  const usual = async () => {
    const chosen = predictions === undefined ? { problems } : await answered(problems, predictions);
    const exam: Exam = { ...chosen, task: (prompt) => openTask(task.kind, { ...config, prompt }) };
    const settled = withMetric(config, task.kind, problems);
    return conduct({ exam, config: settled, subject: model, prompt: input.prompt }, controls);
  };
  const evaluation = await (benchmark && format
    ? evaluateBenchmark(task.kind, subject, input, controls, problems)
    : usual());
  announceTask(task, observer);
  return evaluation;
}
