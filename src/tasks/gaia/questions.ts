/** Reads the rows of GAIA's metadata as problems. */

import { readDataFiles } from "../../data/formats/index.js";
import type { Problem, SourceRow } from "../../data/problem.js";
import { column, missingColumn } from "../../data/row.js";
import { InputError } from "../../support/errors.js";
import type { GaiaSource } from "./source.js";

/** The id of a row that is no question. */
export const PLACEHOLDER_ID = "0-0-0-0-0";
/** What the test split has in the place of an answer. */
export const HIDDEN_ANSWER = "?";

const COLUMNS = ["task_id", "question", "level", "final answer", "file_name"];

/** Its `id` is the `task_id`, and its `answer` is null where that is hidden. */
export interface GaiaQuestion extends Problem {
  level: number;
  fileName: string | null;
}

/** A column's text or number, trimmed. Empty if the row has none. */
export function cellText(source: SourceRow, name: string): string {
  const value = column(source, name) ?? "";
  if (typeof value !== "object") return String(value).replaceAll("\r\n", "\n").trim();
  throw new InputError(`${source.origin}: "${name}" is neither text nor a number. Write it as a string.`);
}

function questionOf({ row, origin }: SourceRow): GaiaQuestion {
  const source = { row, origin };
  const required = (name: string) => {
    if (column(source, name) === undefined) throw missingColumn(source, name, "Give a file in GAIA's format.");
    const text = cellText(source, name);
    if (text === "") throw new InputError(`${origin}: "${name}" is empty. Fill it in, or remove the row.`);
    return text;
  };
  const [id, question, level] = [required("task_id"), required("Question"), required("Level")];
  if (!/^[1-3](\.0+)?$/.test(level))
    throw new InputError(`${origin}: "Level" is ${JSON.stringify(level.slice(0, 40))}. Write 1, 2 or 3.`);
  if (column(source, "Final answer") === undefined)
    throw missingColumn(source, "Final answer", `Add it, as "${HIDDEN_ANSWER}" if it is hidden.`);
  const written = cellText(source, "Final answer");
  const answer = ["", HIDDEN_ANSWER].includes(written) ? null : written;
  const fileName = cellText(source, "file_name") || null;
  return {
    id,
    question,
    answer,
    writtenAnswer: answer,
    solution: null,
    level: Number(level),
    stratum: `${Number(level)}`,
    fileName,
    ...source,
  };
}

/** Every question of a split, in order. Either all have answers, or none has. */
export async function readGaiaQuestions({ metadata }: GaiaSource): Promise<GaiaQuestion[]> {
  const isColumnName = (name: string) => COLUMNS.includes(name.trim().toLowerCase());
  const rows = await readDataFiles([{ ...metadata, isColumnName }], metadata.name);
  const questions = rows.filter((row) => cellText(row, "task_id") !== PLACEHOLDER_ID).map(questionOf);
  if (questions.length === 0) throw new InputError(`${metadata.name} has no questions. Add some.`);
  const seen = new Set<string>();
  const repeated = questions.find(({ id }) => seen.size === seen.add(id).size);
  if (repeated) throw new InputError(`${repeated.origin}: its task_id is that of an earlier row. Change one of them.`);
  const hidden = questions.filter(({ answer }) => answer === null);
  if (hidden.length > 0 && hidden.length < questions.length)
    throw new InputError(`${hidden[0]!.origin} has no "Final answer", and other rows have. Fill it in, or remove it.`);
  return questions;
}
