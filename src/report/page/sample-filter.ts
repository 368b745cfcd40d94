/** Which test problems the reader has asked to see. */
import type { TestProblem, TestReply, Tests } from "./data.js";
import { numberText } from "./dom.js";

/** An empty text is no condition. A problem is shown if it meets all the others. */
export type SampleFilter = Record<"phrase" | "model" | "outcome" | "category" | "level", string>;

/** Each tests a reply, given the reply of the policy before. */
const OUTCOMES: Record<string, (reply: TestReply, earlier: TestReply | undefined) => boolean> = {
  Right: ({ correct }) => correct === true,
  Wrong: ({ correct }) => correct === false,
  "Fixed by its stage": ({ correct }, earlier) => correct === true && earlier?.correct === false,
  "Broken by its stage": ({ correct }, earlier) => correct === false && earlier?.correct === true,
};

/** What can be chosen for these tests. */
export function choicesIn({ policies, problems }: Tests): Record<Exclude<keyof SampleFilter, "phrase">, string[]> {
  const replies = problems.flatMap((problem) => problem.replies);
  const outcomes = Object.keys(OUTCOMES).slice(0, policies.length > 1 ? undefined : 2);
  return {
    model: policies.length > 1 ? policies.map(({ name }) => name) : [],
    outcome: replies.some(({ correct }) => correct !== null) ? outcomes : [],
    category: [...new Set(replies.flatMap(({ error }) => error?.category ?? []))].sort(),
    level: Object.keys(policies[0]!.analysis.difficulty ?? {}),
  };
}

/** The line under a reply. */
export function replyFacts({ predicted, tokens, reward }: TestReply): string {
  const facts = [
    predicted !== null && predicted.length <= 20 && `answers ${predicted}`,
    tokens !== null && `${tokens} tokens`,
    `reward ${numberText(reward)}`,
  ];
  return facts.filter(Boolean).join(" · ");
}

/** A search takes no account of case, of the kind or amount of space, or of how an accent is encoded. */
export const folded = (text: string) => text.normalize().toLowerCase().replace(/\s+/g, " ").trim();

const searchedTexts = new WeakMap<TestProblem, string>();

/** All that a problem's card shows of it. No phrase holds the line break that parts the texts. */
function searchedText(problem: TestProblem): string {
  if (!searchedTexts.has(problem)) {
    const { id, level, question, answer, solution, replies } = problem;
    const ofReplies = replies.flatMap((reply) => [
      reply.error?.category,
      reply.error?.evidence,
      ...(reply.turns?.flatMap(({ speaker, text }) => [speaker, text]) ?? [reply.completion]),
      ...(reply.verdicts ?? []).flatMap(({ headline, reasons }) => [headline, reasons]),
      replyFacts(reply),
    ]);
    const texts = [id, level, question, answer !== null && `Answer: ${answer}`, solution, ...ofReplies];
    searchedTexts.set(problem, texts.map((text) => folded(text || "")).join("\n"));
  }
  return searchedTexts.get(problem)!;
}

/**
 * The model, the outcome and the category must hold of one reply. A right reply has no error of its own, so where the
 * outcome asks for one, the category is that of the reply before it: the error that was fixed.
 */
export function problemsMatching({ policies, problems }: Tests, filter: SampleFilter): TestProblem[] {
  const { model, outcome, category, level } = filter;
  const phrase = folded(filter.phrase);
  const passes = (reply: TestReply, i: number, replies: readonly TestReply[]) =>
    (!model || policies[i]!.name === model) &&
    (!outcome || OUTCOMES[outcome]!(reply, replies[i - 1])) &&
    (!category || (outcome && reply.correct ? replies[i - 1] : reply)?.error?.category === category);
  return problems.filter(
    (problem) =>
      (!level || problem.level === level) &&
      problem.replies.some(passes) &&
      (!phrase || searchedText(problem).includes(phrase)),
  );
}
