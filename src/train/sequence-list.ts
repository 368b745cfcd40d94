/** The engine takes single sequences, and an objective whole examples. This maps the one to the other. */
import { type Example, type MicroBatch, trainedTokens } from "../engine/model/micro-batches.js";
import type { Scores } from "../engine/model/passes.js";
import { sequencesIn, tokensIn, type WholeExample } from "./examples.js";

export class SequenceList {
  readonly sequences: Example[] = [];
  /** For each sequence: its example, and where its trained tokens lie among that one's. */
  readonly places: { example: number; start: number; end: number }[] = [];

  readonly #firsts: number[] = [];

  constructor(private readonly examples: readonly WholeExample[]) {
    for (const [example, whole] of examples.entries()) {
      let end = 0;
      this.#firsts.push(this.sequences.length);
      for (const sequence of sequencesIn(whole)) {
        const start = end;
        end += trainedTokens(sequence);
        this.sequences.push(sequence);
        this.places.push({ example, start, end });
      }
    }
  }

  /** The examples whose sequences lie in more than one of `batches`. */
  partedBy(batches: readonly MicroBatch[]): number[] {
    const inside = batches.flatMap(({ spans }) => [
      ...new Set(spans.map((span) => this.places[span.example]!.example)),
    ]);
    const seen = new Set<number>();
    return [...new Set(inside.filter((example) => seen.size === seen.add(example).size))];
  }

  /** An example's log-probabilities. Those of sequences that have not been scored yet stand as zeros. */
  logProbsOf(example: number, scores: readonly Scores[]): Float32Array {
    const logProbs = new Float32Array(tokensIn(this.examples[example]!));
    for (let i = this.#firsts[example]!; this.places[i]?.example === example; i++)
      logProbs.set(scores[i]!.logProbs, this.places[i]!.start);
    return logProbs;
  }

  /** The sequences' scores as those of the examples. */
  joined(scores: readonly Scores[]): Scores[] {
    if (scores.length === this.examples.length) return [...scores];
    const all = this.examples
      .map(tokensIn)
      .map((count): Scores => ({ logProbs: new Float32Array(count), entropies: new Float32Array(count) }));
    for (const [i, { example, start }] of this.places.entries()) {
      all[example]!.logProbs.set(scores[i]!.logProbs, start);
      all[example]!.entropies.set(scores[i]!.entropies, start);
      if (scores[i]!.isUnchecked) all[example]!.isUnchecked = true;
    }
    return all;
  }
}
