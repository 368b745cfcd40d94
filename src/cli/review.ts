import { type Command, Option } from "commander";
import { applySetting } from "../run/config/file.js";
import { InputError } from "../support/errors.js";
import { jsonText } from "../support/files.js";
import { type Display, printable } from "./display.js";
import { number, withSetOption } from "./options.js";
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
    .argument("<file>", "a file of problems, or a folder that synth wrote")
    .addOption(
      new Option("--port <n>", "the page's port (default: a free one)")
        .argParser(number)
        .conflicts(["summary", "json", "export"]),
    )
    .option("--summary", "print the gates, the judge's agreement and the topics, with no page")
    .option("--json", "the same as JSON")
    .addOption(
      new Option("--export <file>", "write the approved problems to a new file, with no page").conflicts([
        "summary",
        "json",
      ]),
    )
    .option("--unreviewed", "with --export, add the unreviewed problems that the judge passed");
  withSetOption(command).action(async (file: string, options: Options) => {
    const { port, summary, json, export: out, unreviewed, set = [] } = options;
    const settings = {};
    for (const setting of set) applySetting(settings, setting);
    if (unreviewed && out === undefined) throw new InputError("--unreviewed needs --export FILE.");
    if (!summary && !json && out === undefined) {
      const { review } = await import("../synth/review/server.js");
      return console.log((await review(file, { port, ...settings, observer })).url);
    }
    const opened = await (await import("../synth/review/review.js")).openReview(file, settings);
    if (out === undefined) {
      const quality = await opened.quality();
      return void process.stdout.write(json ? jsonText(quality) : `${printable(qualityText(quality))}\n`);
    }
    const counts = await opened.export(out, { unreviewed });
    console.log(`Wrote ${counts.approved} approved and ${counts.unreviewed} unreviewed problems to ${out}`);
  });
}
