// Writes train.jsonl and test.jsonl to the given folder, or beside this file: one-step word problems with numbers too
// large to work out by heart. Solutions have GSM8K's form. Every run gives the same files.
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const WORDINGS = [
  ["+", (a, b, things) => `A depot holds ${a} ${things} and receives ${b} more. How many does it hold now?`],
  ["-", (a, b, things) => `A depot holds ${a} ${things} and ships ${b} of them. How many are left?`],
  ["*", (a, b, things) => `A ship carries ${a} crates with ${b} ${things} in each. How many ${things} is that?`],
  ["/", (a, b, things) => `${a} ${things} are shared equally among ${b} shops. How many does each shop get?`],
  ["+", (a, b, things) => `After selling ${b} ${things}, a firm has ${a} left. How many did it have before?`],
  ["-", (a, b, things) => `A firm has made ${b} of the ${a} ${things} that it promised. How many must it still make?`],
  ["*", (a, b, things) => `A factory makes ${a} ${things} a day. How many does it make in ${b} days?`],
  ["/", (a, b, things) => `One crate takes ${b} ${things}. How many crates are needed for ${a} ${things}?`],
  ["+", (a, b, things) => `A mill made ${a} ${things} in May and ${b} in June. How many did it make in all?`],
  ["-", (a, b, things) => `One firm sold ${a} ${things}, and another ${b}. How many more did the first one sell?`],
  ["*", (a, b, things) => `Each of ${b} shops orders ${a} ${things}. How many ${things} are ordered?`],
  ["/", (a, b, things) => `A mill made ${a} ${things} in ${b} days, at a steady rate. How many did it make a day?`],
];
const THINGS = "bolts bottles bricks buttons cans nails pencils screws tiles tins".split(" ");

let draws = 0;
const between = (low, high) =>
  low + (createHash("sha256").update(`large ${draws++}`).digest().readUInt32BE() % (high - low + 1));

/** Each makes `[a, b, result]`. */
const OPERATIONS = {
  "+": (x = between(1e5, 899_999), y = between(1e4, 99_999)) => [x, y, x + y],
  "-": (x = between(1e5, 899_999), y = between(1e4, 99_999)) => [x + y, y, x],
  "*": (x = between(1000, 9999), y = between(12, 999)) => [x, y, x * y],
  "/": (x = between(1000, 9999), y = between(12, 999)) => [x * y, y, x],
};

/** By their sum, so that no test problem is a reworded training one. */
const rows = new Map();
while (rows.size < 1000) {
  const [operator, wording] = WORDINGS[rows.size % WORDINGS.length];
  const [a, b, result] = OPERATIONS[operator]();
  const sum = `${a} ${operator} ${b}`;
  const question = wording(a, b, THINGS[between(0, THINGS.length - 1)]);
  if (!rows.has(sum)) rows.set(sum, { question, answer: `${sum} = <<${sum}=${result}>>${result}\n#### ${result}` });
}

const folder = process.argv[2] ?? fileURLToPath(new URL(".", import.meta.url));
const lines = [...rows.values()].map((row) => `${JSON.stringify(row)}\n`);
writeFileSync(join(folder, "test.jsonl"), lines.slice(0, 180).join(""));
writeFileSync(join(folder, "train.jsonl"), lines.slice(180).join(""));
