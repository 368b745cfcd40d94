/** Has a judge score each new problem, and set it against a reference. */
import pLimit from "p-limit";
import { CRITERIA, DIMENSIONS } from "../data/review-terms.js";
import type { Judge } from "../scoring/judges/open.js";
import { type Observer, problemProgress } from "../support/observer.js";
import type { SynthFolder } from "./folder.js";
import type { Judgement } from "./quality.js";
import type { References } from "./references.js";
import { type Worked, workedText } from "./worked.js";
import { drawn, textKey } from "./write.js";

export interface JudgingJob extends Pick<References, "style" | "references"> {
  judge: Judge;
  /** Tells this judge's results in the journal from another's. */
  judgeKey: string;
  remember: SynthFolder["remember"];
  seed: number;
  observer: Observer;
}

/** Few enough that results reach the journal as they come, and enough to keep a judge busy. */
const PROBLEMS_AT_ONCE = 16;

const RUBRIC = DIMENSIONS.map((name) => ({ name, description: CRITERIA[name] }));
/** In a comparison neither side is the reference. */
const CONTEST = RUBRIC.map((criterion) =>
  criterion.name === "difficulty_match" ? { ...criterion, description: "The problem is as hard as asked." } : criterion,
);

export async function judgeProblems(
  problems: readonly (Worked & { id: string })[],
  { judge, judgeKey, style, references, remember, seed, observer }: JudgingJob,
): Promise<Omit<Judgement, "key">[]> {
  const task = `Write a ${style.description}. Its answer is ${style.answers}.`;
  const errors: string[] = [];
  const onProgress = problemProgress(observer, "judge");
  let done = 0;

  async function judgeOne(problem: (typeof problems)[number]): Promise<Omit<Judgement, "key">> {
    const [rival, ...others] = drawn(references, 3, [seed, "judge", problem.id]);
    const shown = (others.length > 0 ? others : [rival!]).map(({ question }) => `Reference problem: ${question}`);
    const scoring = { question: task, context: shown, answer: workedText(problem, true) };
    // A solution is shown on both sides or on neither.
    const [a, b] = [problem, rival!].map((each) => workedText(each, rival!.solution !== ""));
    const key = `${problem.id} ${textKey(scoring.answer)} ${judgeKey}`;
    const isFinal = ({ error }: { error?: unknown }) => !error;
    const [scored, compared] = await Promise.all([
      remember(`score ${key}`, () => judge.score(scoring, { criteria: RUBRIC }), isFinal),
      remember(
        `compare ${key}`,
        () => judge.compare({ question: task, a: a!, b: b! }, { criteria: CONTEST, reasons: false }),
        isFinal,
      ),
    ]);
    for (const { error } of [scored, compared]) if (error) errors.push(error.message);
    onProgress(++done, problems.length);
    const criteria = Object.entries(scored.criteria);
    const scores = Object.fromEntries(criteria.map(([name, { score }]) => [name, score])) as Judgement["scores"];
    return {
      scores: scored.error ? null : scores,
      reasons: Object.fromEntries(criteria.flatMap(([name, { reason }]) => (reason ? [[name, reason]] : []))),
      reference: rival!.origin,
      outcome: compared.winner && ({ a: "win", b: "loss", tie: "tie" } as const)[compared.winner],
    };
  }

  onProgress(0, problems.length);
  const limit = pLimit(PROBLEMS_AT_ONCE);
  const judgements = await limit.map(problems, judgeOne).finally(limit.clearQueue);
  if (errors.length > 0)
    observer.warn?.(`The judge gave no verdict ${errors.length} times (first: ${errors[0]}). Run again to ask again.`);
  return judgements;
}
