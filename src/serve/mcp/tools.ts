/** The tools. Each checks what it is given, and calls the library. */

import { existsSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { openOnnx } from "../../engine/model/files/onnx.js";
import type { Evaluation } from "../../eval/evaluate.js";
import { analyze } from "../../run/commands/analyze.js";
import { evaluate, type Subject } from "../../run/commands/evaluate.js";
import { exportEither } from "../../run/commands/export.js";
import { exportSettings } from "../../run/commands/settings.js";
import type { Config } from "../../run/config/config.js";
import { breakdownOptions } from "../../run/evaluation/settings.js";
import { adapterDir } from "../../run/folder/kept-adapter.js";
import { POLICIES, STAGES, TRAINING_STAGES } from "../../run/folder/results.js";
import { findEvaluations } from "../../run/folder/stored-evaluations.js";
import { readRun } from "../../run/folder/stored-run.js";
import { dryRun } from "../../run/planning/dry-run.js";
import { dataOf, namedTask, openTask } from "../../run/task.js";
import { train } from "../../run/train.js";
import { json } from "../../scoring/rewards/json.js";
import type { Score } from "../../scoring/scorer.js";
import { kindOf, withImpliedAccuracy } from "../../scoring/settings.js";
import { InputError } from "../../support/errors.js";
import { readJsonFile } from "../../support/files.js";
import { RUN_FILES } from "../../support/run-layout.js";
import { readAs, taskOfAnswers } from "../../tasks/kinds.js";
import { loadProblems } from "../../tasks/load.js";
import { openRewards } from "../../tasks/rewards.js";
import { TASK_REWARDS } from "../../tasks/table.js";
import { ALLOWED, describeAllowed } from "./allowed.js";
import { checkPath, checkTree, shortPath } from "./folder.js";
import { configArguments, runConfig, taskSettings } from "./settings.js";
import { defineMcpTool, type McpTool } from "./tool.js";

const SHOWN_CHARACTERS = 2000;

const text = z.string().min(1);
const count = (usual: number) => z.int().min(0).max(50).default(usual);

/** A sample of data, with each long text cut, so that it does not fill the caller's context. */
function clipped(value: object): unknown {
  const clip = (_: string, each: unknown) =>
    typeof each === "string" && each.length > SHOWN_CHARACTERS
      ? `${each.slice(0, SHOWN_CHARACTERS).replace(/\p{Surrogate}$/u, "")}… (${each.length} characters)`
      : each;
  return JSON.parse(JSON.stringify(value, clip));
}

const trainTool = defineMcpTool({
  description:
    "Trains a small language model: prepare, LoRA SFT, evaluate, GRPO, evaluate, export. With dpo.data, DPO on preference pairs too. " +
    "It can take hours, so try " +
    "dry_run first. A call that is cancelled or times out saves a checkpoint, and goes on when it is repeated with " +
    "resume. Only model.base_model is required, as in " +
    '{"settings": {"model": {"base_model": "HuggingFaceTB/SmolLM2-135M-Instruct"}, "data": {"train": "arithmetic"}, ' +
    '"sft": {"max_steps": 50}, "grpo": {"max_steps": 20}, "output_dir": "checkpoints/first"}}. ' +
    `The resource rl-train://docs/config explains the keys. These are allowed:\n${describeAllowed()}`,
  annotations: { destructiveHint: false },
  input: z.strictObject({
    ...configArguments,
    stages: z.array(z.enum(STAGES)).optional().describe("Runs only these. By default, all."),
    resume: z.boolean().default(false).describe("Goes on from the newest checkpoint. With none, starts afresh."),
    from: text.optional().describe("An earlier run, whose SFT is taken to train again with other rewards."),
    dry_run: z.boolean().default(false).describe("Only checks, and shows an example, its rewards and the memory plan."),
  }),
  async run({ stages, resume, from, dry_run, ...given }, { withTurn, ...controls }) {
    const config = await runConfig(given);
    if (from !== undefined) await checkStoredRun(from, "from");
    const options = { ...controls, stages, resume, from };
    if (dry_run) return { result: clipped(await withTurn(() => dryRun(config, options))) as object };
    const results = await withTurn(() => train(config, options));
    const dir = config.output_dir;
    const evaluations = POLICIES.filter((policy) => results.test[policy]).map((policy) => join(dir, "eval", policy));
    return { result: { output_dir: shortPath(dir), ...results }, folders: [dir, ...evaluations] };
  },
});

const loadDatasetTool = defineMcpTool({
  description:
    "Reads, checks and splits data as a run would, and shows some problems as the model would be asked them. It needs " +
    "no model. To train on the data, give train the same source as data.train.",
  annotations: { readOnlyHint: true },
  input: z.strictObject({
    data: text
      .optional()
      .describe("gsm8k, arithmetic, a hub's owner/name, or a JSON, JSON Lines, CSV, TSV or Parquet file."),
    ...configArguments,
    split: z.enum(["train", "validation", "test"]).default("train").describe("The split to show problems of."),
    offset: z.int().min(0).default(0).describe("The problems to pass over."),
    limit: count(3).describe("The problems to show."),
  }),
  async run({ data: source, split, offset, limit, ...given }, { observer }) {
    const { config } = await taskSettings(given, { data: { train: source } });
    const data = await dataOf(config, observer);
    const task = await openTask(data.task.kind, config);
    const examples = data[split].slice(offset, offset + limit).map((problem) => {
      const { id, row, answer, solution } = problem;
      return { id, columns: Object.keys(row), messages: task.messages(problem), answer, solution };
    });
    return { result: { task: data.task, ...data.report, examples: clipped(examples) } };
  },
});

const [firstTerm, ...otherTerms] = (ALLOWED["rewards.*.type"] as string[]).map((type) =>
  type === "json" ? json.settings.omit({ schema: true }) : kindOf({ type }, TASK_REWARDS)!.settings,
);

const createRewardTool = defineMcpTool({
  description:
    "Composes a reward as a weighted sum of built-in terms, and scores example completions with it as training would. " +
    "It stores nothing: give the `rewards` that it returns to train or evaluate, as settings.rewards.",
  annotations: { readOnlyHint: true, openWorldHint: false },
  input: z.strictObject({
    terms: z.array(z.discriminatedUnion("type", [firstTerm!, ...otherTerms])).min(1),
    examples: z
      .array(
        z.strictObject({
          completion: z.string().describe("A model's reply."),
          answer: text.describe("The reference answer."),
          tokens: z.int().min(0).optional().describe("The reply's length, which length_penalty needs."),
          cut_off: z.boolean().default(false).describe("Whether the reply hit the token limit."),
        }),
      )
      .max(100)
      .default([]),
  }),
  async run({ terms, examples }) {
    const { config } = await taskSettings({ settings: { rewards: terms } });
    const named = namedTask(config);
    const rewards = withImpliedAccuracy(config.rewards);
    if (examples.length === 0) return { result: { rewards } };
    const rows = examples.map(({ answer }) => ({ question: "An example", answer }));
    const read = (await loadProblems(rows, "test")).map((problem, i) => ({ ...problem, origin: `examples.${i}` }));
    const task = named === "auto" ? taskOfAnswers(read) : named;
    const scorer = await openRewards(config, await openTask(task.kind, config));
    const scores = examples.map(async ({ completion, tokens, cut_off }, i) => {
      const reply = {
        text: completion,
        tokenCount: tokens ?? null,
        finishReason: cut_off ? "length" : "stop",
      } as const;
      const [{ grade, notes, ...score }] = (await scorer.score(readAs(task.kind, read[i]!), [reply], {
        training: true,
      })) as [Score];
      return { correct: grade.correct, ...score };
    });
    return { result: { rewards, task, scores: await Promise.all(scores).finally(scorer.close) } };
  },
});

const evaluateTool = defineMcpTool({
  description:
    "Scores a model, or stored completions, on test data. With data.train in the config, the problems are those that " +
    "its run is tested on. A sample of 200 is used unless settings.eval.max_samples says otherwise.",
  annotations: {},
  input: z.strictObject({
    model: text.optional().describe("A hub name or a folder, such as a run's export. By default, the config's."),
    adapter: text.optional().describe("A PEFT adapter's folder, such as a run's grpo."),
    predictions: z
      .union([text, z.array(z.string())])
      .optional()
      .describe('In place of a model, a completion for each problem: a list, or JSON Lines of {"completion": "…"}.'),
    data: text.optional().describe("The test data: gsm8k, arithmetic, a hub's owner/name, or a file."),
    ...configArguments,
    out: text.optional().describe("A folder for the samples and the summary, which analyze reads."),
  }),
  async run({ model, adapter, predictions, data, out, ...given }, { withTurn, observer, signal }) {
    const { written, model: own } = await taskSettings(given, { data: { test: data } });
    if (out !== undefined) checkTree(out, "out");
    const score = (subject: Subject) => evaluate(subject, written, { out, observer, signal });
    const outcome = ({ summary }: Evaluation) => ({ result: { out, ...summary }, folders: out ? [out] : [] });
    if (predictions !== undefined) {
      if (model ?? adapter) throw new InputError("evaluate has both predictions and a model. Give one of them.");
      if (typeof predictions === "string") checkPath(predictions, "predictions");
      return outcome(await score({ predictions }));
    }
    const name = model ?? own.base_model;
    if (name === undefined) throw new InputError("Say what to evaluate: a model, a config with one, or predictions.");
    const ofConfig = model ? {} : { adapter: own.adapter ?? undefined, chat_template: own.chat_template ?? undefined };
    const subject = { model: name, ...ofConfig, ...(adapter && { adapter }) };
    for (const [what, path] of Object.entries(subject)) if (path !== undefined) checkTree(path, what);
    if (await openOnnx(name))
      throw new InputError(
        `${name} is an ONNX graph, which can name other files, so is refused over MCP. Use rl-train eval.`,
      );
    return outcome(await withTurn(() => score(subject)));
  },
});

/** An analysis also reads the run around an evaluation, and for columns, the data that the run's config names. */
async function checkAnalyzed(path: string, needsColumns: boolean): Promise<void> {
  checkTree(basename(path) === "samples.jsonl" ? dirname(path) : path, "path");
  for (const { folder, stage } of await findEvaluations(path)) {
    if (!stage) continue;
    const run = join(folder, "../..");
    checkTree(run, "The evaluation's run");
    const file = join(run, RUN_FILES.config);
    if (!needsColumns || !existsSync(file)) continue;
    const { test, train } = Object(Object(await readJsonFile(file)).data);
    const named = test ?? train;
    if (typeof named === "string") checkPath(named, 'With "by" and no "data", the data of the run');
  }
}

const analyzeTool = defineMcpTool({
  description:
    "Says why an evaluation's answers are wrong and how accuracy falls with difficulty, for each stage of a run, and " +
    "shows some wrong answers. It needs no model.",
  annotations: { destructiveHint: false, idempotentHint: true },
  input: z.strictObject({
    path: text.describe("A run's output_dir, or the out folder of evaluate."),
    stage: z.enum(POLICIES).optional().describe("Of a run, only this stage."),
    by: breakdownOptions.by.describe("Columns of the data to break the scores down by."),
    data: breakdownOptions.data.describe(
      "The data that was evaluated, for samples that lack its solutions or columns.",
    ),
    examples: count(3).describe("The wrong answers to show of each stage."),
  }),
  async run({ path, examples, ...options }, { observer }) {
    if (options.data !== undefined) checkPath(options.data, "data");
    await checkAnalyzed(path, options.data === undefined && Boolean(options.by?.length));
    const analyzed = await analyze(path, { ...options, observer });
    const evaluations = analyzed.map(({ folder, stage, samples, analysis: { diagnoses, ...summary } }) => {
      const wrong = diagnoses.slice(0, examples).map((diagnosis) => {
        const { question, answer, completion } = samples.find(({ id }) => id === diagnosis.id)!;
        return { ...diagnosis, question, answer, completion };
      });
      return { folder: shortPath(folder), stage, ...summary, examples: clipped(wrong) };
    });
    return { result: { evaluations }, folders: analyzed.map(({ folder }) => folder) };
  },
});

/** A run's stored config names folders outside it, which are read too. */
async function checkStoredRun(dir: string, what: string): Promise<Config> {
  checkTree(dir, what);
  const { config } = await readRun(dir);
  for (const stage of TRAINING_STAGES) checkTree(adapterDir({ dir, config }, stage), `The run's ${stage}.output_dir`);
  return config;
}

const exportTool = defineMcpTool({
  description:
    "Writes a model for another runtime: one of a run's, or any model with any adapter. The formats are peft, hf " +
    "(transformers), gguf and gguf-lora (llama.cpp and Ollama), and onnx (Transformers.js).",
  annotations: { destructiveHint: false, idempotentHint: true },
  input: exportSettings.extend({
    run: text.optional().describe("A run's output_dir."),
    model: text.optional().describe("A hub name or a folder. With a run, where its base model is, if it has moved."),
    adapter: text.optional().describe("Without a run, a PEFT adapter's folder."),
  }),
  async run({ run, ...settings }, { withTurn, observer, signal }) {
    const { model, adapter, out } = settings;
    const own = run === undefined ? undefined : (await checkStoredRun(run, "run")).model;
    const paths = { ...own, base_model: model ?? own?.base_model, ...(adapter && { adapter }), out };
    for (const [what, path] of Object.entries(paths)) if (path) checkTree(path, what);
    const { path, ...result } = await withTurn(() => exportEither(run, settings, { observer, signal }));
    return { result: { ...result, path: shortPath(path) } };
  },
});

export const TOOLS: Readonly<Record<string, McpTool>> = {
  train: trainTool,
  load_dataset: loadDatasetTool,
  create_reward: createRewardTool,
  evaluate: evaluateTool,
  analyze: analyzeTool,
  export: exportTool,
};
