import { join } from "node:path";
import { type Command, Option } from "commander";
import { evalSettings } from "../eval/settings.js";
import type { Summary } from "../eval/summary.js";
import { callsText } from "../report/judges.js";
import type { EvaluateSettings, Subject } from "../run/commands/evaluate.js";
import { applySetting, parseConfig, parseEvalConfig, readWritten, usualFolder } from "../run/config/file.js";
import { withKeys } from "../run/config/keys.js";
import { continuing } from "../run/folder/run-folder.js";
import { InputError } from "../support/errors.js";
import { benchmarkView, TASK_KINDS, TASKS, type TaskKind } from "../tasks/table.js";
import type { Display } from "./display.js";
import {
  asSettings,
  type DeviceOptions,
  deviceOf,
  optionsOf,
  printResult,
  withDeviceOptions,
  withJsonOption,
  withOptions,
  withSetOption,
} from "./options.js";
import { withProfile } from "./profile.js";
import { predictionsOption, type SubjectOptions, subjectOf, withCallOptions, withSubjectOptions } from "./subject.js";
import { summaryTable, table } from "./tables.js";

interface Options extends DeviceOptions, SubjectOptions {
  task?: string;
  data?: string;
  config?: string;
  out: string;
  predictions?: string;
  max_samples?: number;
  max_new_tokens?: number;
  set?: string[];
  json?: boolean;
}

/** The task of each built-in data set. */
const DATASETS = new Map(
  TASK_KINDS.flatMap((kind) => Object.keys(TASKS[kind].datasets ?? {}).map((name) => [name, kind])),
);

/** Each benchmark's own options, but for `--data`, which every task takes. */
const BENCHMARKS = TASK_KINDS.flatMap((kind) => {
  if (!TASKS[kind].benchmark) return [];
  const { options, flags } = TASKS[kind].benchmark;
  const { data, ...shape } = options.shape;
  const own = optionsOf(shape, flags);
  for (const option of own) option.description = `${kind}: ${option.description}`;
  return { kind, options: own };
});

/** The benchmark that is asked for, with the values of its options. Those of another are refused. */
function chosenBenchmark(
  command: Command,
  { task, config, data }: Options,
): { kind: TaskKind; own: object } | undefined {
  const givenOf = (options: Option[]) =>
    options.filter((option) => command.getOptionValueSource(option.attributeName()) === "cli");
  // A config whose data is in a benchmark's format needs no --task.
  const isImplied = (kind: TaskKind, options: Option[]) =>
    task === undefined && config !== undefined && TASKS[kind].format && givenOf(options).length > 0;
  const chosen = BENCHMARKS.find(({ kind, options }) => kind === task || isImplied(kind, options));
  for (const { kind, options } of BENCHMARKS) {
    const [stray] = kind === chosen?.kind ? [] : givenOf(options);
    if (stray) throw new InputError(`${stray.long} is only for --task ${kind}. Leave it out.`);
  }
  const values = givenOf(chosen?.options ?? []).map((option) => [
    option.attributeName(),
    command.getOptionValue(option.attributeName()),
  ]);
  return chosen && { kind: chosen.kind, own: { ...Object.fromEntries(values), data } };
}

function taskSettings({ task, data }: Options): EvaluateSettings {
  if (task === undefined)
    throw new InputError("Say what to evaluate on: --task gsm8k [--data FILE], or --config FILE.");
  if (!DATASETS.has(task) && data === undefined)
    throw new InputError(`--task ${task} has no problems of its own. Add --data FILE.`);
  return { task: DATASETS.get(task) ?? (task as TaskKind), data: { test: data ?? task }, eval: { max_samples: null } };
}

