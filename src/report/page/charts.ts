/** Draws charts with Chart.js, in the style sheet's colours. */
import type { ChartConfiguration, ChartDataset, Chart as ChartJs, Plugin, ScaleOptions } from "chart.js";
import { largest, mean } from "../../support/numbers.js";
import type { Curve, Point, Series } from "./data.js";
import { element, muted, numberText, percentText } from "./dom.js";

/** The library comes before the page's own code, as a global. */
declare const Chart: typeof ChartJs;

type Configuration = ChartConfiguration<"line", Point[]> | ChartConfiguration<"bar", (number | null)[]>;

const plots: { canvas: HTMLCanvasElement; configure: () => Configuration }[] = [];

/** A variable of the style sheet, as `#rrggbb`. */
export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

const seriesColour = (index: number) => `series-${index % 5}`;

export function chartCard(title: string, note: string, size: string, configure: () => Configuration): HTMLElement {
  const canvas = Object.assign(element("canvas", ""), { role: "img", ariaLabel: `${title}: ${note}` });
  plots.push({ canvas, configure });
  const caption = element("figcaption", "row", element("h3", "", title), muted(note));
  return element("figure", "card", caption, element("div", size, canvas));
}

/** Draws every chart, once its card is in the page, and again when the colour scheme changes. */
export function drawCharts(): void {
  const { defaults } = Chart;
  Object.assign(defaults, {
    color: colour("muted"),
    borderColor: colour("line"),
    animation: false,
    maintainAspectRatio: false,
  });
  Object.assign(defaults.font, { family: getComputedStyle(document.body).fontFamily, size: 11 });
  Object.assign(defaults.plugins.legend, { position: "top", align: "end" });
  Object.assign(defaults.plugins.legend.labels, { boxWidth: 9, boxHeight: 9, padding: 8 });
  for (const { canvas, configure } of plots) {
    Chart.getChart(canvas)?.destroy();
    new Chart(canvas, configure() as ChartConfiguration);
  }
}

export function valueAxis(isShare = false) {
  const tick = (value: number | string) =>
    isShare ? `${numberText(100 * Number(value))}%` : numberText(Number(value));
  return {
    beginAtZero: true,
    border: { display: false },
    grid: { color: colour("line") },
    ticks: { maxTicksLimit: 6, callback: tick },
  } satisfies ScaleOptions<"linear">;
}

/** How many neighbours on each side a point is averaged with. A short series is left as it is. */
const reachOf = (points: readonly Point[]) => Math.min(Math.floor(points.length / 12), 5);

export function isSmoothed({ series }: Curve): boolean {
  return series.some(({ points }) => reachOf(points) > 0);
}

function smoothed(points: readonly Point[]): Point[] {
  const reach = reachOf(points);
  return points.map(({ x }, i) => ({
    x,
    y: mean(points.slice(Math.max(0, i - reach), i + reach + 1).map(({ y }) => y)),
  }));
}

type Line = ChartDataset<"line", Point[]>;

/** A bold line, over each step's value or the range of the steps. Only the bold one has a label. */
function linesOf({ label, points, isChecks }: Series, hue: string): Line[] {
  const dots = isChecks || points.length === 1 ? 3.5 : 0;
  const bold = {
    label,
    borderColor: hue,
    backgroundColor: hue,
    borderWidth: 2,
    pointRadius: points.length > 40 ? 0 : dots,
  };
  if (isChecks) return [{ ...bold, data: points, borderWidth: 1.5, order: -1 }];
  const faint = { borderColor: `${hue}48`, backgroundColor: `${hue}26`, pointRadius: 0, pointHoverRadius: 0 };
  if (points[0]?.low === undefined) {
    return [
      { ...bold, data: smoothed(points) },
      { ...faint, data: points, borderWidth: 1 },
    ];
  }
  const edge = (end: "low" | "high") => points.map((point) => ({ x: point.x, y: point[end]! }));
  return [
    { ...bold, data: smoothed(points) },
    { ...faint, data: edge("low"), borderWidth: 0 },
    { ...faint, data: edge("high"), borderWidth: 0, fill: "-1" },
  ];
}

