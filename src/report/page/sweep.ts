/** A sweep's page. It runs in the browser, linked with its imports by `../html.ts`. */
import type { Scale, ScaleOptions } from "chart.js";
import { chartCard, colour, type Line, valueAxis } from "./charts.js";
import { element, numberText, percentText, section, tableCard, tagged } from "./dom.js";
import { headerOf } from "./header.js";
import { showPage } from "./live.js";
import type { Doubt, MarkedState } from "./state.js";
import type { RankedTrial, SweepPage } from "./sweep-data.js";

const KINDS = [
  { label: "best", hue: "series-1", holds: ({ rank }: RankedTrial) => rank === 1 },
  { label: "finished", hue: "series-0", holds: ({ rank }: RankedTrial) => rank !== null && rank > 1 },
  { label: "not finished", hue: "series-4", holds: ({ rank }: RankedTrial) => rank === null },
];

function marksCard(title: string, note: string, isShare: boolean, x: object, datasets: () => Line[]): HTMLElement {
  return chartCard(title, note, "plot tall", () => ({
    type: "line",
    data: { datasets: datasets().filter(({ data }) => data.length > 0) },
    options: {
      clip: false,
      layout: { padding: { right: 8 } },
      interaction: { mode: "nearest", intersect: false },
      scales: {
        x: { type: "linear", grid: { display: false }, ...x } as ScaleOptions<"linear">,
        y: { ...valueAxis(isShare), beginAtZero: false },
      },
    },
  }));
}

/** A dot for each trial's score, on a line from its worst seed to its best. `titleOf` says where the trial stands. */
function scoreMarks(page: SweepPage, xOf: (trial: number) => number, titleOf: (each: RankedTrial) => string): Line[] {
  const { trials, seeds, isShare } = page;
  const format = isShare ? percentText : numberText;
  const meaning = ({ rank, scores }: RankedTrial) =>
    rank === null ? "best check before it was stopped" : scores.length > 1 ? `mean of ${scores.length} seeds` : "score";
  return KINDS.flatMap(({ label, hue, holds }): Line[] => {
    const own = trials.filter((each) => holds(each) && each.score !== null);
    const style = {
      label: label.replace("not finished", "stopped"),
      backgroundColor: colour(hue),
      borderColor: colour(hue),
    };
    const line = (marks: [of: RankedTrial, name: string, y: number][]) => ({
      ...style,
      data: marks.map(([{ trial }, , y]) => ({ x: xOf(trial), y, trial })),
      readings: marks.map(([each, name, y]) => ({ title: titleOf(each), text: `${name}: ${format(y)}` })),
    });
    const spreads = own
      .filter(({ scores }) => scores.length > 1)
      .map((each) => line(each.scores.map((y, i) => [each, `seed ${seeds[i]}`, y])));
    return [
      { ...line(own.map((each) => [each, meaning(each), each.score!])), showLine: false, pointRadius: 4.5 },
      ...spreads.map((spread) => ({ ...spread, borderWidth: 1, pointRadius: 1.5 })),
    ];
  });
}

function trialsCard(page: SweepPage): HTMLElement {
  const { trials, isShare, metric } = page;
  const last = Math.max(1, ...trials.map(({ trial }) => trial));
  const x = { min: 0.5, max: last + 0.5, ticks: { precision: 0, includeBounds: false } };
  const marks = () =>
    scoreMarks(
      page,
      (trial) => trial,
      ({ trial }) => `Trial ${trial}`,
    );
  return marksCard(`Validation ${metric}`, "by trial", isShare, x, marks);
}

function curvesCard({ trials, isShare }: SweepPage, measure: string): HTMLElement {
  const x = { min: 0, ticks: { precision: 0, maxTicksLimit: 7 } };
  const isPercent = isShare && measure !== "loss";
  const format = isPercent ? percentText : numberText;
  const curves = () =>
    KINDS.flatMap(({ label, hue, holds }) =>
      trials
        .filter((each) => holds(each) && each.measure === measure)
        .map(({ trial, checks, rank }) => ({
          label,
          data: checks.map(({ step, value }) => ({ x: step, y: value, trial })),
          readings: checks.map(({ step, value }) => ({
            title: `Trial ${trial}, step ${step}`,
            text: `${measure}: ${format(value)}`,
          })),
          backgroundColor: colour(hue),
          borderColor: colour(hue) + (rank === 1 ? "" : "80"),
          borderWidth: rank === 1 ? 2.5 : 1.2,
          pointRadius: 2.5,
        })),
    );
  return marksCard(`Validation ${measure}`, "by step, with the first seed", isPercent, x, curves);
}

const ticksAt = (values: readonly number[]) => ({
  afterBuildTicks: (scale: Scale) => Object.assign(scale, { ticks: values.map((value) => ({ value })) }),
});

function keyAxis({ labels = [], range }: SweepPage["axes"][number]): object {
  if (!range) {
    const ticks = { callback: (index: number) => labels[index]!.slice(0, 16) };
    return { min: -0.5, max: labels.length - 0.5, ticks, ...ticksAt([...labels.keys()]) };
  }
  const { least, most, isLog } = range;
  const axis = { min: least, max: most, ticks: { maxRotation: 0, maxTicksLimit: 7, callback: numberText } };
  if (!isLog) return axis;
  // The library's own marks on a log axis run into each other.
  const first = Math.ceil(Math.log10(least));
  const powers = Array.from({ length: Math.floor(Math.log10(most)) - first + 1 }, (_, i) => 10 ** (first + i));
  return {
    ...axis,
    type: "logarithmic",
    ...ticksAt(powers.length > 1 ? powers : [least, Math.sqrt(least * most), most]),
  };
}

function keyCard(page: SweepPage, axis: SweepPage["axes"][number]): HTMLElement {
  const { key, places, labels, range } = axis;
  // Trials with one choice stand side by side, so that none hides another.
  const offset = (trial: number) => (range ? 0 : 0.3 * (((trial * 0.618) % 1) - 0.5));
  const titleOf = ({ trial }: RankedTrial) =>
    `Trial ${trial}, with ${labels?.[places[trial]!]?.slice(0, 30) ?? numberText(places[trial]!)}`;
  const marks = () => scoreMarks(page, (trial) => places[trial]! + offset(trial), titleOf);
  return marksCard(key, range?.isLog ? "log scale" : "", page.isShare, keyAxis(axis), marks);
}

function sweepView(page: SweepPage, state: MarkedState, doubt: Doubt): Node[] {
  const { name, about, metric, trials, conclusion, isWithinNoise, table, axes } = page;
  const measures = new Set(trials.flatMap(({ measure }) => measure ?? []));
  const failures = trials
    .filter(({ status }) => status === "failed")
    .map(({ trial, note }) =>
      tagged(trial, element("li", "card finding", element("h3", "warn", `Trial ${trial}`), note)),
    );
  const curves = [...measures].map((measure) => curvesCard(page, measure));
  return [
    headerOf(name, about, state, doubt),
    element(
      "main",
      "",
      section(
        "Search",
        "on validation problems only",
        element("p", isWithinNoise ? "card finding" : "card", conclusion),
        element("div", "grid fit", trialsCard(page), ...curves),
      ),
      section(
        "Keys",
        `validation ${metric} by each`,
        element("div", "grid", ...axes.map((axis) => keyCard(page, axis))),
      ),
      section("Ranking", "a stopped trial shows its best check", tableCard(table)),
      failures.length > 0 && section("Failures", "", element("ul", "stack", ...failures)),
    ),
  ];
}

await showPage(sweepView);
