import { type Command, Option } from "commander";
import { InputError } from "../support/errors.js";
import { pageSettings } from "../synth/review/settings.js";
import type { Display } from "./display.js";
import { printResult, withJsonOption, withOptions, withSetOption } from "./options.js";
import { qualityText } from "./quality-text.js";

interface Options {
  port?: number;
  summary?: boolean;
  json?: boolean;
  export?: string;
  unreviewed?: boolean;
  set?: string[];
}

export function addReview(program: Command, observer: Display): void {
  const command = program
    .command("review")
    .description("score and approve problems on a local page")
    .argument("<file>", "a file of problems, or a folder that synth wrote");
  withOptions(command, { port: pageSettings.shape.port }, { port: { conflicts: ["summary", "json", "export"] } })
    .option("--summary", "print the gates, the judge's agreement and the topics, with no page")
    .addOption(
      new Option("--export <file>", "write the approved problems to a new file, with no page").conflicts("summary"),
    )
    .option("--unreviewed", "with --export, add the unreviewed problems that the judge passed");
  withJsonOption(command, "print the summary, or what was exported, as JSON, with no page");
  withSetOption(command).action(async (file: string, options: Options) => {
    const { port, summary, json, export: out, unreviewed, set = [] } = options;
    const { applySetting } = await import("../run/config/file.js");
    const settings = {};
    for (const setting of set) applySetting(settings, setting);
    if (unreviewed && out === undefined) throw new InputError("--unreviewed needs --export FILE.");
    if (!summary && !json && out === undefined) {
      const { review } = await import("../synth/review/server.js");
      return console.log((await review(file, { port, ...settings, observer })).url);
    }
    const opened = await (await import("../synth/review/review.js")).openReview(file, settings);
    if (out === undefined) return printResult(options, await opened.quality(), qualityText);
    printResult(
      options,
      { file: out, ...(await opened.export(out, { unreviewed })) },
      (counts) => `Wrote ${counts.approved} approved and ${counts.unreviewed} unreviewed problems to ${out}`,
    );
  });
}
