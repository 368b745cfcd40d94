import { type Command, Option } from "commander";
import { describeTotal } from "../eval/summary.js";
import { judgeText } from "../report/judges.js";
import type { JudgeAnswersSettings, JudgePairsSettings } from "../run/commands/judge-stored.js";
import { judgedAnswers, judgedStage } from "../run/evaluation/settings.js";
import type { Policy } from "../run/folder/results.js";
import { CRITERIA, judgeSettings } from "../scoring/judges/settings.js";
import { JUDGED } from "../scoring/rewards/judged.js";
import { defined } from "../support/defined.js";
import { InputError } from "../support/errors.js";
import type { Display } from "./display.js";
import {
  type DeviceOptions,
  deviceOf,
  givenFor,
  type JsonOption,
  printJson,
  withDeviceOptions,
  withJsonOption,
  withOptions,
} from "./options.js";
import { withProfile } from "./profile.js";
import { type CallOptions, callsOf, type SubjectOptions, withCallOptions, withSubjectOptions } from "./subject.js";

const { cache, temperature, max_new_tokens, max_prompt_tokens } = judgeSettings.shape;
/** The judge's own settings, besides who it is and how it is called. */
const JUDGE = { cache, temperature, max_new_tokens, max_prompt_tokens };
const { repeats, reference, reasons, context } = JUDGED.judge.shape;
const JUDGING = { repeats, reference, reasons, context, ...judgedAnswers };

interface Options extends DeviceOptions, SubjectOptions, CallOptions, JsonOption {
  out: string;
  type?: keyof typeof JUDGED;
  criterion?: string[];
  repeats?: number;
  reasons: boolean;
  reference: boolean;
  stage?: Policy;
  stageB?: Policy;
}

function criteriaOf(written: string) {
  const [, name, description] = /^([^=]*)=(.*)$/s.exec(written) ?? [];
  return name === undefined ? written.split(",").map((each) => each.trim()) : [{ name: name.trim(), description }];
}

function settingsOf(options: Options): object {
  const { model, adapter, endpoint, servers, agent } = options;
  if (!(model ?? endpoint ?? servers ?? agent)) throw new InputError("Say who judges: --model M, or --endpoint URL.");
  return defined({
    judge: defined({ model, adapter, endpoint, servers, agent, ...givenFor(options, JUDGE), ...callsOf(options) }),
    ...givenFor(options, JUDGING),
    criteria: options.criterion?.flatMap<unknown>(criteriaOf),
    reasons: options.reasons && undefined,
    reference: options.reference && undefined,
    ...deviceOf(options),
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
    );
  withOptions(
    command,
    { ...JUDGING, stage: judgedStage("A"), stageB: judgedStage("B") },
    {
      reference: { help: "do not show the judge the reference answer" },
      reasons: { help: "spare a local judge the writing of reasons" },
      context: { value: "column" },
      data: { value: "file" },
      stageB: { value: "stage" },
    },
  );
  withOptions(withCallOptions(withSubjectOptions(command)), JUDGE, { cache: { value: "dir" } });
  withDeviceOptions(withJsonOption(command)).action(async (a: string, b: string | undefined, options: Options) => {
    const { type, stage, stageB, out, json } = options;
    checkFlags(options, b !== undefined);
    const { judgeAnswers, judgePairs } = await import("../run/commands/judge-stored.js");
    const controls = { out, observer: withProfile(display, options.profile) };
    if (b === undefined) {
      const settings = { ...settingsOf(options), ...defined({ type, stage }) } as JudgeAnswersSettings;
      const { summary } = await judgeAnswers(a, settings, controls);
      if (json) return printJson(summary);
      const sample = summary.sampled_from ? ` (a sample of ${describeTotal(summary)})` : "";
      const text = judgeText(sideName(a, stage) + sample, summary.judges![type ?? "judge"]!);
      return console.log(`${text}\n\nSamples and summary: ${out}`);
    }
    const settings = { ...settingsOf(options), stage_a: stage, stage_b: stageB } as JudgePairsSettings;
    const { summary } = await judgePairs(a, b, settings, controls);
    if (json) return printJson(summary);
    const title = `A (${sideName(a, stage)}) against B (${sideName(b, stageB)})`;
    console.log(`${judgeText(title, summary, ["A", "B"])}\n\nPairs and win rates: ${out}`);
  });
}
