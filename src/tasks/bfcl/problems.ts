/** Reads BFCL's questions and accepted answers as problems. */
import { existsSync } from "node:fs";
import { z } from "zod";
import { plainJson } from "../../data/json-value.js";
import type { Problem, Row, SourceRow } from "../../data/problem.js";
import { InputError } from "../../support/errors.js";
import { issueText } from "../../support/validate.js";
import type { Entry, ExpectedCall, Parameter } from "./entry.js";
import {
  answerFileOf,
  byId,
  categoryFiles,
  categoryInName,
  isCategory,
  isFolder,
  type Line,
  lineOf,
  readLines,
} from "./files.js";
import { referenceReply } from "./reference.js";
import { CATEGORIES, type Category, type Protocol } from "./settings.js";
import { type Dict, dictOf, plainOf, readJson, type Value, writeJson } from "./values.js";

/** Python's type for each of BFCL's names, and for those of JSON Schema that differ. */
const TYPES = {
  string: "str",
  any: "str",
  integer: "int",
  float: "float",
  number: "float",
  boolean: "bool",
  array: "list",
  tuple: "list",
  dict: "dict",
  object: "dict",
};

/** Official categories with rules of their own, which these would score wrongly. */
const OTHER_CATEGORIES = /^(?:live_|multi_turn|memory|web_search|format_sensitivity|(?:simple_)?java|exec_|rest|sql)/;

const typed = z.object({ type: z.enum(Object.keys(TYPES) as (keyof typeof TYPES)[]) });
const message = z.object({ role: z.enum(["system", "user", "assistant"]), content: z.string() });
const questionRow = z.object({
  question: z
    .array(z.array(message).min(1))
    .length(1, "must hold one turn")
    .refine(([turn]) => turn?.at(-1)?.role === "user", "must end with the user's message"),
  function: z
    .array(
      z.object({
        name: z.string().min(1),
        description: z.string().optional(),
        parameters: z.object({
          properties: z.record(z.string(), typed.extend({ items: typed.partial().optional() })).default({}),
          required: z.array(z.string()).default([]),
        }),
      }),
    )
    .min(1),
});
const answerRow = z.object({
  ground_truth: z.array(
    z
      .record(z.string(), z.record(z.string(), z.array(z.unknown(), "must be a list of the accepted values")))
      .refine((call) => Object.keys(call).length === 1, "must name one function"),
  ),
});

type Described = z.output<typeof questionRow>["function"][number];

function parsed<T>(schema: z.ZodType<T>, row: unknown, origin: string): T {
  const { data, error } = schema.safeParse(row);
  if (!error) return data;
  const issue = error.issues[0]!;
  throw new InputError(
    `${origin}: ${JSON.stringify(issue.path.join("."))}: ${issueText(issue)}. docs/benchmarks.md shows the format.`,
  );
}

function expectedCall(call: Dict, functions: readonly Described[], origin: string): ExpectedCall {
  const [name, accepted] = [...call][0] as [string, Map<Value, Value[]>];
  const described = functions.find((each) => each.name === name);
  if (!described)
    throw new InputError(`${origin}: the question has no function ${JSON.stringify(name)}. Fix one of the names.`);
  const { properties, required } = described.parameters;
  const parameters = Object.entries(properties).map(([key, { type, items }]): [string, Parameter] => {
    const itemType = TYPES[type] === "list" && items?.type ? TYPES[items.type] : undefined;
    return [key, { type: TYPES[type], itemType, isTuple: type === "tuple" }];
  });
  return { name, parameters: new Map(parameters), required, accepted };
}

/** The category that a row's id names, or else its file. */
function namedCategory({ id, origin }: Line, file: string | undefined): Category | undefined {
  const ofFile = file && categoryInName(file);
  if (ofFile && OTHER_CATEGORIES.test(ofFile))
    throw new InputError(`${origin}: the category ${ofFile} is not supported. Give one of ${CATEGORIES.join(", ")}.`);
  return [id.replace(/_\d+$/, ""), ofFile].find(isCategory);
}

function categoryByShape(functions: number, calls: number): Category {
  if (calls === 0) return "irrelevance";
  if (calls === 1) return functions > 1 ? "multiple" : "simple_python";
  return functions > 1 ? "parallel_multiple" : "parallel";
}

/** `answer` is the row with the accepted answers, which may be the question's own. */
function problemOf(line: Line, answer: Line | undefined, file: string | undefined, protocol: Protocol): Problem {
  const { id, fields, origin } = line;
  const named = namedCategory(line, file);
  const row = plainOf(fields) as Row;
  const { question, function: functions } = parsed(questionRow, row, origin);
  if (!answer && named !== "irrelevance") {
    const place = file === undefined ? "" : `to ${answerFileOf(file)}, or `;
    throw new InputError(`${origin}: ${JSON.stringify(id)} has no answer. Add it ${place}as the row's "ground_truth".`);
  }
  const ground_truth = answer ? parsed(answerRow, plainOf(answer.fields), answer.origin).ground_truth : [];
  const calls = (answer?.fields.get("ground_truth") ?? []) as Dict[];
  const category = named ?? categoryByShape(functions.length, calls.length);
  const fits = { irrelevance: calls.length === 0, simple_python: calls.length === 1, multiple: calls.length === 1 };
  if (!(fits[category as keyof typeof fits] ?? calls.length > 0))
    throw new InputError(`${answer!.origin}: ${calls.length} calls do not fit the category ${category}. Fix the row.`);
  const expected = calls.map((call) => expectedCall(call, functions, answer!.origin));
  const bfcl: Entry = { category, functions: fields.get("function") as Dict[], expected };
  // Categories share questions, so it takes the id to tell evaluations' problems apart.
  const written = writeJson(dictOf({ id, ground_truth: calls }));
  const history = question[0]!.slice(0, -1);
  return {
    id,
    ...(history.length > 0 && { history }),
    question: question[0]!.at(-1)!.content,
    answer: written,
    writtenAnswer: written,
    solution: referenceReply(bfcl, protocol),
    stratum: category,
    detail: bfcl,
    row: { ...row, ground_truth, category },
    origin,
  };
}

const ownAnswer = (line: Line) => (line.fields.has("ground_truth") ? line : undefined);

async function readQuestionFile(file: string, protocol: Protocol): Promise<Problem[]> {
  const lines = await readLines(file);
  if (lines.length === 0) throw new InputError(`${file} has no rows. Add some problems.`);
  const answers = byId(existsSync(answerFileOf(file)) ? await readLines(answerFileOf(file)) : []);
  return lines.map((line) => problemOf(line, ownAnswer(line) ?? answers.get(line.id), file, protocol));
}

/** The problems in a question file, in a folder of them, or in rows that hold their own `ground_truth`. */
export async function readBfcl(source: string | readonly SourceRow[], protocol: Protocol): Promise<Problem[]> {
  let lists: Problem[][];
  if (typeof source === "string") {
    const files = isFolder(source) ? categoryFiles(source) : [source];
    if (files.length === 0)
      throw new InputError(`${source} is a folder with no file such as BFCL_v4_simple_python.json. Give a data file.`);
    lists = [];
    for (const file of files) lists.push(await readQuestionFile(file, protocol));
  } else {
    const lines = source.map(({ row, origin }) => lineOf(readJson(JSON.stringify(plainJson(row))), origin));
    lists = [lines.map((line) => problemOf(line, ownAnswer(line), undefined, protocol))];
  }
  return [...byId(lists.flat()).values()];
}
