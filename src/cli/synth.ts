import type { Command } from "commander";
import { InputError } from "../support/errors.js";
import { type SynthSettings, synthSettings } from "../synth/settings.js";
import type { SynthSummary } from "../synth/synth.js";
import type { Display } from "./display.js";
import {
  DEVICE_HINTS,
  type DeviceOptions,
  givenFor,
  type JsonOption,
  printResult,
  withJsonOption,
  withOptions,
  withProfileOption,
  withSetOption,
} from "./options.js";
import { withProfile } from "./profile.js";
import { qualityText } from "./quality-text.js";
import {
  type CallOptions,
  roleOf,
  type SubjectOptions,
  subjectOf,
  withCallOptions,
  withSubjectOptions,
} from "./subject.js";

type Options = DeviceOptions & SubjectOptions & CallOptions & JsonOption & { judge: boolean; set?: string[] };

/** The settings that are one option each. A role has several, and the columns are left to `--set`. */
const { shape } = synthSettings.omit({ writer: true, solver: true, judge: true, columns: true });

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

async function settingsOf(options: Options): Promise<SynthSettings> {
  const writer = subjectOf(options);
  if (!writer) throw new InputError("Say which model writes: --model M, --endpoint URL, --servers or --agent.");
  const judge = roleOf(options, "judge");
  if (judge && !options.judge) throw new InputError("--no-judge and a judge are both given. Keep one.");
  const roles = { writer, solver: roleOf(options, "solver"), judge: options.judge ? judge : null };
  const settings = { ...roles, ...givenFor(options, shape) };
  const { applySetting } = await import("../run/config/file.js");
  for (const setting of options.set ?? []) applySetting(settings, setting);
  return settings as SynthSettings;
}

export function addSynth(program: Command, display: Display): void {
  const command = program
    .command("synth")
    .description("have a model write new problems in the style of a reference file, and judge them");
  withOptions(command, shape, {
    reference: { value: "data" },
    out: { value: "dir" },
    topics: { isVariadic: true },
    avoid: { value: "data", isVariadic: true },
    thinking: { hasNegation: true },
    ...DEVICE_HINTS,
  });
  withCallOptions(withSubjectOptions(command));
  withSubjectOptions(withSubjectOptions(command, "solver"), "judge");
  command.option("--no-judge", "judge nothing (without a solver or a judge, the writer does that job too)");
  withJsonOption(withProfileOption(withSetOption(command))).action(async (options: Options) => {
    const { synth } = await import("../synth/synth.js");
    const summary = await synth(await settingsOf(options), { observer: withProfile(display, options.profile) });
    printResult(options, summary, summaryText);
    const { problems, count, judge } = summary;
    if (problems < count)
      throw new Error(
        `Only ${problems} of ${count} problems were kept. Raise --max-attempts, or use a stronger model.`,
      );
    if (judge.errors.scores === problems) throw new Error("The judge scored no problem. Run again, or with another.");
  });
}
