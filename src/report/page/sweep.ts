/** A sweep's page. It runs in the browser, linked with its imports by `../html.ts`. */
import type { ChartDataset, Scale, ScaleOptions } from "chart.js";
import { chartCard, colour, drawCharts, valueAxis } from "./charts.js";
import type { Point } from "./data.js";
import { element, muted, numberText, percentText, section, tableCard } from "./dom.js";
import type { RankedTrial, SweepPage } from "./sweep-data.js";

type Mark = Point & { trial: number };
type Marks = ChartDataset<"line", Mark[]>;

const KINDS = [
  { label: "best", hue: "series-1", holds: ({ rank }: RankedTrial) => rank === 1 },
  { label: "finished", hue: "series-0", holds: ({ rank }: RankedTrial) => rank !== null && rank > 1 },
  { label: "not finished", hue: "series-4", holds: ({ rank }: RankedTrial) => rank === null },
];

function marksCard(title: string, note: string, isShare: boolean, x: object, datasets: () => Marks[]): HTMLElement {
  const format = isShare ? percentText : numberText;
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
      plugins: {
        legend: {
          onClick: () => {},
          labels: {
            filter: ({ text, datasetIndex }, { datasets }) =>
              Boolean(text) && datasets.findIndex(({ label }) => label === text) === datasetIndex,
          },
        },
        tooltip: {
          callbacks: {
            title: () => "",
            label: ({ raw }) => `Trial ${(raw as Mark).trial}: ${format((raw as Mark).y)}`,
          },
        },
      },
    },
  }));
}

/** A dot for each trial's score, on a line from its worst seed to its best. */
function scoreMarks(trials: readonly RankedTrial[], xOf: (trial: number) => number): Marks[] {
  return KINDS.flatMap(({ label, hue, holds }): Marks[] => {
    const own = trials.filter((each) => holds(each) && each.score !== null);
    const style = { backgroundColor: colour(hue), borderColor: colour(hue) };
    const spreads = own
      .filter(({ scores }) => scores.length > 1)
      .map(({ trial, scores }) => scores.toSorted((a, b) => a - b).map((y) => ({ x: xOf(trial), y, trial })));
    const data = own.map(({ trial, score }) => ({ x: xOf(trial), y: score!, trial }));
    return [
      { ...style, label: label.replace("not finished", "stopped"), data, showLine: false, pointRadius: 4.5 },
      ...spreads.map((spread) => ({ ...style, data: spread, borderWidth: 1, pointRadius: 1.5 })),
    ];
  });
}

function trialsCard({ trials, isShare, metric }: SweepPage): HTMLElement {
  const last = Math.max(1, ...trials.map(({ trial }) => trial));
  const x = { min: 0.5, max: last + 0.5, ticks: { precision: 0, includeBounds: false } };
  return marksCard(`Validation ${metric}`, "by trial", isShare, x, () => scoreMarks(trials, (trial) => trial));
}

function curvesCard({ trials, isShare }: SweepPage, measure: string): HTMLElement {
  const x = { min: 0, ticks: { precision: 0, maxTicksLimit: 7 } };
  const curves = () =>
    KINDS.flatMap(({ label, hue, holds }) =>
      trials
        .filter((each) => holds(each) && each.measure === measure)
        .map(({ trial, checks, rank }) => ({
          label,
          data: checks.map(({ step, value }) => ({ x: step, y: value, trial })),
          backgroundColor: colour(hue),
          borderColor: colour(hue) + (rank === 1 ? "" : "80"),
          borderWidth: rank === 1 ? 2.5 : 1.2,
          pointRadius: 2.5,
        })),
    );
  return marksCard(`Validation ${measure}`, "by step, with the first seed", isShare && measure !== "loss", x, curves);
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

function keyCard({ trials, isShare }: SweepPage, axis: SweepPage["axes"][number]): HTMLElement {
  const { key, places, range } = axis;
  // Trials with one choice stand side by side, so that none hides another.
  const offset = (trial: number) => (range ? 0 : 0.3 * (((trial * 0.618) % 1) - 0.5));
  const marks = () => scoreMarks(trials, (trial) => places[trial]! + offset(trial));
  return marksCard(key, range?.isLog ? "log scale" : "", isShare, keyAxis(axis), marks);
}

function showSweep(page: SweepPage): void {
  const { name, about, metric, trials, conclusion, isWithinNoise, table, axes } = page;
  const measures = new Set(trials.flatMap(({ measure }) => measure ?? []));
  const failures = trials
    .filter(({ status }) => status === "failed")
    .map(({ trial, note }) => element("li", "card finding", element("h3", "warn", `Trial ${trial}`), note));
  const curves = [...measures].map((measure) => curvesCard(page, measure));
  document.title = `${name} · rl-train sweep`;
  document.body.append(
    element("header", "", element("h1", "", name), muted(about)),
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
  );
  drawCharts();
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawCharts);
}

showSweep(JSON.parse(document.getElementById("data")!.textContent));
