/** "Step 2:" anywhere, or "2." at the start of a line. */
const STEP_LABEL = /\bstep ?\d+[*_ ]{0,3}(?:[:.)-]|$)|^[#* ]{0,8}\d+[.)](?=\s)/gim;
const ANSWER_LABEL = /final answer|####/i;
const CALCULATION = /[\p{L}\p{N})}] ?(?:[+*/×÷=^]|-(?= )|(?<=\d)-|\\[a-z]{3,5}) ?[-$\\({]{0,2}[\p{L}\p{N}]/u;
/** A word or a number. Scripts that have no blanks give one for every two characters. */
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]{2}|[\p{L}\p{M}]{2,}|\p{N}+/gu;

/** What a step says, to tell it from the others. Null if it has no calculation, and fewer than three words. */
function contentOf(step: string): string | null {
  if (CALCULATION.test(step)) return step.replace(/[^\p{L}\p{N}]/gu, "");
  const words = new Set(step.match(WORD));
  return words.size < 3 ? null : step.replace(/\P{L}/gu, "") || null;
}

/** The number of labelled steps in the working before an answer. Repeats, and steps that say nothing, do not count. */
export function countSteps(working: string): number {
  const steps = working
    .split(STEP_LABEL)
    .slice(1)
    .map((step) => contentOf(step.split(ANSWER_LABEL, 1)[0]!.toLowerCase()));
  return new Set(steps.filter((step) => step !== null)).size;
}
