/** The tasks of `eval` that have their own data, options and summary. */
import type { Option } from "commander";
import type { ModelSubject } from "../chat/subject.js";
import type { EvaluateSettings } from "../run/commands/evaluate.js";
import type { Observer } from "../support/observer.js";
import { bfcl } from "./bfcl.js";
import { gaia } from "./gaia.js";

export interface BenchmarkRequest {
  subject: ModelSubject | { predictions: string };
  /** What a table calls the subject. */
  name: string;
  data: string | undefined;
  /** Only what `--config`, `--set` and the flags for limits and the device have set. */
  settings: EvaluateSettings;
  out: string;
  observer: Observer;
}

export interface Benchmark<Own = object> {
  /** Flags that no other task takes. */
  options: Option[];
  /** Returns the result as text for people. `own` holds the values of those flags. */
  run(request: BenchmarkRequest, own: Own): Promise<string>;
}

export const BENCHMARKS: Record<string, Benchmark> = { bfcl, gaia };