export function curveCard({ title, note, isShare, series }: Curve, lastStep: number): HTMLElement {
  const format = isShare ? percentText : numberText;
  return chartCard(title, note, "plot", () => {
    const lines = series.flatMap((each, i) =>
      linesOf(each, colour(seriesColour(i))).map((line) => ({ line, of: each })),
    );
    /** A tooltip gives what was measured, and not the smoothed line. */
    const measured = ({ datasetIndex, dataIndex }: { datasetIndex: number; dataIndex: number }) => {
      const { label, points } = lines[datasetIndex]!.of;
      const { y, low, high } = points[dataIndex]!;
      return `${label}: ${format(y)}${low === undefined ? "" : ` (${format(low)} to ${format(high!)})`}`;
    };
    return {
      type: "line",
      data: { datasets: lines.map(({ line }) => line) },
      options: {
        parsing: false,
        clip: false,
        interaction: { mode: "nearest", axis: "x", intersect: false },
        scales: {
          x: {
            type: "linear",
            min: 0,
            max: lastStep,
            grid: { display: false },
            ticks: { precision: 0, maxTicksLimit: 7, maxRotation: 0, includeBounds: false },
          },
          y: valueAxis(isShare),
        },
        plugins: {
          legend: {
            display: series.length > 1,
            labels: { filter: ({ text }) => Boolean(text) },
            onClick: (_, { datasetIndex }, { chart }) => {
              const isShown = chart.isDatasetVisible(datasetIndex!);
              for (const [i, { of }] of lines.entries())
                if (of === lines[datasetIndex!]!.of) chart.setDatasetVisibility(i, !isShown);
              chart.update();
            },
          },
          tooltip: {
            filter: ({ dataset }) => Boolean(dataset.label),
            callbacks: { title: ([item]) => item && `Step ${Math.round(item.parsed.x!)}`, label: measured },
          },
        },
      },
    };
  });
}

export interface Bars {
  label: string;
  /** The name of a variable of the style sheet. */
  colour: string;
  values: (number | null)[];
  intervals?: (readonly [number, number] | null)[];
}

/** Draws each bar's interval as a line through its end. */
function whiskers(bars: readonly Bars[]): Plugin<"bar"> {
  return {
    id: "whiskers",
    afterDatasetsDraw(chart) {
      const { ctx, scales } = chart;
      ctx.save();
      ctx.fillStyle = `${colour("text")}a0`;
      for (const [b, { intervals = [] }] of bars.entries()) {
        for (const [i, interval] of intervals.entries()) {
          if (!interval || !chart.isDatasetVisible(b)) continue;
          const [bottom, top] = interval.map((end) => scales.y!.getPixelForValue(end));
          ctx.fillRect(chart.getDatasetMeta(b).data[i]!.x - 0.6, top!, 1.2, bottom! - top!);
        }
      }
      ctx.restore();
    },
  };
}

/** What both kinds of bar chart share. `names` are those of the groups of bars. */
function barChart(names: readonly string[], bars: readonly Bars[], format: (value: number | null) => string) {
  const measured = ({ datasetIndex, dataIndex }: { datasetIndex: number; dataIndex: number }) => {
    const { label, values, intervals } = bars[datasetIndex]!;
    const range = intervals?.[dataIndex]?.map(format).join(" to ");
    return `${label}: ${format(values[dataIndex] ?? null)}${range ? ` (${range})` : ""}`;
  };
  const title = ([item]: { dataIndex: number }[]) => item && names[item.dataIndex];
  const datasets = bars.map((each) => ({
    label: each.label,
    data: each.values,
    backgroundColor: colour(each.colour),
    borderRadius: 3,
    maxBarThickness: 44,
  }));
  return { datasets, plugins: { tooltip: { callbacks: { title, label: measured } } } };
}

/** Counts, as bars that lie beside their names. */
export function countsCard(title: string, note: string, names: string[], bars: Bars[]): HTMLElement {
  return chartCard(title, note, "plot tall", () => {
    const { datasets, plugins } = barChart(names, bars, numberText);
    const scales = {
      x: { ...valueAxis(), ticks: { precision: 0, maxTicksLimit: 6 } },
      y: { grid: { display: false } },
    };
    const interaction = { mode: "index", axis: "y", intersect: false } as const;
    return {
      type: "bar",
      data: { labels: names, datasets },
      options: { indexAxis: "y", interaction, scales, plugins },
    };
  });
}

/** Shares with their intervals, as upright bars. A group's label has a line for each of its parts. */
export function sharesCard(title: string, note: string, labels: string[][], bars: Bars[]): HTMLElement {
  const tops = bars.flatMap(({ intervals = [] }) => intervals.map((interval) => interval?.[1] ?? 0));
  return chartCard(title, note, "plot tall", () => {
    const { datasets, plugins } = barChart(
      labels.map((parts) => parts.join(", ")),
      bars,
      percentText,
    );
    const scales = {
      x: { grid: { display: false }, ticks: { maxRotation: 0 } },
      y: { ...valueAxis(true), suggestedMax: largest(tops) },
    };
    const interaction = { mode: "index", intersect: false } as const;
    return {
      type: "bar",
      data: { labels, datasets },
      options: { interaction, scales, plugins },
      plugins: [whiskers(bars)],
    };
  });
}
