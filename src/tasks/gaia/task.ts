import type { Problem } from "../../data/problem.js";
import type { PromptSettings } from "../../data/prompt.js";
import { column } from "../../data/row.js";
import { type Grade, whyNoAnswer } from "../../scoring/grade.js";
import { either } from "../../support/wording.js";
import { messagesWith, type Task } from "../task.js";
import { ANSWER_MARKER, gaiaAnswer, markedAnswer } from "./answer.js";
import { type GaiaScorer, gaiaMatch, gaiaPartialMatch } from "./match.js";
import { HIDDEN_ANSWER } from "./questions.js";

export const GAIA_PROMPT = [
  "Work out the answer to the user's question, and end your reply with a line of this form:",
  markedAnswer("your answer"),
  "The answer is a number, the fewest words that will do, or a list of those with commas between them.",
  "Unless the question asks otherwise:",
  "- Write a number with no thousands separator and no unit, not even $ or %.",
  "- Write words with no articles and no abbreviations, and spell out any digits in them.",
  "- Write each item of a list by the same rules.",
].join("\n");

/** The grade of an answer that has been taken out of its reply. */
export function gaiaGrade({ answer: expected }: Problem, answer: string | null, scorer?: GaiaScorer): Grade {
  const answered = Number(answer !== null);
  if (expected === null) return { answer, correct: null, metrics: { answered } };
  const correct = answer !== null && gaiaMatch(answer, expected, scorer);
  const partial = correct || (answer !== null && gaiaPartialMatch(answer, expected));
  return { answer, correct, metrics: { partial: Number(partial), answered } };
}

/** A prompt of the user's that does not ask for the marked answer is followed by the rules that do. */
function withAnswerRules({ system, template }: PromptSettings) {
  const own = system === "auto" ? null : system;
  if (ANSWER_MARKER.test(`${own}\n${template}`)) return { system: own, template };
  return { system: own ? `${own}\n\n${GAIA_PROMPT}` : GAIA_PROMPT, template };
}

/** Problems with a short answer, which is marked and matched as in GAIA. */
export function gaiaTask(prompt: PromptSettings, scorer?: GaiaScorer): Task {
  return {
    kind: "gaia",
    messages: messagesWith(withAnswerRules(prompt)),
    grade: (problem, completion) => gaiaGrade(problem, gaiaAnswer(completion), scorer),
    whyUngradable(problem) {
      if (problem.answer === null) return whyNoAnswer(problem);
      if (problem.answer === HIDDEN_ANSWER) return "its answer is hidden";
      return column(problem, "file_name")
        ? `its "file_name" is sent only by ${either("evaluateGaia()", "rl-train eval --task gaia")}`
        : null;
    },
  };
}
