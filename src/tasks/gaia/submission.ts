/** The leaderboard's submission file, written from samples and read as stored answers. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageText } from "../../chat/transcript.js";
import { readJsonLines } from "../../data/json-lines.js";
import type { SourceRow } from "../../data/problem.js";
import { column, missingColumn } from "../../data/row.js";
import { InputError } from "../../support/errors.js";
import { readJsonFile } from "../../support/files.js";
import type { Sample } from "../sample.js";
import { gaiaAnswer, markedAnswer } from "./answer.js";
import { cellText, type GaiaQuestion, PLACEHOLDER_ID } from "./questions.js";

export const SUBMISSION = "submission.jsonl";

export interface GaiaSubmissionLine {
  task_id: string;
  /** Empty if the reply marked none. */
  model_answer: string;
  reasoning_trace: string;
}

export function submissionLine({ id, predicted, completion, episode }: Sample): GaiaSubmissionLine {
  const turns = episode?.messages.map((message) => `${message.role}: ${messageText(message)}`);
  return { task_id: id, model_answer: predicted ?? "", reasoning_trace: turns?.join("\n\n") ?? completion };
}

/** Refuses a folder with a submission that no GAIA evaluation wrote there. */
export async function checkSubmissionPlace(folder: string): Promise<void> {
  const path = join(folder, SUBMISSION);
  if (!existsSync(path) || "gaia" in Object(await readJsonFile(join(folder, "summary.json")).catch(() => null))) return;
  throw new InputError(`${path} exists and is not from an rl-train evaluation. Move it, or choose another folder.`);
}

export interface StoredAnswer {
  completion: string;
  answer: string | null;
}

/** A `model_answer` is scored as it stands, as on the leaderboard. */
function storedAnswer(line: SourceRow): StoredAnswer {
  if (column(line, "model_answer") !== undefined) {
    const [answer, trace] = [cellText(line, "model_answer") || null, column(line, "reasoning_trace") ?? ""];
    const text = typeof trace === "string" ? trace : JSON.stringify(trace);
    const isSaid = answer === null || gaiaAnswer(text) === answer;
    return { answer, completion: isSaid ? text : `${text}\n\n${markedAnswer(answer)}`.trimStart() };
  }
  if (column(line, "completion") === undefined)
    throw missingColumn(line, "model_answer", 'Write each line as {"task_id": "…", "model_answer": "…"}.');
  const completion = cellText(line, "completion");
  return { completion, answer: gaiaAnswer(completion) };
}

/**
 * Stored answers by `task_id`. Lines with no ids at all are in the order of `chosen`, and others may be for any of the
 * split's `questions`.
 */
export async function readStoredAnswers(
  predictions: string | readonly string[],
  questions: readonly GaiaQuestion[],
  chosen: readonly GaiaQuestion[],
): Promise<Map<string, StoredAnswer>> {
  const isFile = typeof predictions === "string";
  const name = isFile ? predictions : "predictions";
  const lines = isFile
    ? await readJsonLines(predictions)
    : predictions.map((completion, i) => ({ row: { completion }, origin: `predictions.${i}` }));
  const idOf = (line: SourceRow) => cellText(line, "task_id") || cellText(line, "id");
  if (!lines.some(idOf)) {
    if (lines.length === chosen.length) return new Map(lines.map((line, i) => [chosen[i]!.id, storedAnswer(line)]));
    throw new InputError(
      `${name} has ${lines.length} answers for ${chosen.length} questions. Give one for each, or each its "task_id".`,
    );
  }
  const ids = new Set(questions.map(({ id }) => id));
  const answers = new Map<string, StoredAnswer>();
  for (const line of lines.filter((each) => idOf(each) !== PLACEHOLDER_ID)) {
    const id = idOf(line);
    const where = `${line.origin}: the task_id ${JSON.stringify(id.slice(0, 80))}`;
    if (!ids.has(id)) throw new InputError(`${where} is not among the questions. Check it, the data and the split.`);
    if (answers.has(id)) throw new InputError(`${where} is that of an earlier line. Remove one of them.`);
    answers.set(id, storedAnswer(line));
  }
  if (chosen.some(({ id }) => answers.has(id))) return answers;
  throw new InputError(`${name} answers none of the ${chosen.length} chosen questions. Check the level.`);
}
