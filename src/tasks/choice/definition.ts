/** Multiple choice, as in MMLU and ARC. The options are sent with letters, and the answer is one of those. */
import type { Problem } from "../../data/problem.js";
import { columnsIn, type PromptSettings } from "../../data/prompt.js";
import { whyNoAnswer } from "../../scoring/grade.js";
import type { TaskDefinition } from "../definition.js";
import { messagesWith, quoteAnswer, type Task } from "../task.js";
import {
  answerAmong,
  haveOptions,
  LETTERS,
  OPTION_COLUMNS,
  type Options,
  optionsOf,
  surveyNumbers,
} from "./options.js";
import { readChoice } from "./reply.js";

const SYSTEM = "Answer with the letter of the right option.";

const textsOf = ({ detail }: Problem) => (detail as Options | undefined)?.texts ?? [];

/** The place of the right option, or why it is not known. */
function referenceOf(problem: Problem, options = problem.detail as Options | undefined): number | string {
  if (!options) return 'it has no list of 2 to 26 options in a column named "choices" or "options"';
  if (problem.writtenAnswer === null) return whyNoAnswer(problem);
  const found = answerAmong(options, problem);
  return typeof found === "number" ? found : `its answer ${quoteAnswer(problem.writtenAnswer)} ${found}`;
}

function choiceTask(prompt: PromptSettings): Task {
  const usual = messagesWith(prompt, SYSTEM);
  const place = columnsIn(prompt.template).find((name) => OPTION_COLUMNS.includes(name));
  return {
    kind: "choice",

    /** The options stand where the template names their column, or else after the question. */
    messages(problem) {
      const list = textsOf(problem)
        .map((text, i) => `${LETTERS[i]}. ${text}`)
        .join("\n");
      if (place) return usual({ ...problem, row: { ...problem.row, [place]: list } });
      const listed = <T extends { question: string }>(asked: T) => ({
        ...asked,
        question: `${asked.question}\n\n${list}`.trim(),
      });
      return usual({ ...listed(problem), joined: problem.joined && listed(problem.joined) });
    },

    grade(problem, completion) {
      const texts = textsOf(problem);
      const { strict, lenient } = readChoice(completion, texts);
      const reference = referenceOf(problem);
      const answer = LETTERS[strict ?? -1] ?? null;
      if (typeof reference === "string") return { answer, correct: null, metrics: {} };
      const isRight = (at: number | null) => texts[at ?? -1] === texts[reference];
      const metrics = { lenient: Number(isRight(lenient)), answered: Number(answer !== null) };
      return { answer, correct: isRight(strict), metrics };
    },

    whyUngradable(problem) {
      const reference = referenceOf(problem);
      return typeof reference === "string" ? reference : null;
    },
  };
}

export const choice: TaskDefinition = {
  claims(problems, use) {
    if (use?.environment || !haveOptions(problems)) return undefined;
    const fits = (problem: Problem) => {
      const options = optionsOf(problem);
      return options && (problem.writtenAnswer === null || typeof referenceOf(problem, options) === "number");
    };
    return problems.filter(fits).length > problems.length / 2
      ? { reason: "the rows have options to choose from" }
      : undefined;
  },
  survey: surveyNumbers,
  read(problem) {
    const detail = optionsOf(problem);
    const reference = referenceOf(problem, detail);
    if (typeof reference === "string") return { ...problem, detail, solution: null };
    const answer = LETTERS[reference]!;
    const solution = problem.working ? `${problem.working.text}\nFinal Answer: ${answer}` : answer;
    return { ...problem, detail, answer, solution };
  },
  identity: (problem) => ({ parts: textsOf(problem), outcome: problem.answer }),
  open: ({ prompt }) => choiceTask(prompt),
};
