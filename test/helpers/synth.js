/** Scripted models that write, solve and judge problems, and files of such problems. */
import { join } from "node:path";
import { synth } from "#dist/index.js";
import { randomStream } from "#dist/support/random.js";
import { scratchFolder } from "./scratch.js";

export const REFERENCES = [
  {
    question: "Mia bakes 12 rolls in the morning and 7 more after lunch. She sells 4 of them. How many rolls are left?",
    answer: "She bakes 12 + 7 = <<12+7=19>>19 rolls.\nThen 19 - 4 = <<19-4=15>>15 are left.\n#### 15",
  },
  {
    question: "A ticket costs $6. What do 5 friends pay for theirs, with a booking fee of $2 in all?",
    answer: "The tickets cost 5 * 6 = $<<5*6=30>>30.\nWith the fee, 30 + 2 = $<<30+2=32>>32.\n#### 32",
  },
  { question: "A train covers 180 km in 3 hours. What is its speed?", answer: "180 / 3 = <<180/3=60>>60\n#### 60" },
];

/** A sum in words that no other `n` shares. */
export function sumDraft(n) {
  const random = randomStream(["words", n]);
  const word = () => Array.from({ length: 5 }, () => "abcdefghijklmnop"[Math.floor(16 * random())]).join("");
  const words = Array.from({ length: 12 }, word).join(" ");
  return { problem: `${words}: add ${n} and 2.`, solution: `${n} + 2 = ${n + 2}`, answer: n + 2 };
}

/** `script` gets the messages and the options, and gives a text or a whole reply. `calls` gains both. */
export function scripted(script) {
  const calls = [];
  async function reply(messages, options) {
    calls.push({ messages, options });
    const given = await script(messages, options);
    return { finishReason: "stop", tokenCount: 1, ...(typeof given === "string" ? { text: given } : given) };
  }
  return { calls, subject: { chatModel: { reply } } };
}

/** Attempt n gets `replies[n - 1]`, and a new sum once those are used up. */
export const writerOf = (replies = []) =>
  scripted((_, { key: [, , n] }) => {
    const reply = replies[n - 1] ?? sumDraft(n);
    return reply.problem ? JSON.stringify(reply) : reply;
  });

export const solveSum = (text) => `Final Answer: ${Number(/add (\d+) and/.exec(text)?.[1]) + 2}`;

/** Scores by `scoreOf(n, criterion)`, and prefers the new sum if `prefers(n)`, or else the first shown if that is null. */
export function judgeSum(text, scoreOf = () => 5, prefers = () => true) {
  const n = Number(/add (\d+) and/.exec(text)[1]);
  const criterion = /meet the criterion of ([a-z ]+)\?/.exec(text)?.[1];
  if (criterion) return JSON.stringify({ reason: `On ${criterion}.`, score: scoreOf(n, criterion) });
  const isFirst = text.search(/add \d+ and/) < text.indexOf("<answer_B>");
  return JSON.stringify({ reason: "It is better.", winner: (prefers(n) ?? isFirst) === isFirst ? "A" : "B" });
}

export const judgeOf = (...rules) => scripted((messages) => judgeSum(messages.at(-1).content, ...rules));

export const synthSettings = (changes) => ({
  writer: writerOf().subject,
  solver: scripted((messages) => solveSum(messages.at(-1).content)).subject,
  judge: null,
  reference: REFERENCES,
  out: join(scratchFolder(), "new"),
  count: 4,
  ...changes,
});

/** The path of `count` new sums, of which the judge passes all but the second. */
export async function judgedFile(count = 4) {
  return (await synth(synthSettings({ count, judge: judgeOf((n) => (n === 2 ? 2 : 4)).subject }))).file;
}
