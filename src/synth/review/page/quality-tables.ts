/** The quality of a set of problems as rows of cells, for the review page and the terminal alike. */
import { DIMENSIONS, titleOf } from "../../../data/review-terms.js";
import { percentText } from "../../../report/page/dom.js";
import type { Quality } from "../../quality.js";

export const scoreText = (score: number | null): string => score?.toFixed(2) ?? "-";

export function dimensionRows({ judge, review, agreement }: Omit<Quality, "topics">): string[][] {
  const rows = DIMENSIONS.map((dimension) => [
    titleOf(dimension),
    ...[judge.dimensions[dimension], review.dimensions[dimension], agreement.dimensions[dimension].gap].map(scoreText),
  ]);
  return [["Dimension", "Judge", "Review", "Gap"], ...rows];
}

export function gateRows({ gates }: Pick<Quality, "gates">): string[][] {
  const rows = gates.map(({ name, value, least, passed }) => {
    const text = name === "mean_score" ? scoreText : percentText;
    return [titleOf(name), text(value), text(least), passed === null ? "open" : passed ? "met" : "missed"];
  });
  return [["Gate", "Value", "Least", ""], ...rows];
}
