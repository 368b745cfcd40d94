/** Where a device's time went. */
export interface Profile {
  /** How long the device was open. What the ops leave of it went to files, text, rewards and transfers. */
  seconds: number;
  /** The seconds of each op, by phase. */
  phases: Record<string, Record<string, number>>;
}

export interface Progress {
  /** What is being done. Reports with one label belong to one bar. */
  label: string;
  done: number;
  total: number;
  unit: "steps" | "problems" | "bytes";
}

/** Follows a job. The library itself prints nothing. */
export interface Observer {
  info?(message: string): void;
  warn?(message: string): void;
  progress?(progress: Progress): void;
  /** If present, every op is timed, and this is called as the device closes. */
  profile?(profile: Profile): void;
}

/** An `onProgress` for downloads. */
export function downloadProgress(observer: Observer, what: string) {
  return ({ file = what, received, total }: { file?: string; received: number; total?: number }): void => {
    // A small file is there before anyone has read its line.
    if (total && total > 2 ** 20)
      observer.progress?.({ label: `download ${file}`, done: received, total, unit: "bytes" });
  };
}

/** An `onProgress` for evaluations. */
export function problemProgress(observer: Observer, label: string) {
  return (done: number, total: number): void => observer.progress?.({ label, done, total, unit: "problems" });
}
