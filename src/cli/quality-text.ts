/** The quality of a set of problems, as text for people. */

import { percentText } from "../report/page/dom.js";
import { oneLine } from "../support/errors.js";
import type { Quality } from "../synth/quality.js";
import { dimensionRows, gateRows, scoreText } from "../synth/review/page/quality-tables.js";
import { table } from "./tables.js";

const MOST_TOPICS = 20;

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

export function qualityText(quality: Quality): string {
  const { judge, review, agreement, topics } = quality;
  const lines = [
    ...judgeLines(judge),
    `Review: ${review.approved} approved, ${review.rejected} rejected, ${review.needs_revision} need revision, ` +
      `${review.unreviewed} unreviewed.`,
  ];
  if (agreement.problems > 0) {
    const { rate, problems, kappa } = agreement;
    lines.push(`The judge agrees with the review on ${percentText(rate)} of ${problems} (kappa ${scoreText(kappa)}).`);
  }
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
  return [
    lines.join("\n"),
    ...(isScored ? [table(dimensionRows(quality))] : []),
    ...(topics.length > 0 ? [table([["Topic", "Problems", "Score", "Approved"], ...topicRows])] : []),
    table(gateRows(quality)),
  ].join("\n\n");
}
