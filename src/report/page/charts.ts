/** Draws charts with Chart.js, in the style sheet's colours. */
import type { ChartConfiguration, ChartDataset, Chart as ChartJs, Plugin, ScaleOptions, TooltipItem } from "chart.js";
import { largest, mean } from "../../support/numbers.js";
import { keyboardFrame, readAgain } from "./chart-keys.js";
import type { Curve, Point, Series } from "./data.js";
import { element, muted, numberText, percentText, tagged } from "./dom.js";
import { pointReading, type Reading } from "./readings.js";

/** The library comes before the page's own code, as a global. */
declare const Chart: typeof ChartJs;

type Configuration = ChartConfiguration<"line", Point[]> | ChartConfiguration<"bar", (number | null)[]>;

/** Datasets of one label are one series, which the legend names once. Those with readings hold what was measured. */
export type Line = ChartDataset<"line", Point[]> & { readings?: Reading[] };

/** What draws each chart, by the key of its canvas. */
const plots = new Map<string, () => Configuration>();

/** A variable of the style sheet, as `#rrggbb`. */
export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

const seriesColour = (index: number) => `series-${index % 5}`;

/** `scope` tells it from another chart of the same title and note. */
export function chartCard(title: string, note: string, size: string, configure: () => Configuration, scope = "") {
  const key = [scope, title, note].join();
  const canvas = Object.assign(element("canvas", ""), { role: "img", ariaLabel: `${title}: ${note}` });
  plots.set(key, configure);
  const caption = element("figcaption", "row", element("h3", "", title), muted(note));
  return tagged(key, element("figure", "card", caption, keyboardFrame(title, size, tagged(key, canvas))));
}

function setChartDefaults(): void {
  const { defaults } = Chart;
  const { legend, tooltip } = defaults.plugins;
  Object.assign(defaults, {
    color: colour("muted"),
    borderColor: colour("line"),
    animation: false,
    maintainAspectRatio: false,
  });
  Object.assign(defaults.font, { family: getComputedStyle(document.body).fontFamily, size: 11 });
  Object.assign(legend, { position: "top", align: "end" });
  Object.assign(legend.labels, { boxWidth: 9, boxHeight: 9, padding: 8 });
  legend.labels.filter = ({ text, datasetIndex }, { datasets }) =>
    datasets.findIndex(({ label }) => label === text) === datasetIndex;
  legend.onClick = (_, { text, hidden }, { chart }) => {
    for (const dataset of chart.data.datasets) if (dataset.label === text) dataset.hidden = !hidden;
    chart.update();
  };
  const readingAt = ({ dataset, dataIndex }: TooltipItem<"line">) => (dataset as Line).readings?.[dataIndex];
  Object.assign(tooltip, { filter: readingAt });
  Object.assign(tooltip.callbacks, {
    title: ([item]: TooltipItem<"line">[]) => item && readingAt(item)!.title,
    label(item: TooltipItem<"line">) {
      const { title, text } = readingAt(item)!;
      const [first] = item.chart.tooltip!.getActiveElements().flatMap(({ datasetIndex, index }) => {
        return (item.chart.data.datasets[datasetIndex] as Line).readings?.[index] ?? [];
      });
      // Points at one place may be of different steps, or of different trials.
      return title === first?.title ? text : `${title}: ${text}`;
    },
  });
}

