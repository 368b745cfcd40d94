/** "Step 2:" anywhere, or "2." at the start of a line. */
const STEP_LABEL = /\bstep ?\d+[*_ ]{0,3}(?:[:.)-]|$)|^[#* ]{0,8}\d+[.)](?=\s)/gim;
const ANSWER_LABEL = /final answer|####/i;
const CALCULATION = /[\p{L}\p{N})}] ?(?:[+*/×÷=^]|-(?= )|(?<=\d)-|\\[a-z]{3,5}) ?[-$\\({]{0,2}[\p{L}\p{N}]/u;
/** A word. Scripts that have no blanks give one for every two characters. */
const WORD = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]{2}|[\p{L}\p{M}]{2,}/gu;

/** Whether a step has a calculation, a word with a number ("add 2"), or three different words. */
function saysSomething(step: string): boolean {
  const words = new Set(step.match(WORD));
  return CALCULATION.test(step) || words.size >= 3 || (/\p{L}{3}/u.test(step) && /\p{N}/u.test(step));
}

/** The number of labelled steps in the working before an answer. Repeats, and steps that say nothing, do not count. */
export function countSteps(working: string): number {
  const steps = working
    .split(STEP_LABEL)
    .slice(1)
    .map((step) => step.split(ANSWER_LABEL, 1)[0]!.toLowerCase())
    .filter(saysSomething);
  return new Set(steps.map((step) => step.replace(/[^\p{L}\p{N}]/gu, ""))).size;
}
