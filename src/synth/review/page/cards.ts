/** The parts of the page that only show something. */
import { DIMENSIONS, type Standing, type Status, titleOf } from "../../../data/review-terms.js";
import { button, element, muted, percentText, tableCard } from "../../../report/page/dom.js";
import type { ReviewedProblem } from "../rows.js";
import { answerWithMaths, withMaths } from "./maths.js";
import { dimensionRows, gateRows, scoreText } from "./quality-tables.js";
import type { Notice } from "./state.js";
import type { Filter, View } from "./view.js";

export const TONES = { approved: "good", rejected: "bad", needs_revision: "warn", unreviewed: "muted" };

export const standingPill = (standing: Standing) =>
  element("span", `pill standing ${TONES[standing]}`, titleOf(standing));

export function problemCard(problem: Omit<ReviewedProblem, "verdict">, asSource: boolean, pill: Node): HTMLElement {
  const part = (title: string, text: string, drawn = withMaths) =>
    element(
      "div",
      `part ${title.toLowerCase()}`,
      element("h3", "muted", title),
      text ? element("div", asSource ? "prose completion" : "prose", ...(asSource ? [text] : drawn(text))) : "None",
    );
  const columns = problem.columns.flatMap(([name, text]) => [element("dt", "muted", name), element("dd", "", text)]);
  return element(
    "article",
    "card stack",
    element("div", "row", element("h2", "", problem.id), problem.topic && muted(problem.topic), pill),
    problem.flaw && element("p", "warn", `Training leaves this row out. ${problem.flaw}`),
    part("Problem", problem.question),
    part("Solution", problem.solution),
    part("Answer", problem.answer, answerWithMaths),
    columns.length > 0 && element("dl", "part columns", ...columns),
  );
}

/** Stands in a problem's place past the last one. */
export function finishCard({ file, counts, quality }: View, filter: Filter, showUnreviewed: () => void): HTMLElement {
  const { unreviewed, approved, rejected, needs_revision } = quality.review;
  const isSearch = filter.search.trim() !== "";
  const isEmpty = counts[filter.standing] === 0 && (filter.standing !== "unreviewed" || counts.all === 0);
  const [title, isDone] = isEmpty
    ? ["No problem matches", false]
    : unreviewed === 0 && !isSearch
      ? ["Every problem is reviewed", true]
      : ["That was the last one", false];
  return element(
    "article",
    "card stack finish",
    element("h2", "", title),
    element(
      "p",
      "",
      `In ${file}: ${approved} approved, ${rejected} rejected, ${needs_revision} to revise, and ${unreviewed} unreviewed.`,
    ),
    unreviewed > 0 && element("p", "", button("Go to the unreviewed ones", showUnreviewed)),
    isDone &&
      approved > 0 &&
      element(
        "p",
        "",
        "Training on this file now takes the approved problems. To write them to a file of their own, run ",
        element("code", "", "rl-train review FILE --export approved.jsonl"),
      ),
  );
}

export function nearbyCard({ nearby, number, problem }: View, go: (number: number) => void): HTMLElement {
  const entries = nearby.map((each) => {
    const entry = button("", () => go(each.number));
    entry.append(element("b", "", each.id), muted(each.excerpt), standingPill(each.standing));
    return Object.assign(entry, { ariaCurrent: String(problem !== null && each.number === number) });
  });
  return Object.assign(element("div", "card nearby", ...entries), { role: "group", ariaLabel: "Problems nearby" });
}

export function noticeCard({ number, text }: Notice, go: (number: number) => void, dismiss: () => void): HTMLElement {
  const words = element("p", "", element("b", "", `Problem ${number}: `), text);
  return element(
    "div",
    "card controls notice",
    words,
    button("Show it", () => go(number)),
    button("Dismiss", dismiss),
  );
}

/** It stays closed until the person has decided, so that the two opinions are independent. */
export function judgeCard({ problem, judged }: View, status: Status | null): HTMLElement {
  const judge = problem?.judge;
  const card = (...children: (Node | false)[]) => element("div", "card stack judge", ...children);
  if (!judge?.scores || !judged) return card(muted("No judge has scored this problem."));
  if (!status) return card(muted("The judge's scores are shown once you have decided."));
  const agrees = judged.passes === (status === "approved");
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
