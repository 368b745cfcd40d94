import { type Command, Option } from "commander";
import { TASK_KINDS } from "../data/task-kind.js";
import { applySetting, readConfig } from "../pipeline/config-file.js";
import { type EvaluateSettings, evaluate } from "../pipeline/evaluate.js";
import { InputError } from "../support/errors.js";
import type { Display } from "./display.js";
import { asSettings, type DeviceOptions, number, withDeviceOptions, withSetOption } from "./options.js";
import { withProfile } from "./profile.js";
import { type SubjectOptions, subjectOf, withSubjectOptions } from "./subject.js";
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
  const { task, data, config, maxSamples, maxNewTokens, device, precision, threads, set = [] } = options;
  const flags = { "eval.max_samples": maxSamples, "eval.max_new_tokens": maxNewTokens, device, precision, threads };
  const changes = [...set, ...asSettings(flags)];
  if (config !== undefined) return (await readConfig(config, changes)).written;
  if (task === undefined)
    throw new InputError("Say what to evaluate on: --task gsm8k [--data FILE], or --config FILE.");
  const kind = TASK_KINDS.find((each) => each === task);
  if (kind && data === undefined) throw new InputError(`--task ${kind} has no problems of its own. Add --data FILE.`);
  const settings = { task: kind ?? "math", data: { test: data ?? task }, eval: { max_samples: null } };
  for (const change of changes) applySetting(settings, change);
  return settings;
}

export function addEval(program: Command, display: Display): void {
  const command = program
    .command("eval")
    .description("evaluate a model, an endpoint or stored completions")
    .addOption(
      new Option("--task <task>", "a task, with its default prompt and all of its test data").choices([
        "gsm8k",
        "arithmetic",
        ...TASK_KINDS,
      ]),
    )
    .option("--data <file>", "the task's problems (default: its own test split)")
    .addOption(
      new Option("--config <file>", "a config, whose test data, prompt and rewards are used").conflicts([
        "task",
        "data",
      ]),
    )
    .requiredOption("--out <dir>", "the folder for samples.jsonl and summary.json");
  withSubjectOptions(command)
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
  withDeviceOptions(withSetOption(command)).action(async (options: Options) => {
    const settings = await settingsOf(options);
    const { predictions } = options;
    const subject = predictions === undefined ? subjectOf(options, settings.model?.base_model) : { predictions };
    if (!subject) throw new InputError("Say what to evaluate: --model M, --endpoint URL or --predictions FILE.");
    const observer = withProfile(display, options.profile);
    const { summary } = await evaluate(subject, settings, { out: options.out, observer });
    const remote = options.endpoint ?? options.agent ?? options.servers?.[0];
    const name = options.predictions ?? remote ?? options.adapter ?? options.model ?? "base";
    console.log(`${summaryTable([[name, summary]])}\n\nSamples and summary: ${options.out}`);
  });
}
