/** The tested policies side by side: their scores, their errors, and how they do by difficulty. */
import type { GroupScore } from "../../eval/analysis/analyze.js";
import { countsCard, sharesCard } from "./charts.js";
import type { Tested, Tests } from "./data.js";
import { element, muted, percentText, section, tableCard } from "./dom.js";

/** The accuracy of a smaller group of problems says too little to draw. */
const LEAST_DRAWN = 15;

const VERDICT_TONES = { better: "good", worse: "bad", noise: "" };

function scoreCard({ policy, name, score, detail, changes }: Tested): HTMLElement {
  const headline = element(
    "div",
    "",
    element("h3", `policy ${policy}`, name),
    element("p", "score", score),
    muted(detail),
  );
  const lines = changes.map((change) =>
    element("div", "", element("p", VERDICT_TONES[change.verdict], change.headline), muted(change.detail)),
  );
  return element("div", "card stack", headline, ...lines);
}

export function scoresSection(
  { policies, table, breakdown, calls, total }: Tests,
  outcome: string | undefined,
): HTMLElement {
  return section(
    "Scores",
    `on ${total} test problems`,
    element("div", "grid fit", ...policies.map(scoreCard)),
    tableCard(table),
    breakdown && tableCard(breakdown),
    calls.length > 0 && element("div", "card stack", ...calls.map((text) => element("p", "text", text))),
    outcome && muted(outcome),
  );
}

/** A policy's wrong answers by category. */
function errorCounts({ analysis: { errors, unclassified } }: Tested): Record<string, number> {
  return { ...errors, unclassified };
}

function errorsCard(policies: readonly Tested[]): HTMLElement {
  const counts = policies.map(errorCounts);
  const categories = Object.keys(counts[0]!).filter(
    (name) => name !== "unclassified" || counts.some((each) => each[name]),
  );
  const bars = policies.map(({ name, policy }, i) => ({
    label: name,
    colour: policy,
    values: categories.map((category) => counts[i]![category] ?? 0),
  }));
  return countsCard("Errors", "wrong answers by category", categories, bars);
}

/** `groupsOf` gives a policy's groups of problems, each with its name. */
function accuracyCard(
  title: string,
  note: string,
  policies: readonly Tested[],
  groupsOf: (tested: Tested) => [string, GroupScore][],
): HTMLElement {
  const bars = policies.map((tested) => ({
    label: tested.name,
    colour: tested.policy,
    values: groupsOf(tested).map(([, group]) => group.accuracy),
    intervals: groupsOf(tested).map(([, group]) => group.accuracy_interval),
  }));
  const labels = groupsOf(policies[0]!).map(([name, { total }]) => [name, `n=${total}`]);
  return sharesCard(title, note, labels, bars);
}

function difficultyTable(policies: readonly Tested[]): HTMLElement {
  const { difficulty, drops } = policies[0]!.analysis;
  const points = (value: number) => (100 * value).toFixed(1);
  const rows = policies.map(({ name, analysis }) => [
    name,
    ...Object.values(analysis.difficulty ?? {}).map(({ accuracy }) => percentText(accuracy)),
    ...analysis.drops.map(({ drop, interval, rate }) => {
      const relative = rate === null ? "" : `, ${(100 * rate).toFixed(0)}%`;
      return `${points(drop)} points (${interval.map(points).join(" to ")})${relative}`;
    }),
  ]);
  return tableCard([
    ["model", ...Object.keys(difficulty!), ...drops.map(({ from, to }) => `drop, ${from} to ${to}`)],
    ...rows,
  ]);
}

export function analysisSection({ policies }: Tests): HTMLElement | undefined {
  const { accuracy, by_steps, by_column, drops, errors } = policies[0]!.analysis;
  if (accuracy === null) return undefined;
  const hasLevels = drops.length > 0;
  const isDrawn = ({ total }: GroupScore) => total >= LEAST_DRAWN;
  const cards = [
    errorsCard(policies),
    hasLevels &&
      accuracyCard("Difficulty", "accuracy, with 95% intervals", policies, ({ analysis }) =>
        Object.entries(analysis.difficulty ?? {}),
      ),
    by_steps.filter(isDrawn).length > 1 &&
      accuracyCard("Steps", `accuracy by reference steps, where n ≥ ${LEAST_DRAWN}`, policies, ({ analysis }) =>
        analysis.by_steps.filter(isDrawn).map((group) => [String(group.steps), group]),
      ),
    ...Object.keys(by_column).map((name) =>
      accuracyCard(`By ${name}`, "accuracy, with 95% intervals", policies, ({ analysis }) =>
        (analysis.by_column[name] ?? []).map((group) => [group.value, group]),
      ),
    ),
  ];
  const notes = [
    "reasoning" in errors
      ? "Format and calculation errors are proven from the text. Comprehension and reasoning errors are inferred."
      : "",
    hasLevels ? "Easy problems have 1–2 reference steps, medium ones 3–4, and hard ones 5 or more." : "",
    hasLevels ? "A drop has its 95% interval, and its size as a share of the easier level's accuracy." : "",
    ...new Set(policies.flatMap(({ analysis }) => analysis.notes)),
  ];
  return section(
    "Analysis",
    "why answers are wrong, and on which problems",
    element("div", "grid fit", ...cards),
    hasLevels && difficultyTable(policies),
    muted(`${notes.join(" ").trim()} rl-train analyze gives more detail.`),
  );
}
