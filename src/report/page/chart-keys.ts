/** Lets the keyboard read a chart, point by point. Each point shows as it does under the mouse, and is also spoken. */
import type { Chart as ChartJs } from "chart.js";
import { element } from "./dom.js";
import { isMoveKey, type Stop, stopAfter, stopsOf } from "./readings.js";

declare const Chart: typeof ChartJs;

const lastStops = new WeakMap<HTMLCanvasElement, Stop>();

function showStop(canvas: HTMLCanvasElement, stop: Stop | undefined): void {
  const chart = Chart.getChart(canvas)!;
  chart.setActiveElements(stop?.points ?? []);
  chart.tooltip!.setActiveElements(stop?.points ?? [], { x: 0, y: 0 });
  chart.render();
  const [spoken, text] = [canvas.nextElementSibling!, stop ? `${stop.title}. ${stop.texts.join(". ")}` : ""];
  if (spoken.textContent !== text) spoken.textContent = text;
}

function moveStop(canvas: HTMLCanvasElement, key?: string): void {
  const shown = Chart.getChart(canvas)!.data.datasets.map((dataset) => (dataset.hidden ? { data: [] } : dataset));
  const stop = stopAfter(stopsOf(shown), lastStops.get(canvas), key);
  if (stop) lastStops.set(canvas, stop);
  showStop(canvas, stop);
}

/** Shows the point that was being read, after the chart has changed. */
export function readAgain(canvas: HTMLCanvasElement): void {
  if (canvas.nextElementSibling!.textContent) moveStop(canvas);
}

/** The box around a chart's canvas, which takes the focus. */
export function keyboardFrame(title: string, className: string, canvas: HTMLCanvasElement): HTMLElement {
  // An update hands these functions to the box that is in the page already, with its own canvas.
  const boxOf = ({ currentTarget }: Event) => currentTarget as HTMLElement;
  const canvasOf = (event: Event) => boxOf(event).querySelector("canvas")!;
  const spoken = Object.assign(element("span", "spoken"), { ariaLive: "polite" });
  return Object.assign(element("div", className, canvas, spoken), {
    tabIndex: 0,
    role: "application",
    ariaLabel: `Values of ${title}. The arrow keys move from point to point.`,
    onfocus: (event: Event) => boxOf(event).matches(":focus-visible") && moveStop(canvasOf(event)),
    onblur: (event: Event) => showStop(canvasOf(event), undefined),
    onkeydown(event: KeyboardEvent) {
      if (!isMoveKey(event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      moveStop(canvasOf(event), event.key);
    },
  });
}
