/** Reads official result files, and tells how their calls are written. */
import { dirname, join } from "node:path";
import { z } from "zod";
import type { Problem } from "../../data/problem.js";
import { InputError } from "../../support/errors.js";
import { readJsonFile } from "../../support/files.js";
import { groupBy } from "../../support/groups.js";
import { apiName, entryOf } from "./entry.js";
import { byId, categoryFiles, isFolder, type Line, readLines } from "./files.js";
import { callsIn, writeCalls } from "./results.js";
import { MODES, type Mode, type Protocol, TOOL_FORMS } from "./settings.js";
import { type Value, writeJson } from "./values.js";

export type StoredResults = ReadonlyMap<string, Line>;

/** The file, or all the result files that are anywhere in a folder. */
export const resultFiles = (path: string) => (isFolder(path) ? categoryFiles(path, "_result", true) : [path]);

export async function readResults(path: string): Promise<StoredResults> {
  const lines = (await Promise.all(resultFiles(path).map(readLines))).flat();
  if (lines.length === 0)
    throw new InputError(
      `${path} has no results. Give a file such as BFCL_v4_simple_python_result.json, or its folder.`,
    );
  const lacking = lines.find(({ fields }) => !fields.has("result"));
  if (lacking)
    throw new InputError(`${lacking.origin}: "result" is missing. Write each line as {"id": …, "result": …}.`);
  return byId(lines);
}

export const storedResult = (results: StoredResults, { id }: Problem): Value => results.get(id)!.fields.get("result")!;

/** The problems with a result. Unless `isPartial`, a category that has any must have them all. */
export function answeredProblems(problems: readonly Problem[], results: StoredResults, isPartial: boolean): Problem[] {
  const ids = new Set(problems.map(({ id }) => id));
  const groups = groupBy(problems, (problem) => entryOf(problem).category as string);
  const answered = problems.filter(({ id }) => results.has(id));
  const strays = [...results.values()].filter(({ id }) => !ids.has(id));
  // Results of other categories are passed over.
  const stray = answered.length === 0 ? strays[0] : strays.find(({ id }) => groups.has(id.replace(/_\d+$/, "")));
  if (stray) {
    const id = JSON.stringify(stray.id);
    throw new InputError(`${stray.origin}: the data has no problem ${id}. Give the data that these results answer.`);
  }
  for (const [category, group] of isPartial ? [] : groups) {
    const missing = group.filter(({ id }) => !results.has(id));
    if (missing.length === 0 || missing.length === group.length) continue;
    throw new InputError(
      `${missing.length} of the ${group.length} problems of ${category} have no result, such as ` +
        `${JSON.stringify(missing[0]!.id)}. Add them, or score only the others with --partial.`,
    );
  }
  return answered;
}

const ownSummary = z.object({ bfcl: z.object({ mode: z.enum(MODES), tool_form: z.enum(TOOL_FORMS) }) });

/** Of results in one of our own evaluations. A guess would be wrong for a model that mostly wrote calls in another way. */
export async function recordedProtocol(path: string): Promise<Protocol | undefined> {
  const summary = await readJsonFile(join(dirname(resultFiles(path)[0]!), "..", "summary.json")).catch(() => null);
  return ownSummary.safeParse(summary).data?.bfcl;
}

/** The mode in which more of the results have calls, and the form whose names more of those calls have. */
export function protocolOfResults(problems: readonly Problem[], results: StoredResults): Protocol {
  const callsBy = (mode: Mode) =>
    problems.map((problem) => {
      const calls = callsIn(storedResult(results, problem), mode);
      return typeof calls === "string" ? [] : calls;
    });
  const [tool, prompt] = [callsBy("tool"), callsBy("prompt")];
  const withCalls = (lists: unknown[][]) => lists.filter((calls) => calls.length > 0).length;
  if (withCalls(prompt) > withCalls(tool)) return { mode: "prompt", tool_form: "bfcl" };
  const naming = (spell: (name: string) => string) =>
    problems.flatMap((problem, i) => {
      const names = entryOf(problem).functions.map((each) => spell(each.get("name") as string));
      return tool[i]!.filter(({ name }) => names.includes(name));
    }).length;
  return { mode: "tool", tool_form: naming(apiName) > naming(String) ? "openai" : "bfcl" };
}

/** A result as a sample's completion. */
export function completionOf(result: Value): string {
  if (typeof result === "string") return result;
  const calls = callsIn(result, "tool");
  return typeof calls === "string" ? writeJson(result) : writeCalls(calls, "tool");
}
