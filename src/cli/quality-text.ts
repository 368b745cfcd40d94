/** The quality of a set of problems, as text for people. */
import { DIMENSIONS, titleOf } from "../data/review-terms.js";
import type { Quality } from "../eval/synth/quality.js";
import { percentText } from "../report/page/dom.js";
import { oneLine } from "../support/files.js";
import { table } from "./tables.js";

const MOST_TOPICS = 20;

const scoreText = (score: number | null) => score?.toFixed(2) ?? "-";

function judgeLines({ scored, compared, errors, ...rates }: Quality["judge"]): string[] {
  const [pass, excellent] = [rates.pass_rate, rates.excellent_rate].map(percentText);
  const [win, loss, tie] = [rates.win_rate, rates.loss_rate, rates.tie_rate].map(percentText);
  const interval = rates.win_interval?.map(percentText).join(" to ");
  return [
    scored > 0 && `Judge: of ${scored} problems, ${pass} pass and ${excellent} are excellent.`,
    compared > 0 && `Against references: ${win} win (95%: ${interval}), ${loss} loss, ${tie} tie.`,
    errors.scores + errors.comparisons > 0 &&
      `Left out, as the judge's reply could not be read: ${errors.scores} scores, ${errors.comparisons} comparisons.`,
  ].filter((line) => line !== false);
}

export function qualityText({ judge, review, agreement, topics, gates }: Quality): string {
  const lines = [
    ...judgeLines(judge),
    `Review: ${review.approved} approved, ${review.rejected} rejected, ${review.needs_revision} need revision, ` +
      `${review.unreviewed} unreviewed.`,
  ];
  if (agreement.problems > 0) {
    const { rate, problems, kappa } = agreement;
    lines.push(`The judge agrees with the review on ${percentText(rate)} of ${problems} (kappa ${scoreText(kappa)}).`);
  }
  const dimensions = DIMENSIONS.map((name) => [
    titleOf(name),
    ...[judge.dimensions[name], review.dimensions[name], agreement.dimensions[name].gap].map(scoreText),
  ]);
  const isScored = judge.scored > 0 || Object.values(review.dimensions).some((score) => score !== null);
  const topicRows = topics
    .slice(0, MOST_TOPICS)
    .map((each) => [
      oneLine(each.topic).slice(0, 40),
      `${each.problems}`,
      scoreText(each.mean_score),
      `${each.approved}`,
    ]);
  if (topics.length > MOST_TOPICS) topicRows.push([`${topics.length - MOST_TOPICS} more`, "", "", ""]);
  const gateRows = gates.map(({ name, value, least, passed, of }) => {
    const text = name === "mean_score" ? scoreText : percentText;
    return [titleOf(name), text(value), text(least), `${of}`, passed === null ? "open" : passed ? "met" : "MISSED"];
  });
  return [
    lines.join("\n"),
    ...(isScored ? [table([["Dimension", "Judge", "Review", "Gap"], ...dimensions])] : []),
    ...(topics.length > 0 ? [table([["Topic", "Problems", "Score", "Approved"], ...topicRows])] : []),
    table([["Gate", "Value", "Least", "Problems", ""], ...gateRows]),
  ].join("\n\n");
}
