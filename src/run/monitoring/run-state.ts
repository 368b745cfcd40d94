/** Whether a run is going on or how it ended, as `status.json` keeps it and as its page shows it. */
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { type PageState, type Status, WORK_STATES } from "../../report/page/state.js";
import { startAgain } from "../../report/presence.js";
import { jsonText } from "../../support/files.js";
import { isHeld, isHolderSuspended } from "../../support/lock.js";
import { masked } from "../../support/masking.js";
import { LOCK } from "../../support/own-files.js";
import { RUN_FILES } from "../../support/run-layout.js";
import { type Stage, stagesWith, TRAINING_STAGES } from "../../train/stages.js";
import type { Config } from "../config/config.js";
import { certainTraining, usualTraining } from "../default-stages.js";
import type { Results } from "../folder/results.js";

const storedStatus = z.object({
  state: z.enum(WORK_STATES),
  reason: z.string().optional(),
  resume: z.object({ text: z.string(), command: z.string().optional() }).optional(),
});

function unexplained(): Status {
  return { state: "unfinished", resume: { text: `${startAgain().text} Any error is in ${RUN_FILES.log}.` } };
}

function storedIn(dir: string): Status | undefined {
  try {
    return storedStatus.parse(JSON.parse(readFileSync(join(dir, RUN_FILES.status), "utf8")));
  } catch {
    return undefined;
  }
}

/** It is written in place and at once, so that it works on a full disk and as the process exits. It never throws. */
export function storeStatus(dir: string, status: Status): void {
  const path = join(dir, RUN_FILES.status);
  try {
    const isUsers = existsSync(path) && statSync(path).size > 0 && !storedIn(dir);
    if (!isUsers) writeFileSync(path, jsonText(masked(status)));
  } catch {}
}

/** The status of the run in `dir`, seen from outside. A run of an earlier version has stored none. */
export function statusIn(dir: string): Status {
  const stored = storedIn(dir);
  if (stored && stored.state !== "running") return stored;
  const lock = join(dir, LOCK);
  if (isHolderSuspended(lock))
    return { state: "stopped", reason: "The process is suspended, as by Ctrl-Z. It goes on after fg or SIGCONT." };
  if (isHeld(lock)) return { ...stored, state: "running" };
  return stored ? { ...stored, state: "lost" } : { state: "finished" };
}

/** The stages that a run has, or would have by default. */
function pipelineOf({ stages, unfinished }: Results, config: Config): Stage[] {
  const begun = TRAINING_STAGES.filter((stage) => stages[stage] || unfinished?.stage === stage);
  return stagesWith([...usualTraining(config), ...begun]);
}

function finishedText(results: Results, config: Config): string {
  const { stages } = results;
  const done = Object.keys(stages).length;
  const [all, least] = [pipelineOf(results, config), stagesWith(certainTraining(config))];
  const isFinished = [all, least].some((list) => done === list.length && list.every((stage) => stages[stage]));
  return isFinished ? "Finished" : `${done} of ${all.length} stages run`;
}

/** `lastSteps` has the last step of each stage that has taken one. */
export function pageStateOf(
  results: Results,
  config: Config,
  given: Status,
  lastSteps: Partial<Record<string, number>>,
): PageState {
  const { stages, unfinished } = results;
  // The last process may have been asked only for stages that were done.
  const status = given.state === "finished" && unfinished ? unexplained() : given;
  const step = unfinished && lastSteps[unfinished.stage];
  const place = unfinished ? `${unfinished.stage}${step ? `, step ${step}` : ""}` : "";
  return {
    ...status,
    progress: status.state === "finished" ? finishedText(results, config) : place,
    stages: pipelineOf(results, config).map((name) => {
      if (stages[name]) return { name, state: "done", seconds: stages[name].seconds };
      return { name, state: unfinished?.stage === name ? "begun" : "not run" };
    }),
  };
}
