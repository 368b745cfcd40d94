/** What is put before a judge. */
import { z } from "zod";
import { spoken } from "./prompt.js";

export const finishReason = z.enum(["stop", "length"]).nullish();
export const context = z.union([z.string(), z.array(z.string()).readonly()], { error: "must be one text or a list" });

export const answered = z.strictObject({
  question: z.string(),
  /** The text under judgement. Thinking at its start is set aside. */
  answer: z.string(),
  /** A correct answer, for the judge to go by. */
  reference: z.string().nullish(),
  /** The passages that the answer should rest on. */
  context: context.nullish(),
  /** "length" if the token limit cut the answer off. */
  finishReason,
});
export type Answered = z.input<typeof answered>;

export function contextText(passages: Answered["context"]): string | undefined {
  return typeof passages === "string" ? passages : passages?.join("\n\n");
}

/** Present for an answer that says nothing, which no judge is asked about. */
export function emptiness(answer: string, ending: Answered["finishReason"]) {
  if (spoken(answer) !== "") return undefined;
  const isCutOff = ending === "length";
  return { isCutOff, reason: isCutOff ? "The token limit left nothing of the answer." : "The answer is empty." };
}
