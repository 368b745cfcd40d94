import { meanOfKnown, median } from "../../support/numbers.js";
import { isUnscored, type Sample } from "../sample.js";

/** What only an evaluation on maths has. */
export interface MathSummary {
  /** By the marked answer, or else the last number. */
  lenient_accuracy: number | null;
  /** The share of completions with a marked answer. */
  format_rate: number;
  /** Over the completions with a marked answer. */
  mean_absolute_error: number | null;
  median_absolute_error: number | null;
  mean_steps: number;
}

export function mathSummary(all: readonly Sample[]): MathSummary {
  const samples = all.filter((sample) => !isUnscored(sample));
  const errors = samples.map((sample) => sample.absolute_error);
  return {
    lenient_accuracy: meanOfKnown(samples.map((sample) => sample.lenient_correct)),
    format_rate: meanOfKnown(samples.map((sample) => sample.predicted !== null))!,
    mean_absolute_error: meanOfKnown(errors),
    median_absolute_error: meanOfKnown(errors, median),
    mean_steps: meanOfKnown(samples.map((sample) => sample.steps))!,
  };
}
