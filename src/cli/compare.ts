import { existsSync } from "node:fs";
import { type Command, Option } from "commander";
import type { CompareOptions } from "../run/commands/compare.js";
import { POLICIES } from "../run/folder/results.js";
import { InputError } from "../support/errors.js";
import { type BreakdownOptions, withBreakdownOptions } from "./analyze.js";
import { printJson } from "./options.js";

type Options = CompareOptions & BreakdownOptions & { vs?: string[] };

/** A comma separates folders, unless it is part of a folder's name. */
const foldersOf = (words: string[]) =>
  words.flatMap((word) => (existsSync(word) ? word : word.split(",").filter(Boolean)));

function sidesOf(dirs: string[], vs: string[] | undefined): [a: string[], b: string[] | undefined] {
  if (vs) return [foldersOf(dirs), foldersOf(vs)];
  if (dirs.length > 2) throw new InputError(`${dirs.length} folders are given. Put --vs between the two sides.`);
  return [foldersOf(dirs.slice(0, 1)), dirs.length === 2 ? foldersOf(dirs.slice(1)) : undefined];
}

export function addCompare(program: Command): void {
  const command = program
    .command("compare")
    .description("compare two runs or evaluations problem by problem, and say if the difference is noise")
    .usage("[options] A [B]")
    .argument(
      "<dirs...>",
      "A and B: runs or eval folders. Several seeds on a side: A1,A2 B1,B2. One run: its own stages",
    )
    .option("--vs <dirs...>", "side B, where all folders before it are side A")
    .addOption(
      new Option("--stage-a <stage>", "the stage of A's runs (default: the latest; without B, the earliest)").choices(
        POLICIES,
      ),
    )
    .addOption(new Option("--stage-b <stage>", "the stage of B's runs (default: the latest)").choices(POLICIES))
    .option(
      "--metric <metric>",
      "accuracy, lenient_accuracy, exact, f1, json, reward or one of its terms (default: the evaluations' eval.metric)",
    );
  withBreakdownOptions(command).action(async (dirs: string[], { json, vs, ...options }: Options) => {
    const { compare } = await import("../run/commands/compare.js");
    const compared = await compare(...sidesOf(dirs, vs), options);
    if (json) return printJson(compared);
    const { comparisonText } = await import("./comparison-text.js");
    console.log(comparisonText(compared));
  });
}
