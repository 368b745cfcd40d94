/** Checks claims against retrieved passages: an answer's for faithfulness, and a reference's for context recall. */
import { z } from "zod";
import { type Asker, oneOf, reasonText } from "./asker.js";
import { answered, context, contextText, emptiness } from "./item.js";
import { spoken } from "./prompt.js";
import { type JudgeError, orError } from "./reply.js";

export const grounded = answered.omit({ reference: true }).extend({ context });
export type Grounded = z.input<typeof grounded>;

export const retrieved = z.strictObject({ question: z.string(), reference: z.string(), context });
export type Retrieved = z.input<typeof retrieved>;

export interface Claim {
  /** A sentence of the text, as it stands. */
  claim: string;
  supported: boolean;
  /** A local judge gives its probability that the claim is supported, and no reason. */
  reason?: string;
  probability?: number;
}

export interface SupportResult {
  /** The share of the claims that the context supports, or 0 if there are none. Null if any got no verdict. */
  score: number | null;
  claims: Claim[];
  unsupported: string[];
  /** The token limit left nothing of the answer. */
  emptied?: true;
  error?: JudgeError;
}

/** The verdicts and reasons of this many fit in a reply. */
const CLAIMS_AT_ONCE = 10;
const INSTRUCTIONS =
  "You check claims against a context. A claim is supported only if all of it is stated in the context or follows " +
  "from it. What you know from elsewhere does not count.";
/** A full stop after a title or an initial ends no sentence. */
const ABBREVIATION = /(?:^|\s)(?:\p{Lu}|Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e)\. *$/u;

/** The text is split here and not by the judge, which could leave out or reword what it cannot support. */
export function claimsOf(text: string): string[] {
  const sentences: string[] = [];
  const unnumbered = text.replace(/^[ \t]*(?:\d+[.)]|[-*•])[ \t]+/gm, "");
  for (const { segment } of new Intl.Segmenter("en", { granularity: "sentence" }).segment(unnumbered)) {
    sentences.push(ABBREVIATION.test(sentences.at(-1)?.slice(-12) ?? "") ? sentences.pop() + segment : segment);
  }
  // Saying one true thing many times earns nothing.
  return [...new Set(sentences.map((sentence) => sentence.trim()))].filter((claim) => /[\p{L}\p{N}]/u.test(claim));
}

type Setting = Record<"context" | "question", string>;

async function weighClaim(asker: Asker, setting: Setting, claim: string): Promise<Claim[]> {
  const ask = "Does the context support the claim?";
  const question = { instructions: INSTRUCTIONS, material: { ...setting, claim }, ask };
  const { verdict, probabilities } = await asker.choose(
    { ...question, field: "answer", verdicts: ["Yes", "No"] },
    false,
  );
  return [{ claim, supported: verdict === "Yes", probability: probabilities![0]! }];
}

async function readClaims(asker: Asker, setting: Setting, claims: readonly string[]): Promise<Claim[]> {
  const names = claims.map((_, i) => `claim_${i + 1}`);
  const verdict = z.object({ reason: reasonText, verdict: oneOf(["supported", "unsupported", "no_claim"]) });
  const shape = '{"reason": "one sentence", "verdict": "supported" | "unsupported" | "no_claim"}';
  const reply = await asker.read(
    {
      instructions:
        `${INSTRUCTIONS} The claims are the sentences of one reply to the question. One that states nothing, such as ` +
        "a greeting, is no_claim. One that rightly says what the context lacks is supported.",
      material: { ...setting, ...Object.fromEntries(names.map((name, i) => [name, claims[i]])) },
      ask: `Give a verdict on each of: ${names.join(", ")}.`,
    },
    `{"claim_1": ${shape}${claims.length > 1 ? ", …" : ""}}`,
    z.object(Object.fromEntries(names.map((name) => [name, verdict]))),
  );
  return claims.flatMap((claim, i) => {
    const { verdict: given, reason } = reply[names[i]!]!;
    return given === "no_claim" ? [] : { claim, supported: given === "supported", reason };
  });
}

async function support(asker: Asker, item: Omit<Retrieved, "reference">, text: string): Promise<SupportResult> {
  const setting = { context: contextText(item.context)!, question: item.question };
  const all = claimsOf(spoken(text));
  const size = asker.weighs ? 1 : CLAIMS_AT_ONCE;
  const check = async (some: string[]): Promise<Claim[]> => {
    if (setting.context.trim() === "")
      return some.map((claim) => ({ claim, supported: false, reason: "The context is empty." }));
    return asker.weighs ? weighClaim(asker, setting, some[0]!) : readClaims(asker, setting, some);
  };
  const parts = await Promise.all(
    Array.from({ length: Math.ceil(all.length / size) }, (_, i) => orError(check(all.slice(i * size, (i + 1) * size)))),
  );
  const claims = parts.flatMap((part) => ("error" in part ? [] : part));
  const unsupported = claims.filter(({ supported }) => !supported).map(({ claim }) => claim);
  const failed = parts.find((part) => "error" in part);
  const score = failed ? null : (claims.length - unsupported.length) / Math.max(1, claims.length);
  return { score, claims, unsupported, ...failed };
}

export async function faithfulness(asker: Asker, item: Grounded): Promise<SupportResult> {
  const result = await support(asker, item, item.answer);
  return { ...result, ...(emptiness(item.answer, item.finishReason)?.isCutOff && { emptied: true }) };
}

export function contextRecall(asker: Asker, item: Retrieved): Promise<SupportResult> {
  return support(asker, item, item.reference);
}
