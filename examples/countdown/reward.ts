import type { RewardFunction } from "rl-train";

interface Puzzle {
  nums: number[];
  target: number;
}

/** An exact fraction, so that 8 / (3 - 8 / 3) is 24. After a division by zero, `bottom` stays 0. */
type Fraction = [top: bigint, bottom: bigint];

const OPERATIONS: Record<string, (a: Fraction, b: Fraction) => Fraction> = {
  "+": ([a, b], [c, d]) => [a * d + c * b, b * d],
  "-": ([a, b], [c, d]) => [a * d - c * b, b * d],
  "*": ([a, b], [c, d]) => [a * c, b * d],
  "/": ([a, b], [c, d]) => [a * d, d === 0n ? 0n : b * c],
};
const PRECEDENCE = ["+-", "*/"];

/** Works the tokens out by the usual rules, or gives null. The model's text is parsed, and never run as code. */
function workOut(tokens: string[]): Fraction | null {
  function read(level: number): Fraction | null {
    if (level === PRECEDENCE.length) {
      const token = tokens.shift() ?? "";
      if (token !== "(") return /^\d+$/.test(token) ? [BigInt(token), 1n] : null;
      const inside = read(0);
      return tokens.shift() === ")" ? inside : null;
    }
    let value = read(level + 1);
    while (value && tokens[0] && PRECEDENCE[level]!.includes(tokens[0])) {
      const operation = OPERATIONS[tokens.shift()!]!;
      const right = read(level + 1);
      value = right && operation(value, right);
    }
    return value;
  }
  const value = read(0);
  return tokens.length === 0 ? value : null;
}

/** 1 for an expression that makes the target from each number once, and 0.1 for one that only uses the right numbers. */
const countdown: RewardFunction<object, Puzzle> = ({ completion, row, finishReason }) => {
  const said = completion.split("</think>").at(-1)!;
  const answer = [...said.matchAll(/<answer>([^<]{1,200})<\/answer>/g)].at(-1)?.[1];
  if (answer === undefined || finishReason === "length") return 0;
  const expression = answer
    .replace(/= *\d+\s*$/, "")
    .replaceAll("×", "*")
    .replaceAll("÷", "/");
  const tokens: string[] = expression.match(/\d+|\S/g) ?? [];
  const used = tokens.filter((token) => /\d/.test(token));
  if (used.sort().join() !== row.nums.map(String).sort().join()) return 0;
  const value = workOut(tokens);
  if (!value || value[1] === 0n) return 0;
  return value[0] === BigInt(row.target) * value[1] ? 1 : 0.1;
};

export default countdown;
