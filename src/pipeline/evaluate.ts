/** An evaluation outside a run: of a local model, an endpoint, the caller's own model, or stored completions. */
import { prepareData } from "../data/prepare.js";
import type { Problem } from "../data/problem.js";
import { loadProblems } from "../data/sources.js";
import type { ChatModel } from "../envs/chat-model.js";
import { mathTask } from "../envs/math-task.js";
import { endpointModel } from "../eval/endpoint.js";
import { checkEvaluable, type Evaluation, evaluate as evaluateModel } from "../eval/evaluate.js";
import { evaluatePredictions } from "../eval/predictions.js";
import { checkEvaluationFolder, writeEvaluation } from "../eval/write.js";
import { openScorer } from "../rewards/scorer.js";
import type { Config, ConfigInput } from "./config.js";
import { parseConfig } from "./config-file.js";
import { Prompts } from "./job.js";
import { downloadProgress, type Observer } from "./observer.js";
import { openModelFiles, withChatModel } from "./setup.js";

/** What is evaluated. `predictions` is a JSON Lines file or the completions themselves, in the data's order. */
export type Subject =
  | { model: string; adapter?: string }
  | { endpoint: string; model?: string }
  | { chatModel: ChatModel }
  | { predictions: string | readonly string[] };

export interface EvaluateOptions {
  /** The folder for `samples.jsonl` and `summary.json`. Without it nothing is written. */
  out?: string;
  observer?: Observer;
}

/** The sections of a config that say what to evaluate on, and how. Its training settings are passed over. */
export type EvaluateSettings = Partial<ConfigInput>;

/** The problems that a run with this config would be tested on. A named test source is taken whole, as it stands. */
async function testProblems(
  { data, seed, prompt, eval: settings }: Config,
  observer: Observer,
  whole: boolean,
): Promise<Problem[]> {
  const onProgress = downloadProgress(observer, "the data");
  const problems = whole
    ? await loadProblems(data.test!, "test", { onProgress })
    : (await prepareData(data, { seed, prompt, onProgress })).test;
  return problems.slice(0, settings.max_samples ?? undefined);
}

export async function evaluate(
  subject: Subject,
  input: EvaluateSettings = {},
  { out, observer = {} }: EvaluateOptions = {},
): Promise<Evaluation> {
  const config = parseConfig({ ...input, model: { base_model: "unused" } });
  if (out !== undefined) await checkEvaluationFolder(out);
  const problems = await testProblems(config, observer, input.data?.train === undefined && config.data.test !== null);
  const local = "model" in subject && !("endpoint" in subject) ? subject : undefined;
  const files = local && (await openModelFiles(local.model, observer));
  // One of our exports is asked in the way that it was trained, unless the settings say otherwise.
  const prompt = { ...config.prompt, ...files?.defaults, ...input.prompt };
  const task = mathTask(prompt);
  const settings = config.eval;
  checkEvaluable({ task, problems, settings });
  const scorer = await openScorer(config.rewards, { task, problems });
  const shared = { task, scorer, problems, settings };
  const onProgress = (done: number, total: number) =>
    observer.progress?.({ label: "evaluate", done, total, unit: "problems" });
  const ask = (model: ChatModel) => evaluateModel({ ...shared, model, seed: config.seed, onProgress });

  const run = (): Promise<Evaluation> => {
    if ("predictions" in subject) {
      const { predictions } = subject;
      return evaluatePredictions({
        ...shared,
        ...(typeof predictions === "string" ? { file: predictions } : { completions: predictions }),
      });
    }
    if ("chatModel" in subject) return ask(subject.chatModel);
    if ("endpoint" in subject) return ask(endpointModel({ url: subject.endpoint, model: subject.model }));
    const { thinking } = prompt;
    const longest = new Prompts(files!, task, thinking).longest(
      problems,
      settings.max_new_tokens,
      "eval.max_new_tokens",
    );
    const workload = { sequenceTokens: longest + settings.max_new_tokens, replies: problems.length * settings.k };
    return withChatModel(
      { files: files!, adapter: subject.adapter, thinking, workload, settings: config, observer },
      ask,
    );
  };
  try {
    const evaluation = await run();
    if (out !== undefined) await writeEvaluation(out, evaluation);
    return evaluation;
  } finally {
    await scorer.close();
  }
}
