/** Asks the writer for one problem, and reads its reply. */

import type { Reply } from "../chat/chat-model.js";
import type { Message } from "../engine/text/message.js";
import { withoutThinking } from "../engine/text/thinking.js";
import { firstFalseEquation } from "../eval/analysis/equations.js";
import { oneLine } from "../support/errors.js";
import { readAnswer } from "../tasks/maths/answer.js";
import { findNumbers, parseNumber, plainMath } from "../tasks/maths/number.js";
import { numberOf } from "../tasks/maths/statement.js";
import { solutionAsSteps } from "../tasks/maths/worked-solution.js";
import { objectsIn } from "./latex-json.js";
import type { Style } from "./styles.js";
import { type Worked, workedOf } from "./worked.js";

export interface Draft extends Worked {
  topic: string;
}

export const DRAFT_FAULTS = ["cut_off", "unreadable", "bad_answer", "inconsistent"] as const;
type DraftFault = (typeof DRAFT_FAULTS)[number];

/** Far beyond any reply's token limit, for models that ignore it. */
const MAX_REPLY_CHARS = 200_000;
const MAX_TOPIC_CHARS = 40;
/** Longer solutions are not shown to the writer. */
const MAX_EXAMPLE_SOLUTION_CHARS = 1500;

/** What a local writer is held to, where its text has no LaTeX. A grammar would bar LaTeX's single backslashes. */
export const DRAFT_SCHEMA = {
  properties: {
    problem: { type: "string" },
    solution: { type: "string" },
    answer: { type: "integer" },
    topic: { type: "string" },
  },
  required: ["problem", "solution", "answer"],
};

/** Examples with a short solution are shown as the writer's own earlier replies, which small models follow best. */
export function writerMessages(style: Style, examples: readonly Worked[], topic: string): Message[] {
  const rules =
    `Write a new ${style.description}. It must differ from every example in its setting and in its steps. The answer ` +
    `is ${style.answers}. Reply with one JSON object and no more, with the keys "problem", "solution" (a step on each ` +
    'line), "answer" and "topic".';
  const ask = `Write a new problem. Topic: ${topic}.`;
  if (!examples.every(({ solution }) => solution !== "" && solution.length <= MAX_EXAMPLE_SOLUTION_CHARS)) {
    const shown = examples.map(({ question, answer }) => `Example: ${question}\nIts answer: ${answer}`);
    return [
      { role: "system", content: rules },
      { role: "user", content: [...shown, ask].join("\n\n") },
    ];
  }
  return [
    { role: "system", content: rules },
    ...examples.flatMap(({ question, solution, answer }): Message[] => [
      { role: "user", content: "Write a new problem." },
      { role: "assistant", content: JSON.stringify({ problem: question, solution, answer: Number(answer) }) },
    ]),
    { role: "user", content: ask },
  ];
}

function textOf(value: unknown): string {
  if (Array.isArray(value)) return value.map(textOf).join("\n");
  return typeof value === "string" || typeof value === "number" ? String(value).replace(/\r\n?/g, "\n").trim() : "";
}

/** The last object of the reply that has all three parts. An earlier one may be an example, or a first try. */
function fieldsIn(reply: string): Draft | undefined {
  return objectsIn(withoutThinking(reply))
    .map((object) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key.toLowerCase(), value])))
    .map(({ problem, question = problem, solution, answer, topic }) => ({
      question: textOf(question),
      solution: textOf(solution),
      answer: textOf(answer),
      topic: oneLine(textOf(topic)).toLowerCase(),
    }))
    .findLast(({ question, solution, answer }) => question && solution && answer);
}

/** The draft in a reply, or what is wrong with it. `asked` is its topic, unless the writer names another. */
export function readDraft(
  reply: Pick<Reply, "text" | "finishReason">,
  style: Style,
  asked: string,
): Draft | DraftFault {
  const fields = reply.text.length > MAX_REPLY_CHARS ? undefined : fieldsIn(reply.text);
  if (!fields) return reply.finishReason === "length" ? "cut_off" : "unreadable";
  const { question, solution, topic } = fields;
  if (/[^\P{Cc}\n\t]|\p{Cs}/u.test(question + solution)) return "unreadable";
  const answer = parseNumber(fields.answer.replace(/\\boxed\{([^{}]*)\}/, "$1"));
  if (answer === null || !style.fits(answer)) return "bad_answer";

  const strict = numberOf(readAnswer(solution).strict);
  const givesItAway = /\\boxed|####|\b(?:answer|solution) *: *\S|\bthe answer is \$?\d/i.test(question);
  if (givesItAway || (strict ?? answer) !== answer) return "inconsistent";
  const reachesIt = findNumbers(plainMath(solution)).some(({ value }) => value === answer);
  if (style.isArithmetic && (!reachesIt || firstFalseEquation(solution))) return "inconsistent";
  // The marked answer is taken off, and is put back when the row is read for training.
  const working = solution.replace(/(?:####|(?:\*\*)?final answer:)[^\n]*/gi, "");
  const steps = solutionAsSteps({ writtenAnswer: String(answer), working: { text: working, isNamed: true } });
  const worked = workedOf({ question, solution: steps, answer: String(answer) });
  if (worked.solution === "") return "unreadable";
  return { ...worked, topic: topic && topic.length <= MAX_TOPIC_CHARS ? topic : asked };
}
