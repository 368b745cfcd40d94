/** Which of a run's policies is exported, and what an export says of it. The last stage and the command share this. */
import type { Problem } from "../../data/problem.js";
import { fenced } from "../../export/card.js";
import type { Observer } from "../../support/observer.js";
import type { Task } from "../../tasks/task.js";
import { describePolicy, formatScore, type Policy, type Results, trainedPolicies } from "../folder/results.js";

function isValidated(results: Results): boolean {
  return trainedPolicies(results).every((policy) => results.validation[policy] !== undefined);
}

/** The best on validation data, and of equals the later. Until all have a score, the latest. */
export function bestPolicy(results: Results): Policy {
  const { validation } = results;
  const candidates = trainedPolicies(results);
  if (!isValidated(results)) return candidates.at(-1)!;
  return candidates.reduce((best, policy) => (validation[policy]! >= validation[best]! ? policy : best));
}

export function stepOf(results: Results, policy: Policy): number | null {
  return policy === "base" ? null : results[policy]!.chosen_step;
}

/** The system message of every training problem. Rows with different ones of their own leave the export with none. */
export function sharedSystem(task: Task, problems: readonly Problem[]): string | null {
  const firsts = problems.map((problem) => task.messages(problem)[0]!);
  const systems = new Set(firsts.map(({ role, content }) => (role === "system" ? content : null)));
  return systems.size === 1 ? [...systems][0]! : null;
}

/** The first paragraphs of a model card. `template` is the run's `prompt.template`. */
export function aboutPolicy(results: Results, policy: Policy, template: string): string {
  const isBest = isValidated(results) && bestPolicy(results) === policy;
  const test = results.test[policy];
  const sentences = [
    `This is ${describePolicy(policy, stepOf(results, policy))}${isBest ? ", the best of its run on validation data" : ""}.`,
    test &&
      `In its run, its ${test.metric} on ${test.total} test problems was ${formatScore(test.metric, test.score)}.`,
  ];
  const form =
    template === "{{question}}" ? "" : `\n\nIt was trained on user messages of this form:\n\n${fenced(template)}`;
  return sentences.filter(Boolean).join(" ") + form;
}

/** An `onProgress` for an export, which `signal` stops. */
export function exportProgress(observer: Observer, format: string, signal?: AbortSignal) {
  return (done: number, total: number): void => {
    signal?.throwIfAborted();
    // A small model is written before anyone has read its line.
    if (total > 2 ** 24) observer.progress?.({ label: `merge for ${format}`, done, total, unit: "bytes" });
  };
}
