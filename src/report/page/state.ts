/** Whether the work behind a page goes on, or how it ended, and what the page says of that. */

/** A process that is at work marks its page this often. */
export const BEAT_SECONDS = 10;
/** A page that has not been marked for so long no longer says that the work goes on. */
export const SILENT_SECONDS = 60;

/** `lost` is an end of which the process left no word, and `unfinished` one of which nothing is known. */
export const WORK_STATES = ["running", "finished", "stopped", "failed", "lost", "unfinished"] as const;

export interface Resume {
  text: string;
  /** For a POSIX shell. */
  command?: string;
}

export interface Status {
  state: (typeof WORK_STATES)[number];
  /** The error, or what stopped the work. */
  reason?: string;
  resume?: Resume;
}

export interface PageState extends Status {
  /** Where the work is, such as `grpo, step 12`. Of finished work, all that is said of it. */
  progress: string;
  stages: { name: string; state: "done" | "begun" | "not run"; seconds?: number }[];
}

/** A state as a page holds it. */
export interface MarkedState extends PageState {
  /** When it was written, in milliseconds by the writer's clock. */
  at: number;
  /** What an open page shows to read its own file again. A page that nothing keeps current has none. */
  key?: string;
}

/** When an open page last read its file, and when the writer had last marked that, both by the reader's clock. */
export interface Hearing {
  readAt: number;
  heardAt: number;
}

/** The two clocks may differ, but a new mark was made between the last reading and this one. */
export function heardAgain(before: Hearing | undefined, newMark: number | undefined, now: number): Hearing {
  const heardAt = newMark === undefined ? before!.heardAt : Math.max(before?.readAt ?? -Infinity, newMark);
  return { readAt: now, heardAt: Math.min(heardAt, now) };
}

export const isSilent = ({ readAt, heardAt }: Hearing) => readAt - heardAt > 1000 * SILENT_SECONDS;

/** What an open page knows besides its file: that the marks have stopped, or that the file cannot be read again. */
export type Doubt = "silent" | "unreadable" | undefined;

export interface StatusView extends Pick<Status, "reason" | "resume"> {
  text: string;
  tone: "good" | "warn" | "bad";
  note?: string;
}

export const timeText = (time: number | string) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

const STATE_NAMES = { stopped: "Stopped", failed: "Failed", lost: "Killed", unfinished: "Unfinished" };
const UNREADABLE = "This page cannot read its own file again, so it is not being updated. Reload it to see the latest.";

export function statusView({ state, progress, reason, resume, at, key }: MarkedState, doubt?: Doubt): StatusView {
  const named = (name: string) => (progress ? `${name}: ${progress}` : name);
  if (state === "finished") return { text: progress, tone: "good" };
  if (state !== "running") {
    const note =
      state === "lost"
        ? "The process ended and left no word. It crashed or was killed, as when memory runs out, or its machine went down."
        : undefined;
    const tone = state === "failed" || state === "lost" ? "bad" : "warn";
    return { text: named(STATE_NAMES[state]), tone, note, reason, resume };
  }
  if (!key || doubt === "unreadable") {
    const note = key ? UNREADABLE : "This page is a copy, which is not updated.";
    return { text: named("Running when written"), tone: "warn", note };
  }
  if (!doubt) return { text: named("Running"), tone: "warn" };
  const note =
    `Nothing has been heard from the process since ${timeText(at)}. It was killed or suspended, or its machine went ` +
    "down, unless this file is a copy.";
  return { text: named("Not responding"), tone: "bad", note, resume };
}
