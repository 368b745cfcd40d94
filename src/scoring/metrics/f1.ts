/** Token F1 as SQuAD's scorer takes it, with Chinese by the character as in MLQA and CMRC. */
import { largest } from "../../support/numbers.js";
import { exactMatch, listOf, type References } from "./exact.js";
import { splitWords, type Word, withPartingAsSpace } from "./words.js";

/** All of ASCII's marks, as in SQuAD, and the punctuation of the rest of Unicode. */
const PUNCTUATION = /[\p{P}$+<=>^`|~]/gu;
/** Only between spaces: the A of 维生素A is no article. */
const ARTICLE = /(?<!\S)(?:an?|the)(?!\S)/g;

const plain = (text: string) => withPartingAsSpace(text).normalize("NFKC").toLowerCase().replace(PUNCTUATION, "");
const tokensOf = (text: string) => splitWords(plain(text).replace(ARTICLE, ""));

function overlapF1(given: readonly Word[], wanted: readonly Word[]): number {
  const left = new Map<Word, number>();
  for (const token of wanted) left.set(token, (left.get(token) ?? 0) + 1);
  let shared = 0;
  for (const token of given) {
    const count = left.get(token);
    if (!count) continue;
    left.set(token, count - 1);
    shared++;
  }
  return (2 * shared) / (given.length + wanted.length);
}

/**
 * The harmonic mean of the precision and recall of a text's words, from 0 to 1. Letter case, punctuation and English
 * articles do not count, unless a reference has nothing else, such as "A" or "+": SQuAD would give an empty text 1 there.
 */
export function tokenF1(text: string, references: References): number {
  const given = tokensOf(text);
  const scores = listOf(references).map((reference) => {
    const wanted = tokensOf(reference);
    if (wanted.length > 0) return overlapF1(given, wanted);
    const articles = splitWords(plain(reference));
    return articles.length > 0 ? overlapF1(splitWords(plain(text)), articles) : Number(exactMatch(text, reference));
  });
  return largest(scores);
}
