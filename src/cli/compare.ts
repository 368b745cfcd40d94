import { existsSync } from "node:fs";
import type { Command } from "commander";
import type { CompareOptions } from "../run/commands/compare.js";
import { compareOptions } from "../run/evaluation/settings.js";
import { InputError } from "../support/errors.js";
import { BREAKDOWN_FLAGS } from "./analyze.js";
import { type JsonOption, printJson, withJsonOption, withOptions } from "./options.js";

type Options = CompareOptions & JsonOption & { vs?: string[] };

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
    .option("--vs <dirs...>", "side B, where all folders before it are side A");
  withOptions(command, compareOptions.shape, {
    ...BREAKDOWN_FLAGS,
    stageA: { value: "stage" },
    stageB: { value: "stage" },
  });
  withJsonOption(command).action(async (dirs: string[], { json, vs, ...options }: Options) => {
    const { compare } = await import("../run/commands/compare.js");
    const compared = await compare(...sidesOf(dirs, vs), options);
    if (json) return printJson(compared);
    const { comparisonText } = await import("./comparison-text.js");
    console.log(comparisonText(compared));
  });
}
