/** Progress and messages on standard error: a bar on a terminal, and plain lines elsewhere. */

import { clearLine, cursorTo } from "node:readline";
import { mask } from "../support/masking.js";
import { formatBytes } from "../support/numbers.js";
import type { Observer, Progress } from "../support/observer.js";
import { formatDuration, stopwatch } from "../support/time.js";

const BAR_WIDTH = 16;
const SECONDS_BETWEEN = { terminal: 0.1, plain: 15 };

/** Text from data or a model must not steer the terminal, nor show a key. */
export function printable(text: string): string {
  return mask(text).replace(/[^\P{Cc}\n\t]/gu, "\uFFFD");
}

interface Task {
  seconds: () => number;
  /** What a resumed task had done before. */
  first: number;
  shownAt: number;
  /** Redraws the bar while no report comes. */
  timer?: NodeJS.Timeout;
}

function pace({ done, total, unit }: Progress, first: number, seconds: number): string {
  const count = unit === "bytes" ? `${formatBytes(done)} of ${formatBytes(total)}` : `${done}/${total} ${unit}`;
  // Problems are solved many at a time, so the first few to finish say little about the rest.
  const isKnown = done > first && seconds > 0 && (unit !== "problems" || done - first >= Math.min(total / 4, 64));
  if (!isKnown) return `${count}, ${formatDuration(seconds)} so far`;
  const perSecond = (done - first) / seconds;
  const inUnits = perSecond >= 1 ? `${perSecond.toFixed(1)}/s` : `${(1 / perSecond).toFixed(1)} s each`;
  const time = done < total ? `${formatDuration((total - done) / perSecond)} left` : `in ${formatDuration(seconds)}`;
  return `${count}, ${unit === "bytes" ? `${formatBytes(perSecond)}/s` : inUnits}, ${time}`;
}

export class Display implements Observer {
  readonly #tasks = new Map<string, Task>();
  /** The task that reported last. It has the bar. */
  #current: Task | undefined;
  /** The bar on the terminal's last line. */
  #bar = "";

  constructor(readonly stream: NodeJS.WriteStream) {}

  info(message: string): void {
    this.#draw(`${printable(message)}\n`, this.#bar);
  }

  warn(message: string): void {
    this.info(`warning: ${message}`);
  }

  progress(progress: Progress): void {
    const { done, total } = progress;
    const label = printable(progress.label);
    const task = this.#tasks.get(label) ?? {
      seconds: stopwatch(),
      first: done,
      shownAt: this.#isTerminal ? -Infinity : 0,
    };
    this.#tasks.set(label, task);
    clearTimeout(this.#current?.timer);
    this.#current = task;
    const seconds = task.seconds();
    if (done >= total) {
      this.#tasks.delete(label);
      this.#draw(`${label}: ${pace(progress, task.first, seconds)}\n`, "");
      return;
    }
    if (this.#isTerminal && progress.unit !== "steps")
      task.timer = setTimeout(() => this.progress(progress), 1000).unref();
    if (seconds - task.shownAt < SECONDS_BETWEEN[this.#isTerminal ? "terminal" : "plain"]) return;
    task.shownAt = seconds;
    const bar = "█".repeat(Math.floor((BAR_WIDTH * done) / total)).padEnd(BAR_WIDTH, "░");
    if (this.#isTerminal) this.#draw("", `${label} ${bar} ${pace(progress, task.first, seconds)}`);
    else this.info(`${label}: ${pace(progress, task.first, seconds)}`);
  }

  close(): void {
    clearTimeout(this.#current?.timer);
    this.#draw("", "");
  }

  get #isTerminal(): boolean {
    return this.stream.isTTY && process.env.TERM !== "dumb";
  }

  #draw(lines: string, bar: string): void {
    if (this.#bar) {
      cursorTo(this.stream, 0);
      clearLine(this.stream, 0);
    }
    this.#bar = bar;
    this.stream.write(lines + bar.slice(0, (this.stream.columns || 80) - 1));
  }
}
