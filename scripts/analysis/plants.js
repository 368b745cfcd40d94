/**
 * Plants errors in GSM8K's reference solutions. It shares no code with the classifier: it goes by the calculator
 * notes, changes one step, and carries the change through the later ones as a solver would.
 */
const NOTE = /<<([^<>=]+)=([^<>=]+)>>/;
const NUMBER = /(?<![\d.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+/g;
const TIMES = { "+": "\\+", "-": "[-–]", "*": "[*x×]", "/": "[/÷]" };

const toNumber = (text) => Number(text.replaceAll(",", ""));
const numbersIn = (text) => (text.match(NUMBER) ?? []).map(toNumber);
const tidy = (value) => Number(value.toFixed(2));
const replaceNumbers = (text, changes) => text.replace(NUMBER, (old) => changes.get(toNumber(old)) ?? old);

/** The value of a note's sum. */
function calculate(sum) {
  const tokens = sum.match(/[\d.]+|\S/g);
  const factor = () => {
    const token = tokens.shift();
    if (token === "-" || token === "+") return (token === "-" ? -1 : 1) * factor();
    if (token !== "(") return Number(token);
    const value = terms();
    tokens.shift();
    return value;
  };
  const product = () => {
    let value = factor();
    while (tokens[0] === "*" || tokens[0] === "/") value = tokens.shift() === "*" ? value * factor() : value / factor();
    return value;
  };
  const terms = () => {
    let value = product();
    while (tokens[0] === "+" || tokens[0] === "-") value += (tokens.shift() === "+" ? 1 : -1) * product();
    return value;
  };
  return terms();
}

/** A line as the text before its note, the note's sum and result, and the text after the written result. */
function stepOf(line) {
  const note = NOTE.exec(line);
  if (!note) return { before: line };
  const after = line.slice(note.index + note[0].length).replace(/^-?(?:\d[\d,]*\d|\d)?(?:\.\d+)?/, "");
  return { before: line.slice(0, note.index), sum: note[1], result: Number(note[2]), after };
}

const isCalculation = ({ sum, before }) => /\d.*[-+*/].*\d/.test(sum ?? "") && /=\s*\$?$/.test(before);
const operandsOf = ({ sum }) => numbersIn(sum ?? "");
const lineOf = ({ before, sum, result, after }) => (sum ? `${before}<<${sum}=${result}>>${result}${after}` : before);

/** The step with another sum, in its note and in its text. Null if the text does not spell the old sum out. */
function withSum(step, sum) {
  const parts = step.sum
    .match(/[\d.]+|\S/g)
    .map((part) => TIMES[part] ?? (/\d/.test(part) ? "[\\d.,]*\\d%?" : `\\${part}`));
  const written = new RegExp(`\\$?${parts.join("[^\\d=+*()]{0,30}?")}[^\\d=]{0,30}(?==\\s*\\$?$)`).exec(step.before);
  if (!written || /[-+*/x(] ?$/.test(step.before.slice(0, written.index))) return null;
  const spaced = sum.replace(/(?<=[\d)])[-+*/]/g, " $& ");
  return { ...step, before: step.before.replace(written[0], () => `${spaced} `), sum, result: tidy(calculate(sum)) };
}

/** Puts `step` at `at`, or drops the step there, and has the later ones go on from `value`. Null if they cannot. */
function carry({ steps, given, answer }, at, step, value = step?.result) {
  const changes = new Map([[steps[at].result, value]]);
  const changed = [...steps.slice(0, at), ...(step ? [step] : [])];
  for (const old of steps.slice(at + 1)) {
    // Only a note says how a line's numbers follow from others.
    if (!old.sum && numbersIn(old.before).some((number) => changes.has(number))) return null;
    const next = { ...old, before: replaceNumbers(old.before, changes) };
    if (old.sum)
      Object.assign(next, { sum: replaceNumbers(old.sum, changes), after: replaceNumbers(old.after, changes) });
    if (next.sum !== old.sum) {
      next.result = tidy(calculate(next.sum));
      changes.set(old.result, next.result);
    }
    changed.push(next);
  }
  // A number that stands for two things would be changed for both.
  const results = steps.map(({ result }) => result);
  const isClear = (old) => !given.includes(old) && results.indexOf(old) === results.lastIndexOf(old);
  const isSound = [...changes].every(([old, now]) => isClear(old) && now > 0 && Number.isFinite(now));
  return isSound && changes.has(answer) ? { steps: changed, answer: changes.get(answer) } : null;
}

/** Changes the result of a step, but not its sum. */
const miscalculate = (slip) => (solution, at, pick) => {
  const step = solution.steps[at];
  const result = tidy(slip(step, pick));
  return result === step.result ? null : carry(solution, at, { ...step, result });
};

/** Changes the sum of a step, and works it out rightly. */
const rewrite = (change) => (solution, at, pick) => {
  const sum = change(solution.steps[at], { ...solution, at }, pick);
  const step = sum && sum !== solution.steps[at].sum && withSum(solution.steps[at], sum);
  return step ? carry(solution, at, step) : null;
};

/** Adds a last step that joins the answer and `number`. */
function addStep({ steps, answer }, number, wording, pick) {
  const sum = `${answer}${pick(answer > number ? ["+", "-", "*"] : ["+", "*"])}${number}`;
  const step = {
    before: `${wording} ${sum.replace(/[-+*]/, " $& ")} = `,
    sum,
    result: tidy(calculate(sum)),
    after: ".",
  };
  return { steps: [...steps, step], answer: step.result };
}

/** The numbers of the question that this step alone calculates with, and just once. */
function ownGivens({ steps, given }, at) {
  const all = steps.flatMap((step) => (step.sum ? [...operandsOf(step), step.result] : numbersIn(step.before)));
  return operandsOf(steps[at]).filter((n) => n !== 1 && given.includes(n) && all.indexOf(n) === all.lastIndexOf(n));
}

/** A number that is neither in the question nor in the solution. */
function foreign({ steps, given }, candidates, pick) {
  const taken = [...given, ...steps.flatMap((step) => numbersIn(lineOf(step)))];
  return pick(candidates.filter((number) => number > 1 && !taken.includes(number)));
}

const swapDigits = (value) => Number(String(value).replace(/(\d)(\d)(?=\D|$)/, "$2$1"));
const otherOperator = (sum, pick) => {
  const { index, 0: old } = pick([...sum.matchAll(/(?<=[\d)])[-+*/]/g)]);
  return sum.slice(0, index) + pick([..."+-*/"].filter((each) => each !== old)) + sum.slice(index + 1);
};

/** Each takes a solution, the place of one of its calculations and a random chooser. It gives null if it cannot apply. */
export const PLANTS = {
  format: {
    "cut off": (solution, _, pick) => ({ ...solution, keep: pick([0.2, 0.4, 0.6, 0.8]) }),
    "no marker": (solution, _, pick) => ({ ...solution, ending: pick(["", `So that makes ${solution.answer}.`]) }),
    "two answers": (solution) => ({
      ...solution,
      ending: `Final Answer: ${solution.answer} or ${solution.answer + 1}`,
    }),
    "an earlier result marked": (solution, at) =>
      solution.steps.at(-1).result === solution.answer ? { ...solution, answer: solution.steps[at].result } : null,
  },
  calculation: {
    "off by a little": miscalculate(({ result }, pick) => result + pick([-3, -2, -1, 1, 2, 3])),
    "a lost carry": miscalculate(({ result }, pick) => result + pick(result > 100 ? [-100, -10, 10, 100] : [-10, 10])),
    "digits swapped": miscalculate(({ result }) => swapDigits(result)),
    "a shifted point": miscalculate(({ result }, pick) => result * pick([0.1, 10])),
    "another operation's result": miscalculate(({ sum }, pick) => calculate(otherOperator(sum, pick))),
  },
  comprehension: {
    "a term left out": rewrite(({ sum }, solution, pick) => {
      const term = String(pick(ownGivens(solution, solution.at))).replace(".", "\\.");
      const rest = sum.replace(new RegExp(`[-+*/]${term}(?![\\d.])|^${term}[+*]`), "");
      return /[-+*/]/.test(rest) ? rest : null;
    }),
    "a step left out": (solution, at) => {
      const [own] = ownGivens(solution, at);
      const others = operandsOf(solution.steps[at]).filter((number) => number !== own);
      return own && others.length === 1 && solution.steps.length > 1 ? carry(solution, at, null, others[0]) : null;
    },
    "a number misread": (solution, at, pick) => {
      const old = pick(ownGivens(solution, at));
      const now = old && foreign(solution, [old + 1, old - 1, old + 5, old * 2, old * 10, swapDigits(old)], pick);
      const step = solution.steps[at];
      if (!now || !numbersIn(step.before).includes(old)) return null;
      const [before, sum] = [step.before, step.sum].map((text) => replaceNumbers(text, new Map([[old, now]])));
      return carry(solution, at, { ...step, before, sum, result: tidy(calculate(sum)) });
    },
    "a number made up": (solution, _, pick) => {
      const number = foreign(solution, [2, 3, 4, 5, 6, 8, 9, 10, 12, 15, 18, 20, 25, 30, 40, 50, 75, 100], pick);
      const wording = pick([`There are also ${number} others, so we get`, "With the extra ones it is", "Finally,"]);
      return addStep(solution, number, wording, pick);
    },
  },
  reasoning: {
    "a wrong operation": rewrite(({ sum }, _, pick) => otherOperator(sum, pick)),
    "operands reversed": rewrite(({ sum }) => sum.replace(/^([\d.]+)([-/])([\d.]+)$/, "$3$2$1")),
    "the wrong result used": rewrite((step, { steps, given, at }, pick) => {
      const earlier = steps.slice(0, at).flatMap(({ result }) => result ?? []);
      const old = pick(operandsOf(step).filter((number) => earlier.includes(number) && !given.includes(number)));
      return old && replaceNumbers(step.sum, new Map([[old, pick([...earlier, ...given])]]));
    }),
    "a quantity counted twice": (solution, at, pick) =>
      addStep(solution, pick(operandsOf(solution.steps[at])), pick(["In all that is", "So the total is"]), pick),
    "stopping early": ({ steps }) => {
      const earlier = steps.slice(0, -1);
      const isSumOfResults = operandsOf(steps.at(-1)).every((n) => earlier.some(({ result }) => result === n));
      return steps.at(-1).sum && earlier.at(-1)?.sum && isSumOfResults
        ? { steps: earlier, answer: earlier.at(-1).result }
        : null;
    },
  },
};

const withoutNotes = (line) => line.replace(/<<[^<>]*>>/g, "");
const SUM = /\$?[\d.(][\d.,$() ]*(?:[-+*/][\d.,$() ]+)+= ?\$?[\d.]*\d/g;
const inLatex = (sum) => {
  const body = sum
    .replaceAll("$", "\\$")
    .replaceAll("*", " \\times ")
    .replace(/(?<![\d.,/])(\d+) ?\/ ?(\d+)(?![\d.,/])/g, "\\frac{$1}{$2}");
  return `\\( ${body.replaceAll("/", " \\div ")} \\)`;
};

/** Ways in which models lay a solution out. Each gives the working, and the line with the answer. */
export const STYLES = {
  gsm8k: (lines, answer) => [lines.join("\n"), `#### ${answer}`],
  steps: (lines, answer) => [
    lines.map((line, i) => `Step ${i + 1}: ${withoutNotes(line)}`).join("\n"),
    `Final Answer: ${answer}`,
  ],
  latex: (lines, answer) => [
    lines.map((line) => withoutNotes(line).replace(SUM, inLatex)).join("\n\n"),
    `\\[ \\boxed{${answer}} \\]`,
  ],
  "markdown, after the question restated": (lines, answer, question) => [
    `We are told: ${question}\n\n${lines.map((line, i) => `${i + 1}. ${withoutNotes(line).replaceAll("*", "×").replace(SUM, "**$&**")}`).join("\n")}`,
    `**Final Answer:** ${answer}`,
  ],
};

/** A completion for `row` with the error of `plant` in it, in a random style. Null if the plant does not apply. */
export function plantError(row, plant, random) {
  const pick = (items) => items[Math.floor(random() * items.length)];
  const [working, marked] = row.answer.split("\n#### ");
  const lines = working.split("\n");
  if (lines.some((line) => line.split("<<").length > 2)) return null;
  const solution = { steps: lines.map(stepOf), given: numbersIn(row.question), answer: toNumber(marked) };
  const at = pick(solution.steps.flatMap((step, i) => (isCalculation(step) ? [i] : [])));
  const planted = at === undefined ? null : plant(solution, at, pick);
  if (!planted || (planted.answer === solution.answer && !("keep" in planted || "ending" in planted))) return null;
  const [text, ending] = pick(Object.values(STYLES))(planted.steps.map(lineOf), planted.answer, row.question);
  if (planted.keep) return { completion: text.slice(0, Math.floor(text.length * planted.keep)), cutOff: true };
  return { completion: `${text}\n${planted.ending ?? ending}`, cutOff: false };
}
