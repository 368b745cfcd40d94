/** Finds questions that are another one with other numbers, other names or its sentences in another order. */
import { hash } from "node:crypto";
import { splitWords } from "../scoring/metrics/words.js";

/** A TeX command, a number, a word, or a sign of maths. */
const TOKEN = /\\[a-z]+|\p{N}+(?:[.,]\p{N}+)*|[\p{L}\p{M}]+|[-+*/=<>^]/gu;

function wordsOf(text: string): string[] {
  const words = splitWords(text.normalize("NFKC").toLowerCase()).join(" ").match(TOKEN) ?? [text];
  return words.map((word) => (/^\p{N}/u.test(word) ? "0" : word));
}

/** Numbers an item's repeats, so that what two sets have in common is what the two lists have. */
function counted(items: readonly string[]): string[] {
  const seen = new Map<string, number>();
  return items.map((item) => `${item} ${seen.set(item, (seen.get(item) ?? 0) + 1).get(item)}`);
}

function longestCommonSubsequence(a: readonly string[], b: readonly string[]): number {
  const row = new Uint32Array(b.length + 1);
  for (const word of a) {
    for (let j = 1, diagonal = 0; j <= b.length; j++) {
      const above = row[j]!;
      row[j] = word === b[j - 1] ? diagonal + 1 : Math.max(above, row[j - 1]!);
      diagonal = above;
    }
  }
  return row[b.length]!;
}

const pairsOf = (words: readonly string[]) => counted(words.slice(1).map((word, i) => `${words[i]} ${word}`));

function similarityOfWords(a: readonly string[], b: readonly string[]): number {
  const pairs = new Set(pairsOf(a));
  const sharedPairs = pairsOf(b).filter((pair) => pairs.has(pair)).length;
  return (2 * Math.max(longestCommonSubsequence(a, b), sharedPairs)) / (a.length + b.length);
}

/** From 0 to 1: the share of words that stand in the same order (ROUGE-L), or that of word pairs if it is larger. */
export function similarity(a: string, b: string): number {
  return similarityOfWords(wordsOf(a), wordsOf(b));
}

export interface NearCopy {
  of: string;
  similarity: number;
}

export class QuestionIndex {
  readonly #questions: { name: string; words: string[] }[] = [];
  readonly #holders = new Map<string, number[]>();

  /** Questions whose similarity is `threshold` or more are near-copies. */
  constructor(readonly threshold: number) {}

  add(name: string, question: string): void {
    const words = wordsOf(question);
    const index = this.#questions.push({ name, words }) - 1;
    for (const word of counted(words)) {
      if (!this.#holders.get(word)?.push(index)) this.#holders.set(word, [index]);
    }
  }

  fingerprint(): string {
    return hash("sha256", this.#questions.map(({ words }) => words.join(" ")).join("\n"));
  }

  /** The first question that this one is a near-copy of. Only those that share enough words are compared. */
  find(question: string): NearCopy | undefined {
    const words = wordsOf(question);
    const shared = new Uint32Array(this.#questions.length);
    for (const word of counted(words)) for (const index of this.#holders.get(word) ?? []) shared[index]!++;
    // What even the shortest question would have to share.
    const fewest = Math.floor((this.threshold * words.length) / (2 - this.threshold));
    for (let i = 0; i < shared.length; i++) {
      if (shared[i]! < fewest) continue;
      const other = this.#questions[i]!;
      if ((2 * shared[i]!) / (words.length + other.words.length) < this.threshold) continue;
      const found = similarityOfWords(words, other.words);
      if (found >= this.threshold) return { of: other.name, similarity: found };
    }
    return undefined;
  }
}
