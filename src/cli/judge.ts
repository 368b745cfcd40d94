import { type Command, Option } from "commander";
import { judgeText } from "../report/judges.js";
import type { JudgeAnswersSettings, JudgePairsSettings } from "../run/commands/judge-stored.js";
import { POLICIES, type Policy } from "../run/folder/results.js";
import { CRITERIA } from "../scoring/judges/settings.js";
import { JUDGED } from "../scoring/rewards/judged.js";
import { InputError } from "../support/errors.js";
import type { Display } from "./display.js";
import { type DeviceOptions, deviceOf, given, number, printJson, withDeviceOptions } from "./options.js";
import { withProfile } from "./profile.js";
import { type CallOptions, callsOf, type SubjectOptions, withCallOptions, withSubjectOptions } from "./subject.js";

interface Options extends DeviceOptions, SubjectOptions, CallOptions {
  out: string;
  type?: keyof typeof JUDGED;
  criterion?: string[];
  repeats?: number;
  reasons: boolean;
  reference: boolean;
  context?: string;
  data?: string;
  stage?: Policy;
  stageB?: Policy;
  maxSamples?: number;
  cache?: string;
  temperature?: number;
  maxNewTokens?: number;
  maxPromptTokens?: number;
  seed?: number;
  json?: boolean;
}

function criteriaOf(written: string) {
  const [, name, description] = /^([^=]*)=(.*)$/s.exec(written) ?? [];
  return name === undefined ? written.split(",").map((each) => each.trim()) : [{ name: name.trim(), description }];
}

function settingsOf(options: Options): object {
  const { model, adapter, endpoint, servers, agent, cache, temperature } = options;
  if (!(model ?? endpoint ?? servers ?? agent)) throw new InputError("Say who judges: --model M, or --endpoint URL.");
  const limits = { max_new_tokens: options.maxNewTokens, max_prompt_tokens: options.maxPromptTokens };
  const { repeats, context, data, seed } = options;
  return given({
    judge: given({ model, adapter, endpoint, servers, agent, cache, temperature, ...limits, ...callsOf(options) }),
    criteria: options.criterion?.flatMap<unknown>(criteriaOf),
    reasons: options.reasons && undefined,
    reference: options.reference && undefined,
    max_samples: options.maxSamples,
    ...{ repeats, context, data, seed, ...deviceOf(options) },
  });
}

/** Refuses the options that would do nothing. */
function checkFlags({ type, stageB, criterion, repeats, reasons, reference }: Options, hasB: boolean): void {
  if (stageB && !hasB) throw new InputError("--stage-b needs B. Give it, even if it is the same run as A.");
  if (hasB && type && type !== "pairwise") throw new InputError(`--type ${type} is for A alone. Leave it out, or B.`);
  const kind = type ?? (hasB ? "pairwise" : "judge");
  const flags = {
    criteria: criterion && "--criterion",
    repeats: repeats !== undefined && "--repeats",
    reasons: !reasons && "--no-reasons",
    reference: !reference && !hasB && "--no-reference",
  };
  const [, stray] = Object.entries(flags).find(([key, flag]) => flag && !(key in JUDGED[kind].shape)) ?? [];
  if (stray) throw new InputError(`${stray} does not apply to ${kind}. Leave it out.`);
}

const sideName = (source: string, stage?: Policy) => (stage ? `${source} at ${stage}` : source);

export function addJudge(program: Command, display: Display): void {
  const command = program
    .command("judge")
    .description("have a model score stored answers, or say which of two sets is better")
    .argument("<a>", "a run, an eval folder, or a data file with a question and a completion in each row")
    .argument("[b]", "a second one, to compare A with")
    .requiredOption("--out <dir>", "the folder for the verdicts and their summary")
    .addOption(new Option("--type <type>", "how A alone is judged (default: judge)").choices(Object.keys(JUDGED)))
    .option(
      "--criterion <name[=description]>",
      `${Object.keys(CRITERIA).join(", ")} or your own; may be repeated (default: the first two)`,
      (each: string, earlier: string[] = []) => [...earlier, each],
    )
    .option("--repeats <n>", "take the mean of this many scores", number)
    .option("--no-reference", "do not show the judge the reference answer")
    .option("--no-reasons", "spare a local judge the writing of reasons")
    .option("--context <column>", "the column of retrieved passages")
    .option("--data <file>", "the data that A was evaluated on, for that column")
    .addOption(new Option("--stage <stage>", "the stage of run A (default: the latest)").choices(POLICIES))
    .addOption(new Option("--stage-b <stage>", "the stage of run B (default: the latest)").choices(POLICIES))
    .option("--max-samples <n>", "judge only the first answers", number);
  withCallOptions(withSubjectOptions(command))
    .option("--cache <dir>", "keep an endpoint's verdicts here, and reuse them")
    .option("--temperature <t>", "the judge's (default: 0, or 0.7 with repeats)", number)
    .option("--max-new-tokens <n>", "the token limit of the judge's reply (default: 1024)", number)
    .option("--max-prompt-tokens <n>", "the longest prompt of a local judge (default: 4096)", number)
    .option("--seed <n>", "decides the samples of repeats (default: 42)", number)
    .option("--json", "print the summary as JSON");
  withDeviceOptions(command).action(async (a: string, b: string | undefined, options: Options) => {
    const { type, stage, stageB, out, json } = options;
    checkFlags(options, b !== undefined);
    const { judgeAnswers, judgePairs } = await import("../run/commands/judge-stored.js");
    const controls = { out, observer: withProfile(display, options.profile) };
    if (b === undefined) {
      const settings = { ...settingsOf(options), ...given({ type, stage }) } as JudgeAnswersSettings;
      const { summary } = await judgeAnswers(a, settings, controls);
      if (json) return printJson(summary);
      const text = judgeText(sideName(a, stage), summary.judges![type ?? "judge"]!);
      return console.log(`${text}\n\nSamples and summary: ${out}`);
    }
    const settings = { ...settingsOf(options), stage_a: stage, stage_b: stageB } as JudgePairsSettings;
    const { summary } = await judgePairs(a, b, settings, controls);
    if (json) return printJson(summary);
    const title = `A (${sideName(a, stage)}) against B (${sideName(b, stageB)})`;
    console.log(`${judgeText(title, summary, ["A", "B"])}\n\nPairs and win rates: ${out}`);
  });
}
