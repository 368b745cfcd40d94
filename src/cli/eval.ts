import { type Command, Option } from "commander";
import { type EvaluateSettings, evaluate } from "../run/commands/evaluate.js";
import { applySetting, readConfig } from "../run/config/file.js";
import { InputError } from "../support/errors.js";
import { TASK_KINDS } from "../tasks/table.js";
import { BENCHMARKS } from "./benchmarks.js";
import type { Display } from "./display.js";
import { asSettings, type DeviceOptions, deviceOf, number, withDeviceOptions, withSetOption } from "./options.js";
import { withProfile } from "./profile.js";
import { type SubjectOptions, subjectOf, withCallOptions, withSubjectOptions } from "./subject.js";
import { summaryTable } from "./tables.js";

interface Options extends DeviceOptions, SubjectOptions {
  task?: string;
  data?: string;
  config?: string;
  out: string;
  predictions?: string;
  maxSamples?: number;
  maxNewTokens?: number;
  set?: string[];
}

async function settingsOf(options: Options): Promise<EvaluateSettings> {
  const { task, data, config, maxSamples, maxNewTokens, set = [] } = options;
  const flags = { "eval.max_samples": maxSamples, "eval.max_new_tokens": maxNewTokens, ...deviceOf(options) };
  const changes = [...set, ...asSettings(flags)];
  const isBenchmark = task !== undefined && task in BENCHMARKS;
  if (config !== undefined) {
    // The config need not name a model where an option says what answers.
    const isNamed = options.model ?? options.endpoint ?? options.servers ?? options.agent ?? options.predictions;
    if (isNamed) changes.push("model.base_model=unused");
    if (isBenchmark || (task ?? data) === undefined) return (await readConfig(config, changes)).written;
    throw new InputError(`--config cannot be used with --${task ? "task" : "data"}, as it names both. Leave one out.`);
  }
  const settings = isBenchmark ? {} : taskSettings(options);
  for (const change of changes) applySetting(settings, change);
  return settings;
}

function taskSettings({ task, data }: Options): EvaluateSettings {
  if (task === undefined)
    throw new InputError("Say what to evaluate on: --task gsm8k [--data FILE], or --config FILE.");
  const kind = TASK_KINDS.find((each) => each === task);
  if (kind && data === undefined) throw new InputError(`--task ${kind} has no problems of its own. Add --data FILE.`);
  return { task: kind ?? "math", data: { test: data ?? task }, eval: { max_samples: null } };
}

/** The values of the chosen benchmark's own flags. Those of another are refused. */
function ownOptions(command: Command, task: string | undefined): Record<string, unknown> {
  const own: Record<string, unknown> = {};
  for (const [name, { options }] of Object.entries(BENCHMARKS)) {
    for (const option of options) {
      const key = option.attributeName();
      if (name === task) own[key] = command.getOptionValue(key);
      else if (command.getOptionValueSource(key) === "cli")
        throw new InputError(`${option.long} is only for --task ${name}. Leave it out.`);
    }
  }
  return own;
}

export function addEval(program: Command, display: Display): void {
  const command = program
    .command("eval")
    .description("evaluate a model, an endpoint or stored completions")
    .addOption(
      new Option("--task <task>", "a task, with its default prompt and all of its test data").choices([
        ...new Set(["gsm8k", "arithmetic", ...TASK_KINDS, ...Object.keys(BENCHMARKS)]),
      ]),
    )
    .option("--data <path>", "the task's problems (default: its own test split)")
    .option("--config <file>", "a config, whose test data, prompt and rewards are used")
    .requiredOption("--out <dir>", "the folder for samples.jsonl and summary.json");
  withCallOptions(withSubjectOptions(command))
    .addOption(
      new Option("--predictions <file>", 'JSON Lines of {"completion": "…"}, in the data\'s order').conflicts([
        "model",
        "adapter",
        "endpoint",
        "servers",
        "agent",
        "maxSamples",
        "maxNewTokens",
      ]),
    )
    .option("--max-samples <n>", "evaluate only the first problems", number)
    .option("--max-new-tokens <n>", "each reply's token limit", number);
  for (const option of Object.values(BENCHMARKS).flatMap(({ options }) => options)) command.addOption(option);
  withDeviceOptions(withSetOption(command)).action(async (options: Options) => {
    const { task, data, predictions, out } = options;
    const own = ownOptions(command, task);
    const settings = await settingsOf(options);
    const subject = predictions === undefined ? subjectOf(options, settings.model?.base_model) : { predictions };
    if (!subject) throw new InputError("Say what to evaluate: --model M, --endpoint URL or --predictions FILE.");
    const observer = withProfile(display, options.profile);
    const remote = options.endpoint ?? options.agent ?? options.servers?.[0];
    const name = options.predictions ?? remote ?? options.adapter ?? options.model ?? "base";
    const benchmark = task === undefined ? undefined : BENCHMARKS[task];
    const text = benchmark
      ? await benchmark.run({ subject, name, data, settings, out, observer }, own)
      : summaryTable([[name, (await evaluate(subject, settings, { out, observer })).summary]]);
    console.log(`${text}\n\nSamples and summary: ${out}`);
  });
}
