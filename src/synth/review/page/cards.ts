/** The parts of the page that only show something. */
import { DIMENSIONS, titleOf } from "../../../data/review-terms.js";
import { element, muted, percentText, tableCard } from "../../../report/page/dom.js";
import { withMaths } from "./maths.js";
import { dimensionRows, gateRows, scoreText } from "./quality-tables.js";
import type { View } from "./view.js";

export const TONES = { approved: "good", rejected: "bad", needs_revision: "warn", unreviewed: "muted" };

export function problemCard({ problem }: View, asSource: boolean): HTMLElement {
  const standing = problem.verdict?.status ?? "unreviewed";
  const part = (title: string, text: string) =>
    element(
      "div",
      `part ${title.toLowerCase()}`,
      element("h3", "muted", title),
      text ? element("div", asSource ? "prose completion" : "prose", ...(asSource ? [text] : withMaths(text))) : "None",
    );
  return element(
    "article",
    "card stack",
    element(
      "div",
      "row",
      element("h2", "", problem.id),
      problem.topic && muted(problem.topic),
      element("span", `pill standing ${TONES[standing]}`, titleOf(standing)),
    ),
    part("Problem", problem.question),
    part("Solution", problem.solution),
    part("Answer", problem.answer),
  );
}

/** It stays closed until the person has decided, so that the two opinions are independent. */
export function judgeCard({ problem: { judge, verdict }, judged }: View): HTMLElement {
  const card = (...children: (Node | false)[]) => element("div", "card stack judge", ...children);
  if (!judge?.scores || !judged) return card(muted("No judge has scored this problem."));
  if (!verdict?.status) return card(muted("The judge's scores are shown once you have decided."));
  const agrees = judged.passes === (verdict.status === "approved");
  const { scores, reasons, outcome } = judge;
  return card(
    element(
      "div",
      "row",
      element("h3", "", `The judge ${judged.passes ? "passed" : "failed"} it, at ${scoreText(judged.score)}`),
      element("span", `pill ${agrees ? "good" : "bad"}`, agrees ? "Agrees" : "Disagrees"),
      outcome && muted(`a ${outcome} against its reference`),
    ),
    ...DIMENSIONS.map((dimension) =>
      element(
        "p",
        "reason",
        element("b", "", `${titleOf(dimension)} ${Number(scores[dimension].toFixed(1))} `),
        muted(reasons[dimension] ?? ""),
      ),
    ),
  );
}

export function qualityCards({ quality }: View): HTMLElement[] {
  const { problems, rate, kappa } = quality.agreement;
  const agreed = element(
    "div",
    "card agreement",
    element("h3", "", "Judge agreement"),
    element("div", "score", percentText(rate)),
    muted(
      problems === 0
        ? "No problem has both a verdict and the judge's scores yet."
        : `of ${problems} problems: its pass against your approval${kappa === null ? "" : `. Kappa\u00a0${scoreText(kappa)}`}`,
    ),
  );
  return [agreed, tableCard(dimensionRows(quality)), tableCard(gateRows(quality))];
}
