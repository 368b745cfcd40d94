/** `--profile`: a table of where the time went. */
import { sum } from "../support/numbers.js";
import type { Observer, Profile } from "../support/observer.js";
import type { Display } from "./display.js";
import { table } from "./tables.js";

function profileText({ seconds: total, phases }: Profile): string {
  const row = (name: string, seconds: number) => [
    name,
    seconds.toFixed(3).padStart(9),
    `${((100 * seconds) / total).toFixed(1)}%`.padStart(6),
  ];
  const secondsOf = (ops: Record<string, number>) => sum(Object.values(ops));
  return table([
    ["phase and op", "  seconds", " share"],
    ...Object.entries(phases).flatMap(([phase, ops]) => [
      row(phase, secondsOf(ops)),
      ...Object.entries(ops)
        .sort(([, a], [, b]) => b - a)
        .map(([op, seconds]) => row(`  ${op}`, seconds)),
    ]),
    row("outside kernels", total - sum(Object.values(phases).map(secondsOf))),
    row("total", total),
  ]);
}

/** The display, which also shows a profile if one `isAsked` for. */
export function withProfile(display: Display, isAsked = false): Observer {
  if (!isAsked) return display;
  return {
    info: (message) => display.info(message),
    warn: (message) => display.warn(message),
    progress: (progress) => display.progress(progress),
    profile: (profile) => display.info(profileText(profile)),
  };
}