async function settingsOf(options: Options, isBenchmark: boolean): Promise<EvaluateSettings> {
  const { task, data, config, max_samples, max_new_tokens, set = [] } = options;
  const changes = [
    ...set,
    ...asSettings({ "eval.max_samples": max_samples, "eval.max_new_tokens": max_new_tokens, ...deviceOf(options) }),
  ];
  if (config === undefined) {
    const settings = isBenchmark ? {} : taskSettings(options);
    for (const change of changes) applySetting(settings, change);
    return settings;
  }
  if (!isBenchmark && (task ?? data) !== undefined)
    throw new InputError(`--config cannot be used with --${task ? "task" : "data"}, as it names both. Leave one out.`);
  const { written, where } = await readWritten(config, changes);
  const settings = withKeys(written, where);
  parseEvalConfig(settings, where);
  if (isBenchmark || !(settings as EvaluateSettings).model?.base_model) return settings;
  // A run that began with other defaults keeps them, and its own splits.
  const whole = parseConfig({ output_dir: usualFolder(config), ...settings }, where);
  const asBegun = await continuing(whole);
  return asBegun.format_version === whole.format_version ? settings : asBegun;
}

/** Without an option that says who answers, it is the config's model, with the adapter that is part of it. */
function subjectIn(options: Options, { model }: EvaluateSettings): Subject {
  const { predictions } = options;
  if (predictions !== undefined) return { predictions };
  const subject =
    subjectOf(options) ??
    subjectOf(
      { adapter: model?.adapter ?? undefined, chatTemplate: model?.chat_template ?? undefined, ...options },
      model?.base_model,
    );
  if (!subject) throw new InputError("Say what to evaluate: --model M, --endpoint URL or --predictions FILE.");
  return subject;
}

function resultText(name: string, summary: Summary, out: string): string {
  const { title, tables = [], notes = [] } = benchmarkView(summary) ?? {};
  const overall = summary.score === null ? callsText(name, summary) : [summaryTable([[name, summary]])];
  const files = `Samples and summary: ${out}\nReport: ${join(out, "report.html")}`;
  return [...overall, title, ...tables.map(table), notes.join("\n"), files].filter(Boolean).join("\n\n");
}

export function addEval(program: Command, display: Display): void {
  const command = program
    .command("eval")
    .description("evaluate a model, an endpoint or stored completions")
    .addOption(
      new Option("--task <task>", "a task, with its default prompt and all of its test data").choices([
        ...DATASETS.keys(),
        ...TASK_KINDS,
      ]),
    )
    .option("--data <path>", "the task's problems (default: its own test split)")
    .option("--config <file>", "a config, whose test data, prompt and rewards are used")
    .requiredOption("--out <dir>", "the folder for the samples, the summary and the report");
  withCallOptions(withSubjectOptions(command)).addOption(
    predictionsOption('JSON Lines of {"completion": "…"}, with ids or questions, or in the data\'s order'),
  );
  const { max_samples, max_new_tokens } = evalSettings.unwrap().shape;
  withOptions(
    command,
    { max_samples: max_samples.unwrap().optional(), max_new_tokens: max_new_tokens.unwrap().optional() },
    {
      max_samples: { help: "evaluate a fixed random sample of this many problems", conflicts: ["predictions"] },
      max_new_tokens: { help: "each reply's token limit", conflicts: ["predictions"] },
    },
  );
  for (const option of BENCHMARKS.flatMap(({ options }) => options)) command.addOption(option);
  withDeviceOptions(withJsonOption(withSetOption(command))).action(async (options: Options) => {
    const { out } = options;
    const benchmark = chosenBenchmark(command, options);
    const settings = await settingsOf(options, benchmark !== undefined);
    const subject = subjectIn(options, settings);
    const controls = { out, observer: withProfile(display, options.profile) };
    const { evaluate, evaluateBenchmark } = await import("../run/commands/evaluate.js");
    const { summary } = await (benchmark
      ? evaluateBenchmark(benchmark.kind, subject, settings, { ...benchmark.own, ...controls })
      : evaluate(subject, settings, controls));
    if (summary.failed_requests || benchmarkView(summary)?.hasFailed) process.exitCode = 1;
    const remote = options.endpoint ?? options.agent ?? options.servers?.[0];
    const name = options.predictions ?? remote ?? options.adapter ?? options.model ?? "base";
    printResult(options, summary, () => resultText(name, summary, out));
  });
}