/** Draws every chart that is in the page. One that is drawn already keeps its hidden series and the point being read. */
export function drawCharts(): void {
  setChartDefaults();
  for (const chart of Object.values(Chart.instances)) if (!chart.canvas.isConnected) chart.destroy();
  for (const canvas of document.querySelectorAll("canvas")) {
    const configuration = plots.get(canvas.dataset.key!)!() as ChartConfiguration;
    const chart = Chart.getChart(canvas);
    if (!chart) {
      new Chart(canvas, configuration);
      continue;
    }
    const hidden = chart.data.datasets.filter((dataset) => dataset.hidden).map(({ label }) => label);
    for (const dataset of configuration.data.datasets) dataset.hidden = hidden.includes(dataset.label);
    chart.tooltip!.setActiveElements([], { x: 0, y: 0 });
    Object.assign(chart, { data: configuration.data, options: configuration.options }).update();
    readAgain(canvas);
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

/** A bold line, over each step's value or the range of the steps. The readings are not of the bold one. */
function linesOf({ label, points, isChecks }: Series, hue: string, format: (value: number) => string): Line[] {
  const dots = isChecks || points.length === 1 ? 3.5 : 0;
  const bold = {
    label,
    borderColor: hue,
    backgroundColor: hue,
    borderWidth: 2,
    pointRadius: points.length > 40 ? 0 : dots,
  };
  const measured = { data: points, readings: points.map((point) => pointReading(label, point, format)) };
  if (isChecks) return [{ ...bold, ...measured, borderWidth: 1.5, order: -1 }];
  const faint = { label, borderColor: `${hue}48`, backgroundColor: `${hue}26`, pointRadius: 0 };
  const hasRanges = points[0]?.low !== undefined;
  const edge = (end: "low" | "high") => {
    const data = points.map((point) => ({ x: point.x, y: point[end]! }));
    return { ...faint, data, borderWidth: 0, pointHoverRadius: 0 };
  };
  return [
    { ...bold, data: smoothed(points), pointHoverRadius: 0 },
    { ...faint, ...measured, borderWidth: hasRanges ? 0 : 1, pointBackgroundColor: hue },
    ...(hasRanges ? [edge("low"), { ...edge("high"), fill: "-1" }] : []),
  ];
}

export function curveCard({ stage, title, note, isShare, series }: Curve, lastStep: number): HTMLElement {
  const format = isShare ? percentText : numberText;
  const configure = (): Configuration => ({
    type: "line",
    data: { datasets: series.flatMap((each, i) => linesOf(each, colour(seriesColour(i)), format)) },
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
      plugins: { legend: { display: series.length > 1 } },
    },
  });
  return chartCard(title, note, "plot", configure, stage);
}

export interface Bars {
  label: string;
  /** The name of a variable of the style sheet. */
  colour: string;
  values: (number | null)[];
  intervals?: (readonly [number, number] | null)[];
}

/** Draws each bar's interval as a line through its end. */
const WHISKERS: Plugin<"bar"> = {
  id: "whiskers",
  afterDatasetsDraw(chart) {
    const { ctx, scales, data } = chart;
    ctx.save();
    ctx.fillStyle = `${colour("text")}a0`;
    for (const [b, { intervals = [] }] of (data.datasets as Pick<Bars, "intervals">[]).entries()) {
      for (const [i, interval] of intervals.entries()) {
        if (!interval || !chart.isDatasetVisible(b)) continue;
        const [bottom, top] = interval.map((end) => scales.y!.getPixelForValue(end));
        ctx.fillRect(chart.getDatasetMeta(b).data[i]!.x - 0.6, top!, 1.2, bottom! - top!);
      }
    }
    ctx.restore();
  },
};

/** `names` are those of the groups of bars. */
function barDatasets(names: readonly string[], bars: readonly Bars[], format: (value: number | null) => string) {
  return bars.map(({ label, colour: hue, values, intervals }) => ({
    label,
    data: values,
    intervals,
    readings: values.map((value, i): Reading => {
      const range = intervals?.[i]?.map(format).join(" to ");
      return { title: names[i]!, text: `${label}: ${format(value)}${range ? `, 95% interval ${range}` : ""}` };
    }),
    backgroundColor: colour(hue),
    borderRadius: 3,
    maxBarThickness: 44,
  }));
}

/** Counts, as bars that lie beside their names. */
export function countsCard(title: string, note: string, names: string[], bars: Bars[]): HTMLElement {
  return chartCard(title, note, "plot tall", () => {
    const datasets = barDatasets(names, bars, numberText);
    const scales = {
      x: { ...valueAxis(), ticks: { precision: 0, maxTicksLimit: 6 } },
      y: { grid: { display: false } },
    };
    const interaction = { mode: "index", axis: "y", intersect: false } as const;
    return {
      type: "bar",
      data: { labels: names, datasets },
      options: { indexAxis: "y", interaction, scales },
    };
  });
}

/** Shares with their intervals, as upright bars. A group's label has a line for each of its parts. */
export function sharesCard(title: string, note: string, labels: string[][], bars: Bars[]): HTMLElement {
  const tops = bars.flatMap(({ intervals = [] }) => intervals.map((interval) => interval?.[1] ?? 0));
  return chartCard(title, note, "plot tall", () => {
    const datasets = barDatasets(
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
      options: { interaction, scales },
      plugins: [WHISKERS],
    };
  });
}
