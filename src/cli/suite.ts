import { join, parse } from "node:path";
import type { Command } from "commander";
import { suiteChoices } from "../run/evaluation/settings.js";
import type { JudgeSettings } from "../scoring/judges/settings.js";
import { InputError } from "../support/errors.js";
import type { Display } from "./display.js";
import { type DeviceOptions, deviceOf, printJson, withDeviceOptions, withJsonOption, withOptions } from "./options.js";
import { withProfile } from "./profile.js";
import {
  type CallOptions,
  predictionsOption,
  roleOf,
  type SubjectOptions,
  subjectOf,
  withCallOptions,
  withSubjectOptions,
} from "./subject.js";

interface Options extends DeviceOptions, SubjectOptions, CallOptions {
  predictions?: string;
  tags?: string[];
  baseline?: string | false;
  saveBaseline?: boolean;
  out?: string;
  json?: boolean;
}

export function addSuite(program: Command, display: Display): void {
  const command = program
    .command("suite")
    .description("run a suite of test cases on a model, and exit with 1 on a regression")
    .argument("<file>", "the suite, in JSON, YAML or TypeScript");
  withSubjectOptions(command).addOption(predictionsOption('JSON Lines of {"id": "a case\'s name", "completion": "…"}'));
  withJsonOption(
    withOptions(command, suiteChoices, {
      tags: { name: "tag" },
      baseline: { value: "file", hasNegation: true },
      out: {
        value: "dir",
        help: "the folder for samples, junit.xml and the reports (default: checkpoints/suites/NAME)",
      },
    }),
  );
  withSubjectOptions(withCallOptions(command), "judge");
  withDeviceOptions(command).action(async (file: string, options: Options) => {
    const { predictions, baseline, saveBaseline } = options;
    const { out = join("checkpoints", "suites", parse(file).name) } = options;
    const subject = subjectOf(options) ?? (predictions === undefined ? undefined : { predictions });
    if (!subject && options.adapter !== undefined) throw new InputError("--adapter needs its base. Add --model M.");
    const { runSuite } = await import("../run/commands/suite.js");
    const { result } = await runSuite(file, {
      subject,
      judge: roleOf(options, "judge") as JudgeSettings | undefined,
      tags: options.tags,
      baseline: baseline === false ? null : baseline,
      saveBaseline,
      out,
      ...deviceOf(options),
      observer: withProfile(display, options.profile),
    });
    if (!result.ok) process.exitCode = 1;
    if (options.json) return printJson(result);
    console.log((await import("./suite-text.js")).suiteText(result, out));
  });
}
