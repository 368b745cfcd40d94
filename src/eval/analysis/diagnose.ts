/** Says why one answer is wrong. */
import { withoutThinking } from "../../data/answer.js";
import type { Sample } from "../sample.js";
import { type FalseEquation, firstFalseEquation, readWorking, type Working } from "./equations.js";
import { ignoredQuantity, inventedQuantity, operandsIn, quantitiesIn } from "./quantities.js";

/** In the order in which they are tried. */
export const ERROR_CATEGORIES = ["format", "calculation", "comprehension", "reasoning"] as const;
export type ErrorCategory = (typeof ERROR_CATEGORIES)[number];

/** Each finding's category. Null is for what cannot be told. */
export const CAUSES = {
  cut_off: "format",
  unmarked_right: "format",
  unmarked: "format",
  empty: "format",
  invalid_json: "format",
  off_schema: "format",
  false_equation: "calculation",
  ignored_quantity: "comprehension",
  invented_quantity: "comprehension",
  wrong_plan: "reasoning",
  no_working: null,
  no_reference: null,
  differs: null,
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

function outsideMaths({ finish_reason, completion, metrics }: Sample): Finding {
  if (finish_reason === "length") return CUT_OFF;
  if (withoutThinking(completion).trim() === "") return ["empty", "The completion gives no answer."];
  if (metrics?.json_valid === 0) return ["invalid_json", "The completion is not valid JSON."];
  if (metrics?.json_schema === 0) return ["off_schema", "The JSON does not fit the schema."];
  return ["differs", "The answer differs from the reference."];
}

function formatFinding(sample: Sample): Finding | undefined {
  if (sample.finish_reason === "length") return CUT_OFF;
  if (sample.predicted !== null) return undefined;
  return sample.lenient_correct
    ? ["unmarked_right", `The last number, ${sample.lenient_predicted}, is right, but is not marked as the answer.`]
    : ["unmarked", "No one answer is marked."];
}

function quantityFinding({ question, completion, solution }: Sample, working: Working): Finding {
  const given = quantitiesIn(question);
  const operands = operandsIn(completion, working);
  const reference = solution ? readWorking(solution) : undefined;
  const needed = reference ? operandsIn(solution!, reference) : [];
  const ignored = ignoredQuantity(given, needed, quantitiesIn(completion, working));
  if (ignored)
    return ["ignored_quantity", `The reference uses the question's "${ignored.text}". The completion does not.`];
  const invented = inventedQuantity([...given, ...needed], operands, working);
  if (invented) return ["invented_quantity", `"${invented.text}" is neither in the question nor worked out from it.`];
  if (!solution) return ["no_reference", "No equation is false, and there is no reference solution to compare with."];
  return ["wrong_plan", "No equation is false and no quantity is ignored or invented, which leaves the plan."];
}

function falseEquationFinding({ text, actual }: FalseEquation): Finding {
  return ["false_equation", `"${text}" is false: it comes to ${actual}.`];
}

/** The category of a wrong answer, with its evidence. */
export function diagnose(sample: Sample): Diagnosis {
  const { id, completion } = sample;
  const working = isMath(sample) ? readWorking(completion) : undefined;
  const false_equation = working ? firstFalseEquation(completion, working) : null;
  const [cause, evidence] = working
    ? (formatFinding(sample) ??
      (false_equation ? falseEquationFinding(false_equation) : quantityFinding(sample, working)))
    : outsideMaths(sample);
  return { id, category: CAUSES[cause], cause, evidence, false_equation };
}
