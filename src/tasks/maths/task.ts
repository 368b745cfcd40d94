import type { Problem } from "../../data/problem.js";
import type { PromptSettings } from "../../data/prompt.js";
import { type Grade, whyNoAnswer } from "../../scoring/grade.js";
import { messagesWith, quoteAnswer, type Task } from "../task.js";
import { readAnswer } from "./answer.js";
import { type Answer, isSameAnswer, numberOf, readReference, readStatement } from "./statement.js";
import { countSteps } from "./steps.js";
import { mathSummary } from "./summary.js";

/** It shows no sample answer or placeholder, since small models copy either. docs/data.md has the evidence. */
export const MATH_SYSTEM =
  'Solve the problem step by step. On the last line, write "Final Answer:" followed by the answer.';

/** Words, or notation that is not worked out, must be matched as they are written, so they have to be short. */
const SHORT_NOTATION = /^(?=.*[\\\d]).{1,120}$/s;

function referenceOf({ answer }: Problem): Answer | null {
  const reference = answer === null ? null : readReference(answer);
  return reference?.value || SHORT_NOTATION.test(answer ?? "") ? reference : null;
}

/** Whether a number was asked for, and the answer only repeats the question's own sum, as "3 + 4" does. */
function isUndone({ value }: Answer, reference: Answer, question: string): boolean {
  const operandsOf = (of: Answer["value"] = null): string[] | undefined =>
    of?.kind === "relation" ? operandsOf(of.solved?.value) : of?.kind === "formula" ? of.operands : undefined;
  const operands = operandsOf(value);
  if (!operands?.length || numberOf(reference) === null || operandsOf(reference.value)) return false;
  const given = new Set(question.replace(/(?<=\d),(?=\d{3})/g, "").match(/\d+(?:\.\d+)?/g));
  return operands.every((operand) => given.has(operand));
}

const TO_REWRITE =
  /\b(?:simplify|expand|factor(?:i[sz]e)?|rationali[sz]e|reduce|evaluate|compute|calculate)\b(.{1,300}?)(?:[.?](?=\s)|$)/is;

/** Whether the answer is the very expression that the question asks to have rewritten. */
function isCopied({ spelling }: Answer, reference: Answer, question: string): boolean {
  const asked = spelling !== reference.spelling && spelling.includes(" ") && TO_REWRITE.exec(question)?.[1];
  const given = asked ? readStatement(asked, { reference }) : null;
  return typeof given === "object" && given?.spelling === spelling;
}

function errorOf(value: number | null, reference: number | null): Grade["error"] {
  if (value === null || reference === null) return null;
  const absolute = Math.abs(value - reference);
  return { absolute, relative: absolute / (Math.abs(reference) || 1) };
}

/** Problems whose answer is a number or an expression, which is judged by its value. */
export function mathTask(prompt: PromptSettings): Task {
  return {
    kind: "math",
    messages: messagesWith(prompt, MATH_SYSTEM),
    summarize: mathSummary,

    grade(problem, completion) {
      const { question } = problem;
      const reference = referenceOf(problem);
      // A question that speaks of dozens may ask for a number of them.
      const text = /dozen/i.test(question) ? completion.replace(/ dozens?\b/gi, "") : completion;
      const { strict: marked, lenient, working } = readAnswer(text, reference);
      const isRight = (answer: Answer | null) => reference && answer !== null && isSameAnswer(reference, answer);
      const hasValue = isRight(marked);
      const isRepeat = hasValue && [isUndone, isCopied].some((is) => is(marked!, reference!, question));
      const strict = isRepeat ? null : marked;
      const correct = hasValue && strict !== null;
      const error = errorOf(numberOf(strict), numberOf(reference));
      return {
        answer: strict?.text ?? null,
        correct,
        lenientAnswer: lenient?.text ?? null,
        lenientCorrect: marked ? correct : isRight(lenient),
        // 25% is no way off 0.25, and 5 m is not close to 5 cm.
        error: correct && error ? { absolute: 0, relative: 0 } : error?.absolute === 0 ? null : error,
        steps: countSteps(working),
      };
    },

    whyUngradable(problem) {
      if (problem.answer === null) return whyNoAnswer(problem);
      if (referenceOf(problem) !== null) return null;
      return (
        `its answer ${quoteAnswer(problem.answer)} is neither a number, an expression, nor a solution that marks one ` +
        'with "####" or \\boxed{} (words go in \\text{})'
      );
    },
  };
}
