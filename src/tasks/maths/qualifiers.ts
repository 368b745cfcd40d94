/** Words around an expression that change what it says, as in "not 5", "half of 8" and "8 or more". */
import type { Token } from "./expression/tokens.js";
import { spelling } from "./expression/value.js";

/** Any one of some patterns, which are parted by blanks. In them, "_" stands for a blank. */
const either = (words: string) => `(?:${words.trim().split(/\s+/).join("|")})`;

const pattern = (source: string) => new RegExp(source.replaceAll("_", " "));

const DENIAL = String.raw`(?:\b${either("not never cannot no nicht kein pas non não except but")}|n['’]t|не|不是|不等于|负|負)`;
const BOUND = either("than least most over under above below up_to nearly almost twice half double");
const OPERATION = either(`root square cube half third quarter reciprocal inverse multiple factor power logarithm sine
  cosine tangent negation`);
/** What may stand between such a word and the expression. */
const FILLER = either(`be is es ist it it's that or equals? to just quite even \\w+ly think the_answer`);
const BEFORE = pattern(String.raw`(?:${DENIAL}|\b${BOUND}|\b${OPERATION}s? of)(?: ${FILLER}){0,4}$`);

const NUMBER_WORD = either(`two three four five six seven eight nine ten eleven twelve \\w+teen (?:twen|thir|for|fif)ty
  (?:six|seven|eigh|nine)ty one zero a_half the_sqrt [b-z]`);
const PART = either("half halve third quarter (?:four|fif|six|seven|eigh|nin|ten|hundred|thousand)th");
const AT_ONCE =
  either(String.raw`or squared cubed \w+illions? below_zero grand(?!_[a-z]{3}) in_(?:hundreds|thousands|\w+illions) in_base mod(?:ulo)? root(?!_[a-z]{3})
  (?!quarter)${PART}(?:s|(?!_[a-z]{3})) is_(?:not|wrong|incorrect|false) isn['’]t
  ${either("point times over divided_by multiplied_by more_than less_than")}_${NUMBER_WORD}`);
/** These count after a noun too: "8 apples or more". */
const AFTER_NOUN =
  either(`or_${either("more less fewer so greater higher lower above below something")} at_least at_most
  and_${either(`up above over more (?:a|one|two|three)[-_](?:${PART}|bit)s?`)}`);
const AFTER = pattern(String.raw`^(?:[,(] )?(?:${AT_ONCE}|(?:[a-z]+ )?${AFTER_NOUN})\b(?!-)`);

/** "She needs at least 21" answers a question for the least. */
const NEED = /^(?:needs?|needed|must)$/;
/** In a box, any other word before a number may be a function that is not known. */
const BEFORE_IN_BOX = /^(?:about|approximately|exactly|therefore|thus|usd|rs)$/;

/** Whether the expression from `from` to `to` does not stand for its own value. */
export function isQualified(tokens: readonly Token[], from: number, to: number, isBoxed: boolean): boolean {
  const before = spelling(tokens.slice(Math.max(0, from - 6), from)).replace(/ [:*]/g, "");
  const after = tokens.slice(to, to + 5);
  const isMinimum = before.endsWith("at least") && tokens.slice(0, from).some(({ text }) => NEED.test(text));
  if ((BEFORE.test(before) && !isMinimum) || AFTER.test(spelling(after))) return true;
  const [word, first, second] = [tokens[from - 1], tokens[from]!, tokens[from + 1]];
  if (word?.kind !== "word" || word.text === "is") return false;
  if (isBoxed && from === 1 && !BEFORE_IN_BOX.test(word.text)) return true;
  // In "her age - 3" the sign is an operation, and in "it was -3" it is not.
  const isSymbol = "+-".includes(first.text) && first.end === first.start + 1;
  return isSymbol && (second?.start !== first.end || word.end === first.start);
}
