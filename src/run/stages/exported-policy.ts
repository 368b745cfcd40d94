/** Which of a run's policies is exported, and what an export says of it. The last stage and the command share this. */
import { basename } from "node:path";
import { describeTotal } from "../../eval/summary.js";
import { fenced } from "../../export/card.js";
import { oneLine } from "../../support/errors.js";
import { known, mean } from "../../support/numbers.js";
import type { Observer } from "../../support/observer.js";
import { pairedTest, SIGNIFICANCE } from "../../support/statistics.js";
import type { Config } from "../config/config.js";
import { describePolicy, formatScore, type Policy, type Results, trainedPolicies } from "../folder/results.js";

function isValidated(results: Results): boolean {
  return trainedPolicies(results).every((policy) => results.validation[policy] !== undefined);
}

/** The policies that score above `policy` on validation data. */
export function leadersOver(results: Results, policy: Policy): Policy[] {
  const { validation } = results;
  return isValidated(results) ? trainedPolicies(results).filter((each) => validation[each]! > validation[policy]!) : [];
}

/** Whether the lead of `a` is more than noise, by a one-sided paired test on the problems that both have a score for. */
function isSureLead({ validation_scores: scores }: Results, a: Policy, b: Policy): boolean {
  const pairs = (scores?.[a] ?? [])
    .map((score, i) => known([score, scores?.[b]?.[i]]))
    .filter((pair) => pair.length === 2);
  const [first, second] = [pairs.map((pair) => pair[0]!), pairs.map((pair) => pair[1]!)];
  return (
    pairs.length > 1 && mean(first) > mean(second) && (pairedTest([first], [second]).p_value ?? 1) / 2 < SIGNIFICANCE
  );
}

/** The latest policy that no other leads by more than noise. A run that has exported one keeps to it. */
export function bestPolicy(results: Results): Policy {
  const holds = (policy: Policy) => !leadersOver(results, policy).some((other) => isSureLead(results, other, policy));
  return results.export?.policy ?? trainedPolicies(results).findLast(holds)!;
}

export function stepOf(results: Results, policy: Policy): number | null {
  return policy === "base" ? null : results[policy]!.chosen_step;
}

/** An adapter for a model card, by its folder's name alone. */
export function describeAdapter(dir: string): string {
  return `the adapter \`${oneLine(basename(dir)).replaceAll("`", "")}\``;
}

function whatItIs(policy: Policy, step: number | null, { model }: Config): string {
  const start = model.adapter && describeAdapter(model.adapter);
  if (policy === "base" && start) return `the base model with ${start}, which its run started from`;
  return describePolicy(policy, step) + (start ? `, trained on from ${start}` : "");
}

/** A model card's paragraphs on `prompt.template`, which other runtimes do not apply. */
export function aboutTemplate(template = "{{question}}"): string {
  return template === "{{question}}" ? "" : `\n\nIt was trained on user messages of this form:\n\n${fenced(template)}`;
}

/** The first paragraphs of a model card. A run's scores are those of the step that it kept, and of no other. */
export function aboutPolicy(results: Results, policy: Policy, config: Config, step = stepOf(results, policy)): string {
  const isKept = policy === "base" || step === results[policy]?.chosen_step;
  const isBest =
    isKept && isValidated(results) && bestPolicy(results) === policy && leadersOver(results, policy).length === 0;
  const test = isKept ? results.test[policy] : undefined;
  const sentences = [
    `This is ${whatItIs(policy, step, config)}${isBest ? ", the best of its run on validation data" : ""}.`,
    test &&
      `In its run, its ${test.metric} on ${describeTotal(test)} test problems was ${formatScore(test.metric, test.score)}.`,
    !isKept && "It is a checkpoint that its run did not test.",
  ];
  return sentences.filter(Boolean).join(" ") + aboutTemplate(config.prompt.template);
}

/** An `onProgress` for an export, which `signal` stops. */
export function exportProgress(observer: Observer, format: string, signal?: AbortSignal) {
  return (done: number, total: number): void => {
    signal?.throwIfAborted();
    // A small model is written before anyone has read its line.
    if (total > 2 ** 24) observer.progress?.({ label: `merge for ${format}`, done, total, unit: "bytes" });
  };
}
