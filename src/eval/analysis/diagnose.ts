/** Says why one answer is wrong. */

import { allMessages, repliesOf, type Transcript } from "../../chat/transcript.js";
import { withoutThinking } from "../../engine/text/thinking.js";
import { parseNumber } from "../../tasks/maths/number.js";
import type { Sample } from "../../tasks/sample.js";
import { type Counted, misreadingOf } from "./comprehension.js";
import { type FalseEquation, falseEquationIn, readWorking, type Working } from "./equations.js";
import type { Expression } from "./expressions.js";
import { referenceSteps } from "./groups.js";
import { quantitiesIn } from "./quantities.js";
import { valueOfItems } from "./values.js";

/** In the order in which they are tried. */
export const ERROR_CATEGORIES = ["format", "calculation", "comprehension", "reasoning"] as const;
export type ErrorCategory = (typeof ERROR_CATEGORIES)[number];

/** Each finding's category. Null is for what cannot be told. */
export const CAUSES = {
  cut_off: "format",
  turn_limit: "format",
  failed_calls: "format",
  unmarked_right: "format",
  unmarked: "format",
  empty: "format",
  invalid_json: "format",
  off_schema: "format",
  false_equation: "calculation",
  ignored_quantity: "comprehension",
  invented_quantity: "comprehension",
  wrong_plan: "reasoning",
  no_working: "reasoning",
  no_reference: null,
  differs: null,
  failed_check: null,
  lost: null,
} as const satisfies Record<string, ErrorCategory | null>;
export type Cause = keyof typeof CAUSES;

/** A line of `errors.jsonl`. */
export interface Diagnosis {
  id: string;
  /** Null where it cannot be told. `evidence` then says why. */
  category: ErrorCategory | null;
  cause: Cause;
  /** One sentence for people. It may quote the model, so it is never markup. */
  evidence: string;
  /** The first false equation and its place in the completion. A format error may have one too. */
  false_equation: FalseEquation | null;
}

type Finding = [cause: Cause, evidence: string];

export const isMath = (sample: Sample) => sample.metrics === undefined;

const CUT_OFF: Finding = ["cut_off", "The completion was cut off at the token limit."];
const LOST: Finding = ["lost", "The environment does not count the episode as a success."];

/** What kept an episode from its answer, whatever the task. */
function episodeFinding({ episode, finish_reason }: Sample): Finding | undefined {
  if (episode?.ending === "turn_limit" && finish_reason === "length")
    return ["turn_limit", `The model was still calling tools after ${repliesOf(episode).length} turns.`];
  if (episode?.failure) return ["failed_calls", `A call or a step broke: ${episode.failure}`];
  const results = (episode ? allMessages(episode) : []).filter(({ role }) => role === "tool");
  if (results.length === 0 || !results.every(({ is_error }) => is_error)) return undefined;
  return ["failed_calls", `No tool call worked. The first gave: ${results[0]!.content.slice(0, 200)}`];
}

/** All the numbers that an episode worked with: those of its replies, its calls' arguments and their results. */
function workingText(episode: Transcript): string {
  return allMessages(episode)
    .flatMap(({ content, tool_calls = [] }) => [
      content,
      ...tool_calls.flatMap((call) => Object.values(call.arguments)),
    ])
    .map((part) => (typeof part === "string" ? part : JSON.stringify(part)))
    .join("\n\n");
}

/** The first false equation that the model wrote in any turn. */
function falseEquationOf(episode: Transcript): FalseEquation | undefined {
  return repliesOf(episode)
    .map(({ content }) => falseEquationIn(content, readWorking(content)))
    .find((equation) => equation !== null);
}

function outsideMaths({ finish_reason, completion, metrics, episode, failure }: Sample): Finding {
  if (finish_reason === "length") return CUT_OFF;
  if (episode?.succeeded === false) return LOST;
  if (withoutThinking(completion).trim() === "") return ["empty", "The completion gives no answer."];
  if (metrics?.answered === 0) return ["unmarked", "No one answer is marked as such."];
  if (metrics?.json_valid === 0) return ["invalid_json", "The completion is not valid JSON."];
  if (metrics?.json_schema === 0) return ["off_schema", "The JSON does not fit the schema."];
  if (failure?.type.startsWith("ast_decoder")) return ["failed_calls", failure.message];
  if (failure?.type === "failed_check") return ["failed_check", failure.message];
  return ["differs", failure?.message ?? "The answer differs from the reference."];
}

