/**
 * Trains a few steps on a generated file of 274 bytes a row, and prints the most memory that the process held.
 * Usage: node scripts/measure-large-data.js MODEL [ROWS] [questions|chats] [jsonl|json|csv]
 */
import { createWriteStream, mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { train } from "#dist/index.js";
import { formatBytes } from "#dist/support/numbers.js";

const [model, count = "956544", layout = "questions", format = "jsonl"] = process.argv.slice(2);
const ROW_BYTES = 274;
const PADDING = " It is a fine day.".repeat(20);

const LAYOUTS = {
  questions: (i, padding) => ({
    question: `Ann’s crate holds ${i} pears.${padding} She adds 7. How many are there?`,
    answer: `${i} + 7 = <<${i}+7=${i + 7}>>${i + 7}\n#### ${i + 7}`,
  }),
  chats: (i, padding) => ({
    messages: [
      { role: "user", content: `Where is order ${i}?${padding}` },
      { role: "assistant", content: `Order ${i} has shipped.` },
    ],
  }),
};
const cellsOf = (row) => Object.values(row).map((cell) => (typeof cell === "string" ? cell : JSON.stringify(cell)));
const FORMATS = {
  jsonl: (row) => `${JSON.stringify(row)}\n`,
  json: (row, i) => `${i === 0 ? "[" : ","}${JSON.stringify(row)}${i === Number(count) - 1 ? "]" : ""}`,
  csv: (row, i) =>
    `${i === 0 ? `${Object.keys(row)}\n` : ""}${cellsOf(row).map((cell) => `"${cell.replaceAll('"', '""')}"`)}\n`,
};

function* lines() {
  const write = (i, padding) => FORMATS[format](LAYOUTS[layout](i, padding), i);
  let text = "";
  for (let i = 0; i < Number(count); i++) {
    const room = ROW_BYTES - Buffer.byteLength(write(i, ""));
    text += write(i, PADDING.slice(0, room));
    if (i % 1000 > 0) continue;
    yield text;
    text = "";
  }
  yield text;
}

const dir = mkdtempSync(join(tmpdir(), "rl-train-large-"));
try {
  const file = join(dir, `rows.${format}`);
  await pipeline(lines, createWriteStream(file));
  const brief = { max_steps: 2, eval_steps: null };
  const config = {
    model: { base_model: model },
    data: { train: file },
    sft: brief,
    grpo: { ...brief, max_new_tokens: 8 },
    output_dir: join(dir, "run"),
    threads: 1,
  };
  await train(config, { stages: ["prepare", "sft", "grpo"] });
  const { maxRSS, userCPUTime } = process.resourceUsage();
  const size = `${count} rows in ${formatBytes(statSync(file).size)}`;
  console.log(
    `${size}: ${Math.round((maxRSS * 1024) / 1e6)} MB at most, ${Math.round(userCPUTime / 1e6)} s of CPU time`,
  );
} finally {
  rmSync(dir, { recursive: true });
}
