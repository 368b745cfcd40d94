import { z } from "zod";
import { InputError } from "../../support/errors.js";
import { countWords } from "./words.js";

export const lengthShape = {
  min: z.int().positive().nullable().default(null).describe("A shorter reply scores its length over this."),
  max: z.int().positive().nullable().default(null).describe("A longer reply scores this over its length."),
  unit: z
    .enum(["characters", "words", "tokens"])
    .default("characters")
    .describe("Each Chinese or Japanese character is one word. Tokens are all that the model wrote."),
};

export type LengthLimits = z.input<z.ZodObject<typeof lengthShape>>;

export const NO_RANGE = "needs a min, a max, or a min that is at most its max";

export function isRange({ min, max }: LengthLimits): boolean {
  return (min ?? max ?? 0) > 0 && (min ?? 0) <= (max ?? Infinity);
}

export interface LengthOptions extends LengthLimits {
  /** The text's length in tokens, which only its model knows. The unit `tokens` needs it. */
  tokenCount?: number | null;
}

export interface LengthScore {
  /** 1 within the limits, `length / min` below them and `max / length` above. */
  score: number;
  length: number;
}

/** Code points, so that a rare Chinese character or an accented letter is one. */
function countCharacters(text: string): number {
  const composed = text.replaceAll("\r\n", "\n").normalize();
  return composed.length - (composed.match(/[\u{10000}-\u{10FFFF}]/gu)?.length ?? 0);
}

/** How well the length of a text, without its outer blanks, fits the limits. */
export function lengthScore(text: string, options: LengthOptions): LengthScore {
  if (!isRange(options)) throw new InputError(`A length ${NO_RANGE}.`);
  const { min, max, unit = "characters", tokenCount } = options;
  const length = unit === "tokens" ? tokenCount : unit === "words" ? countWords(text) : countCharacters(text.trim());
  if (length === undefined || length === null) throw new InputError("A length in tokens needs a tokenCount. Give one.");
  return { score: min && length < min ? length / min : max && length > max ? max / length : 1, length };
}
