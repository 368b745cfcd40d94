/** Passes what a job reports on to its caller. */
import type { Observer } from "../../support/observer.js";
import { stopwatch } from "../../support/time.js";

/** A client's time limit may start again at each notification, so the last one is repeated. */
const REPEAT_SECONDS = 5;
const SECONDS_BETWEEN = 0.25;

export interface Reporter {
  observer: Observer;
  /** What the job has warned of. */
  warnings: string[];
  close(): void;
}

/**
 * Tells `log` everything, and `notify` the news. A job has several bars and the protocol's number may only rise, so it
 * counts the notifications, and each message says how far the job is.
 */
export function openReporter(log: Observer, notify: (progress: number, message: string) => void): Reporter {
  const warnings: string[] = [];
  let count = 0;
  let last = { message: "Starting.", label: "", age: stopwatch() };
  const repeater = setInterval(() => send(last.message, last.label), 1000 * REPEAT_SECONDS);
  let isOpen = true;

  function send(message: string, label = ""): void {
    if (!isOpen) return;
    last = { message, label, age: stopwatch() };
    notify(++count, message);
  }

  const observer: Observer = {
    info(message) {
      log.info?.(message);
      send(message);
    },
    warn(message) {
      log.warn?.(message);
      warnings.push(message);
      send(`Warning: ${message}`);
    },
    progress(progress) {
      log.progress?.(progress);
      const { label, done, total, unit } = progress;
      const isNews = label !== last.label || done >= total || last.age() >= SECONDS_BETWEEN;
      if (isNews) send(`${label}: ${done}/${total} ${unit}`, label);
    },
  };
  const close = () => {
    isOpen = false;
    clearInterval(repeater);
  };
  return { observer, warnings, close };
}
