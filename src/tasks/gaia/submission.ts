/** The leaderboard's submission file, written from samples and read as stored answers. */
import { messageText } from "../../chat/transcript.js";
import type { SourceRow } from "../../data/problem.js";
import { column, missingColumn } from "../../data/row.js";
import { InputError } from "../../support/errors.js";
import type { Observer } from "../../support/observer.js";
import { isSampleOf, matchPredictions, strayError } from "../matching.js";
import {
  bareCompletion,
  nameOf,
  type Prediction,
  type Predictions,
  predictionIn,
  readPredictionLines,
  type StoredAnswers,
} from "../predictions.js";
import type { Sample } from "../sample.js";
import { gaiaAnswer, markedAnswer } from "./answer.js";
import { cellText, type GaiaQuestion, PLACEHOLDER_ID } from "./questions.js";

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

/** A `model_answer` is scored as it stands, as on the leaderboard. Undefined for a line with a completion. */
export function submittedAnswer(line: SourceRow): string | null | undefined {
  return column(line, "model_answer") === undefined ? undefined : cellText(line, "model_answer") || null;
}

function predictionOf(line: SourceRow): Prediction {
  const answer = submittedAnswer(line);
  if (answer === undefined && column(line, "completion") !== undefined) return predictionIn(line);
  if (answer === undefined)
    throw missingColumn(line, "model_answer", 'Write each line as {"task_id": "…", "model_answer": "…"}.');
  const trace = column(line, "reasoning_trace") ?? "";
  const text = typeof trace === "string" ? trace : JSON.stringify(trace);
  const isSaid = answer === null || gaiaAnswer(text) === answer;
  return { ...line, reply: bareCompletion(isSaid ? text : `${text}\n\n${markedAnswer(answer)}`.trimStart()) };
}

/**
 * The answers to the `chosen` of a split's `questions`. Lines with ids may be for any of those. A question with no
 * line gets an empty answer, unless the lines are the samples of an evaluation with a limit.
 */
export async function readStoredAnswers(
  given: Predictions,
  questions: readonly GaiaQuestion[],
  chosen: readonly GaiaQuestion[],
  observer: Observer,
): Promise<StoredAnswers> {
  const idOf = (line: SourceRow) => cellText(line, "task_id") || cellText(line, "id");
  const lines = (await readPredictionLines(given)).filter((line) => idOf(line) !== PLACEHOLDER_ID).map(predictionOf);
  const stored = matchPredictions(lines.some(idOf) ? questions : chosen, lines, given);
  const { answers, strays } = stored;
  if (strays[0]) throw strayError(strays[0]);
  const isChosen = new Set<unknown>(chosen);
  for (const question of answers.keys()) if (!isChosen.has(question)) answers.delete(question);
  if (answers.size === 0)
    throw new InputError(`${nameOf(given)} answers none of the ${chosen.length} chosen questions. Check the level.`);
  const missing = chosen.filter((question) => !answers.has(question));
  if (missing.length > 0 && !isSampleOf(chosen, answers)) {
    observer.warn?.(
      `${missing.length} of ${chosen.length} questions have no stored answer, and count as unanswered. ` +
        `The first: ${missing[0]!.origin}`,
    );
    for (const question of missing)
      answers.set(question, { row: {}, origin: question.origin, reply: bareCompletion("") });
  }
  return stored;
}
