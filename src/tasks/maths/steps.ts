import { withoutThinking } from "../../engine/text/thinking.js";

/** "Step 2:" anywhere, or "2." at the start of a line. */
const STEP_LABEL = /\bstep ?\d+[*_ ]{0,3}(?:[:.)-]|$)|^[#* ]{0,8}\d+[.)](?=\s)/gim;
const ANSWER_LABEL = /final answer[*_ ]{0,4}(?::|$)|#### ?-?\d/im;

/** The number of labelled steps in a completion. Blank ones and repeats do not count. */
export function countSteps(completion: string): number {
  const steps = withoutThinking(completion)
    .split(STEP_LABEL)
    .slice(1)
    .map((step) => step.split(ANSWER_LABEL, 1)[0]!.toLowerCase())
    .map((step) => step.replace(/[^\p{L}\p{N}]/gu, ""));
  return new Set(steps.filter((step) => step !== "")).size;
}
