/** Reads official result files or completions as stored answers, and tells how their calls are written. */
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import type { Problem } from "../../data/problem.js";
import { InputError } from "../../support/errors.js";
import { readJsonFile, readTextFile } from "../../support/files.js";
import { groupBy } from "../../support/groups.js";
import { option } from "../../support/wording.js";
import { matchPredictions, strayError } from "../matching.js";
import {
  bareCompletion,
  nameOf,
  type Prediction,
  type Predictions,
  predictionIn,
  readPredictionLines,
  type StoredAnswers,
} from "../predictions.js";
import { isFixedSample } from "../selection.js";
import { apiName, entryOf } from "./entry.js";
import { categoryFiles, isFolder, readLines } from "./files.js";
import { callsIn, writeCalls } from "./results.js";
import { MODES, type Mode, type Protocol, TOOL_FORMS } from "./settings.js";
import { type Dict, type Value, writeJson } from "./values.js";

export interface Results {
  stored: StoredAnswers;
  /** The lines of official files, by their ids. */
  official: Map<string, Dict>;
  /** How their calls are written, as far as can be told. */
  protocol: Protocol;
}

/** A result as a sample's completion. */
function completionOf(result: Value): string {
  if (typeof result === "string") return result;
  const calls = callsIn(result, "tool");
  return typeof calls === "string" ? writeJson(result) : writeCalls(calls, "tool");
}

/** The official files at a path, which may be anywhere in a folder. Undefined for a list or a file of completions. */
async function resultFiles(given: Predictions): Promise<string[] | undefined> {
  if (typeof given !== "string") return undefined;
  if (isFolder(given)) return categoryFiles(given, "_result", true);
  return /^.*(?<!\\)"completion"\s*:/i.test((await readTextFile(given)).trimStart()) ? undefined : [given];
}

async function readOfficial(
  files: readonly string[],
  path: string,
  official: Results["official"],
): Promise<Prediction[]> {
  const lines = (await Promise.all(files.map(readLines))).flat();
  if (lines.length === 0)
    throw new InputError(
      `${path} has no results. Give a file such as BFCL_v4_simple_python_result.json, or its folder.`,
    );
  return lines.map(({ id, fields, origin }) => {
    if (!fields.has("result"))
      throw new InputError(`${origin}: "result" is missing. Write each line as {"id": …, "result": …}.`);
    official.set(id, fields);
    return { row: { id }, origin, reply: bareCompletion(completionOf(fields.get("result")!)) };
  });
}

/** A category that has any result must have them all, unless they are the sample that a limit takes. */
function requireWhole(problems: readonly Problem[], answers: StoredAnswers["answers"]): void {
  const begun = [...groupBy(problems, (problem) => entryOf(problem).category)].filter(([, group]) =>
    group.some((problem) => answers.has(problem)),
  );
  if (
    isFixedSample(answers, problems) ||
    isFixedSample(
      answers,
      begun.flatMap(([, group]) => group),
    )
  )
    return;
  for (const [category, group] of begun) {
    const missing = group.filter((problem) => !answers.has(problem));
    if (missing.length === 0) continue;
    throw new InputError(
      `${missing.length} of the ${group.length} problems of ${category} have no result, such as ` +
        `${JSON.stringify(missing[0]!.id)}. Add them, or score only the others with ${option("partial", true)}.`,
    );
  }
}

const ownSummary = z.object({ bfcl: z.object({ mode: z.enum(MODES), tool_form: z.enum(TOOL_FORMS) }) });

/** Of results in one of our own evaluations. A guess would be wrong for a model that mostly wrote calls in another way. */
async function recordedProtocol(file: string | undefined): Promise<Protocol | undefined> {
  if (file === undefined) return undefined;
  const folder = join(dirname(file), basename(file) === "samples.jsonl" ? "." : "..");
  return ownSummary.safeParse(await readJsonFile(join(folder, "summary.json")).catch(() => null)).data?.bfcl;
}

/** The mode in which more of the results have calls, and the form whose names more of those calls have. */
function protocolOfResults(results: readonly [Problem, Value][]): Protocol {
  const callsBy = (mode: Mode) =>
    results.map(([, result]) => {
      const calls = callsIn(result, mode);
      return typeof calls === "string" ? [] : calls;
    });
  const [tool, prompt] = [callsBy("tool"), callsBy("prompt")];
  const withCalls = (lists: unknown[][]) => lists.filter((calls) => calls.length > 0).length;
  if (withCalls(prompt) > withCalls(tool)) return { mode: "prompt", tool_form: "bfcl" };
  const naming = (spell: (name: string) => string) =>
    results.flatMap(([problem], i) => {
      const names = entryOf(problem).functions.map((each) => spell(each.get("name") as string));
      return tool[i]!.filter(({ name }) => names.includes(name));
    }).length;
  return { mode: "tool", tool_form: naming(apiName) > naming(String) ? "openai" : "bfcl" };
}

/** The answers to `problems`. Those of other categories are passed over. */
export async function readResults(
  given: Predictions,
  problems: readonly Problem[],
  isPartial: boolean,
): Promise<Results> {
  const official: Results["official"] = new Map();
  const found = await resultFiles(given);
  const lines = found
    ? await readOfficial(found, nameOf(given), official)
    : (await readPredictionLines(given)).map(predictionIn);
  const matched = matchPredictions(problems, lines, given);
  const { answers, strays } = matched;
  const categories = new Set<string>(problems.map((problem) => entryOf(problem).category));
  const stray = strays.find(({ row }) => categories.has(String(row.id).replace(/_\d+$/, "")));
  if (stray) throw strayError(stray);
  if (!isPartial) requireWhole(problems, answers);
  const files = found ?? matched.files;
  const results = Array.from(answers, ([problem, { reply }]): [Problem, Value] => [
    problem,
    official.get(problem.id)?.get("result") ?? reply.text,
  ]);
  const protocol = (await recordedProtocol(files[0])) ?? protocolOfResults(results);
  return { stored: { answers, files, lines }, official, protocol };
}