/** Whether the last equation reaches the reference answer, and nothing follows it but another marked answer. */
function endsRight({ answer, predicted }: Sample, { expressions, equations }: Working): boolean {
  const result = equations.at(-1)?.right;
  const plain = (expression: Expression) => String(valueOfItems(expression.items)?.valueOf());
  if (!result || plain(result) !== answer) return false;
  const later = expressions.slice(expressions.lastIndexOf(result) + 1).filter((each) => plain(each) !== answer);
  return later.length === 1 && plain(later[0]!) === predicted;
}

function formatFinding(sample: Sample, working: Working): Finding | undefined {
  const { finish_reason, predicted, answer, lenient_correct, lenient_predicted } = sample;
  if (finish_reason === "length") return CUT_OFF;
  if (predicted === null) {
    return lenient_correct
      ? ["unmarked_right", `The last number, ${answer}, is right, but is not marked as the answer.`]
      : [
          "unmarked",
          `No one answer is marked${lenient_predicted ? `, and the last number, ${lenient_predicted}, is wrong` : ""}.`,
        ];
  }
  if (!endsRight(sample, working)) return undefined;
  return ["unmarked_right", `The working ends in ${answer}, which is right, but ${predicted} is marked.`];
}

/** The quantities of a question, and of its reference solution if it has one. */
type Given = [question: Counted, reference: Counted | undefined];

const counted = (text: string): Counted => ({ text, quantities: quantitiesIn(text) });

function quantityFinding(completion: string, working: Working, [question, reference]: Given): Finding {
  const quantities = quantitiesIn(completion, working);
  const { ignored, invented } = misreadingOf({ text: completion, quantities }, question, reference);
  if (reference && new Set(quantities.map(({ value }) => value)).size <= 1) {
    return ["no_working", "An answer is marked, with no working to check."];
  }
  if (ignored) {
    return ["ignored_quantity", `The reference calculates with the question's "${ignored.text}", and this does not.`];
  }
  if (invented) return ["invented_quantity", `"${invented.text}" is neither in the question nor worked out from it.`];
  if (!reference) return ["no_reference", "No equation is false, and there is no reference solution to compare with."];
  return ["wrong_plan", "No equation is false and no quantity is ignored or invented, which leaves the plan."];
}

function falseEquationFinding({ text, actual }: FalseEquation): Finding {
  return ["false_equation", `"${text}" is false: it comes to ${actual}.`];
}

/** Gives the category and evidence of wrong answers to one problem, which it reads at most once. */
export function diagnoser({
  question,
  solution,
}: Pick<Sample, "question" | "solution">): (sample: Sample) => Diagnosis {
  let given: Given | undefined;
  function mathFinding(sample: Sample, working: Working, equation: FalseEquation | null): Finding {
    const { episode } = sample;
    if (episode?.succeeded === false) return LOST;
    const first = episode ? falseEquationOf(episode) : equation;
    const proven = formatFinding(sample, working) ?? (first && falseEquationFinding(first));
    if (proven) return proven;
    // Quantities can be followed through the steps of a word problem, but not through algebra or a proof.
    const isWordProblem = solution ? referenceSteps({ solution }) !== null : parseNumber(sample.answer ?? "") !== null;
    if (!isWordProblem)
      return ["differs", "The answer differs from the reference, and no equation of numbers is false."];
    given ??= [counted(question), solution ? counted(solution) : undefined];
    if (!episode) return quantityFinding(sample.completion, working, given);
    const text = workingText(episode);
    return quantityFinding(text, readWorking(text), given);
  }
  return (sample) => {
    const working = isMath(sample) ? readWorking(sample.completion) : undefined;
    const false_equation = working ? falseEquationIn(sample.completion, working) : null;
    const [cause, evidence] =
      episodeFinding(sample) ?? (working ? mathFinding(sample, working, false_equation) : outsideMaths(sample));
    return { id: sample.id, category: CAUSES[cause], cause, evidence, false_equation };
  };
}
