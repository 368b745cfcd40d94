/** Scores an answer from 1 to 5 on each of some criteria, directly or by G-Eval. */
import { z } from "zod";
import { mean, sum } from "../../support/numbers.js";
import { type Asker, reasonText } from "./asker.js";
import { type Answered, contextText, emptiness } from "./item.js";
import { messagesOf, spoken } from "./prompt.js";
import { type JudgeError, NoVerdict, orError } from "./reply.js";
import { criteria, type FullCriterion, fullCriterion, repeats } from "./settings.js";

export const rubricOptions = z.strictObject({
  criteria,
  repeats,
  /** G-Eval: the judge first writes the steps for each criterion that has none, and then scores by them. */
  g_eval: z.boolean().default(false),
  /** False spares a local judge the writing of reasons, which takes most of its time. */
  reasons: z.boolean().default(true),
});
export type RubricOptions = z.input<typeof rubricOptions>;

export interface CriterionScore {
  /** From 1 to 5: the mean of the repeats that gave a verdict, or of a local judge's probabilities. */
  score: number;
  /** That of the repeat nearest to the mean. */
  reason: string | null;
  /** Each repeat's score, if there were several. Null marks one with no verdict. */
  repeats?: (number | null)[];
  /** Of a local judge: those of the scores 1 to 5. */
  probabilities?: number[];
  /** The steps that it was scored by. */
  steps?: readonly string[];
}

export interface RubricResult {
  /** The mean over the criteria, from 1 to 5. Null if any of them got no verdict, and `error` then says why. */
  score: number | null;
  /** Those that got a verdict, by name. */
  criteria: Record<string, CriterionScore>;
  /** The token limit left nothing of the answer. Like any empty answer it scores 1, and the judge is not asked. */
  emptied?: true;
  error?: JudgeError;
}

const SCORES = [1, 2, 3, 4, 5];
const MOST_STEPS = 8;
const LIST_MARK = /^\s*(?:\d+[.)]|[-*])\s+/;

export function describeCriterion({ name, description, steps }: FullCriterion): string {
  const numbered = steps?.map((step, i) => `\n${i + 1}. ${step}`).join("");
  return `${name.replaceAll("_", " ")}: ${description}${numbered ? `\nJudge by these steps:${numbered}` : ""}`;
}

async function writeSteps(asker: Asker, criterion: FullCriterion): Promise<string[]> {
  const question = {
    instructions: "You plan how answers to questions will be graded.",
    material: {},
    ask: `The criterion is ${describeCriterion(criterion)}\nWrite three or four short steps for grading an answer on it.`,
  };
  const schema = z.object({ steps: z.array(reasonText).min(1) });
  const steps = asker.weighs
    ? (await asker.write(messagesOf(question, "Put each on a line of its own."))).split("\n")
    : (await asker.read(question, '{"steps": ["…", "…"]}', schema)).steps;
  // Lines around a list only introduce it, or sum it up.
  const listed = asker.weighs ? steps.filter((step) => LIST_MARK.test(step)) : [];
  const plain = new Set(
    (listed.length > 0 ? listed : steps).map((step) => step.replace(LIST_MARK, "").trim()).filter(Boolean),
  );
  if (plain.size === 0) throw new NoVerdict("empty", "the judge wrote no steps");
  return [...plain].slice(0, MOST_STEPS);
}

const writtenSteps = new WeakMap<Asker, Map<string, Promise<string[]>>>();

/** A judge writes a criterion's steps once, so that every answer is held to the same ones. */
function stepsOf(asker: Asker, criterion: FullCriterion): Promise<string[]> {
  const written = writtenSteps.get(asker) ?? new Map<string, Promise<string[]>>();
  const key = describeCriterion(criterion);
  if (!written.has(key)) {
    const steps = writeSteps(asker, criterion);
    steps.catch(() => written.delete(key));
    writtenSteps.set(asker, written.set(key, steps));
  }
  return written.get(key)!;
}

async function scoreOn(
  asker: Asker,
  item: Answered,
  criterion: FullCriterion,
  options: z.output<typeof rubricOptions>,
): Promise<CriterionScore> {
  const steps = criterion.steps ?? (options.g_eval ? await stepsOf(asker, criterion) : undefined);
  const choice = {
    instructions:
      `You grade an answer to a question on one criterion, ${describeCriterion({ ...criterion, steps })}\n` +
      "The scores are 1 (fails it), 2 (poor), 3 (fair), 4 (good) and 5 (meets it fully). A reference, if there is " +
      "one, is a correct answer.",
    material: {
      question: item.question,
      context: contextText(item.context),
      reference: item.reference,
      answer: spoken(item.answer),
    },
    ask: `How well does the answer meet the criterion of ${criterion.name.replaceAll("_", " ")}?`,
    field: "score",
    verdicts: SCORES,
  };
  const of = asker.weighs ? 1 : options.repeats;
  const all = await Promise.all(
    Array.from({ length: of }, (_, index) => orError(asker.choose(choice, options.reasons, { index, of }))),
  );
  const chosen = all.filter((each) => "verdict" in each);
  const { error } = all.find((each) => "error" in each) ?? {};
  if (chosen.length === 0) throw new NoVerdict(error!.kind, error!.message);
  const { probabilities } = chosen[0]!;
  const score = probabilities
    ? Math.min(5, 1 + sum(probabilities.map((share, i) => share * i)))
    : mean(chosen.map(({ verdict }) => verdict));
  return {
    score,
    reason: chosen.toSorted((a, b) => Math.abs(a.verdict - score) - Math.abs(b.verdict - score))[0]!.reason,
    ...(of > 1 && { repeats: all.map((each) => ("verdict" in each ? each.verdict : null)) }),
    ...(probabilities && { probabilities }),
    ...(steps && { steps }),
  };
}

/** Each criterion is a question of its own, so that one score does not colour the next. */
export async function scoreRubric(
  asker: Asker,
  item: Answered,
  options: z.output<typeof rubricOptions>,
): Promise<RubricResult> {
  const empty = emptiness(item.answer, item.finishReason);
  const list = options.criteria.map(fullCriterion);
  const results = await Promise.all(
    list.map((each) => (empty ? { score: 1, reason: empty.reason } : orError(scoreOn(asker, item, each, options)))),
  );
  const scored = results.flatMap((result, i) => ("error" in result ? [] : [[list[i]!.name, result] as const]));
  const failed = results.find((result) => "error" in result);
  return {
    score: failed ? null : mean(scored.map(([, { score }]) => score)),
    criteria: Object.fromEntries(scored),
    ...(empty?.isCutOff && { emptied: true }),
    ...failed,
  };
}
