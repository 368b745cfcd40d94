/** Asks which of two answers is better, in both orders. */
import { z } from "zod";
import type { Asker } from "./asker.js";
import { answered, contextText, emptiness, finishReason } from "./item.js";
import { spoken } from "./prompt.js";
import { type JudgeError, orError } from "./reply.js";
import { describeCriterion, rubricOptions } from "./rubric.js";
import { criteria, fullCriterion } from "./settings.js";

export const pair = answered.pick({ question: true, reference: true, context: true }).extend({
  a: z.string(),
  b: z.string(),
  /** "length" for an answer that the token limit cut off. */
  finishReasons: z.strictObject({ a: finishReason, b: finishReason }).optional(),
});
export type Pair = z.input<typeof pair>;

export const pairOptions = z.strictObject({ criteria, reasons: rubricOptions.shape.reasons });
export type PairOptions = z.input<typeof pairOptions>;

export type Side = "a" | "b";

export interface PairResult {
  /** A side wins only if it does in both orders. Null if either order got no verdict, and `error` then says why. */
  winner: Side | "tie" | null;
  /** The verdict with `a` shown first, and with `b`. There are none if an answer is empty, as that one loses unasked. */
  orders: { winner: Side | "tie"; reason: string | null }[];
  /** Of a local judge: its probability for `a` and half of that for a tie, as a mean over both orders. */
  preference?: number;
  /** In characters. */
  lengths: Record<Side, number>;
  /** The sides of which the token limit left nothing. */
  emptied?: Side[];
  error?: JudgeError;
}

const SIDES = ["a", "b"] as const;

export async function comparePair(
  asker: Asker,
  item: Pair,
  options: z.output<typeof pairOptions>,
): Promise<PairResult> {
  const texts = { a: spoken(item.a), b: spoken(item.b) };
  const lengths = { a: [...texts.a].length, b: [...texts.b].length };
  if (!texts.a || !texts.b) {
    const emptied = SIDES.filter((side) => emptiness(item[side], item.finishReasons?.[side])?.isCutOff);
    const winner = SIDES.find((side) => texts[side]) ?? null;
    const error: JudgeError = { kind: "no_answer", message: "both answers are empty" };
    return { winner, orders: [], lengths, ...(emptied.length > 0 && { emptied }), ...(!winner && { error }) };
  }
  const described = options.criteria.map((each) => `- ${describeCriterion(fullCriterion(each))}`).join("\n");
  const ask = async (first: Side, second: Side) => {
    const choice = {
      instructions:
        `You compare two answers to a question on these criteria:\n${described}\nNeither their order nor their ` +
        "length counts for anything in itself. A reference, if there is one, is a correct answer.",
      material: {
        question: item.question,
        context: contextText(item.context),
        reference: item.reference,
        answer_A: texts[first],
        answer_B: texts[second],
      },
      ask: "Which answer is better, A or B? It is a tie if neither is.",
      field: "winner",
      verdicts: ["A", "B", "tie"] as const,
    };
    const { verdict, reason, probabilities: shares } = await asker.choose(choice, options.reasons);
    const forA = shares && shares[first === "a" ? 0 : 1]! + shares[2]! / 2;
    return { winner: ({ A: first, B: second, tie: "tie" } as const)[verdict], reason, forA };
  };
  const [one, other] = await Promise.all([orError(ask("a", "b")), orError(ask("b", "a"))]);
  if ("error" in one) return { winner: null, orders: [], lengths, ...one };
  if ("error" in other) return { winner: null, orders: [], lengths, ...other };
  return {
    winner: one.winner === other.winner ? one.winner : "tie",
    orders: [one, other].map(({ winner, reason }) => ({ winner, reason })),
    ...(one.forA !== undefined && { preference: (one.forA + other.forA!) / 2 }),
    lengths,
  };
}
