import { type Command, Option } from "commander";
import { applySetting } from "../run/config/file.js";
import { InputError } from "../support/errors.js";
import { jsonText } from "../support/files.js";
import { STYLE_NAMES } from "../synth/styles.js";
import type { SynthSettings, SynthSummary } from "../synth/synth.js";
import { type Display, printable } from "./display.js";
import { type DeviceOptions, deviceOf, number, withDeviceOptions, withSetOption } from "./options.js";
import { withProfile } from "./profile.js";
import { qualityText } from "./quality-text.js";
import { roleOf, type SubjectOptions, subjectOf, withSubjectOptions } from "./subject.js";

interface Options
  extends DeviceOptions,
    SubjectOptions,
    Pick<SynthSettings, "style" | "topics" | "solutions" | "seed"> {
  reference: string;
  avoid?: string[];
  out: string;
  count?: number;
  maxAttempts?: number;
  maxNewTokens?: number;
  judge: boolean;
  json?: boolean;
  set?: string[];
}

const DROPS: Record<keyof SynthSummary["dropped"], string> = {
  refused: "refused by the server",
  cut_off: "cut off by the token limit",
  unreadable: "unreadable",
  bad_answer: "with an answer of the wrong kind",
  inconsistent: "at odds with their own solution",
  copy_of_reference: "near-copies of a reference",
  copy_of_generated: "near-copies of each other",
  unconfirmed: "not confirmed by independent solutions",
};

function summaryText(summary: SynthSummary): string {
  const { problems, attempts, dropped, file } = summary;
  const drops = Object.entries(DROPS).flatMap(([reason, words]) => {
    const count = dropped[reason as keyof typeof DROPS];
    return count === 0 ? [] : `  ${count} ${words}`;
  });
  const kept = [`Kept ${problems} of ${attempts} attempts.${drops.length > 0 ? " Dropped:" : ""}`, ...drops].join("\n");
  return problems === 0 ? kept : `${kept}\n\n${qualityText(summary)}\n\nTo approve them: rl-train review ${file}`;
}

function settingsOf(options: Options): SynthSettings {
  const { reference, avoid, out, count, style, topics, solutions, seed } = options;
  const writer = subjectOf(options);
  if (!writer) throw new InputError("Say which model writes: --model M, --endpoint URL, --servers or --agent.");
  const judge = roleOf(options, "judge");
  if (judge && !options.judge) throw new InputError("--no-judge and a judge are both given. Keep one.");
  const settings = {
    ...{ writer, solver: roleOf(options, "solver"), judge: options.judge ? judge : null },
    ...{ reference, avoid, out, count, style, topics, solutions, seed, ...deviceOf(options) },
    ...{ max_attempts: options.maxAttempts, max_new_tokens: options.maxNewTokens },
  };
  for (const setting of options.set ?? []) applySetting(settings, setting);
  return settings as SynthSettings;
}

export function addSynth(program: Command, display: Display): void {
  const command = program
    .command("synth")
    .description("have a model write new problems in the style of a reference file, and judge them")
    .requiredOption("--reference <data>", "gsm8k, a hub dataset or a file, whose style is followed")
    .requiredOption("--out <dir>", "the folder for problems.jsonl; a run that is there goes on")
    .option("--count <n>", "how many problems to keep (default: 20)", number);
  withSubjectOptions(withSubjectOptions(withSubjectOptions(command), "solver"), "judge")
    .option("--no-judge", "judge nothing (without a solver or a judge, the writer does that job too)")
    .addOption(new Option("--style <style>", "the kind of problem (default: by the references)").choices(STYLE_NAMES))
    .option("--topics <topics...>", "what to ask for, in turn (default: the style's)")
    .option("--avoid <data...>", "more problems that must not be copied, such as a test set")
    .option("--solutions <n>", "a majority of these independent solutions must agree (default: 3)", number)
    .option("--max-attempts <n>", "when to give up (default: ten times the count)", number)
    .option("--max-new-tokens <n>", "the writer's and the solver's limit (default: 512, or 3072 for aime)", number)
    .option("--seed <n>", "decides the examples and the samples (default: 42)", number)
    .option("--json", "print summary.json");
  withDeviceOptions(withSetOption(command)).action(async (options: Options) => {
    const { synth } = await import("../synth/synth.js");
    const summary = await synth(settingsOf(options), { observer: withProfile(display, options.profile) });
    process.stdout.write(options.json ? jsonText(summary) : `${printable(summaryText(summary))}\n`);
    const { problems, count, judge } = summary;
    if (problems < count)
      throw new Error(
        `Only ${problems} of ${count} problems were kept. Raise --max-attempts, or use a stronger model.`,
      );
    if (judge.errors.scores === problems) throw new Error("The judge scored no problem. Run again, or with another.");
  });
}
