/** Scores the agent on the test questions against any OpenAI-compatible server: `jiti score.ts URL [MODEL]`. */
import { readFileSync } from "node:fs";
import { createOpenAI } from "@ai-sdk/openai";
import { shopAgent } from "./agent.js";

const [baseURL, name = "shop"] = process.argv.slice(2);
// Chat completions, as not every server has the Responses API.
const model = createOpenAI({ baseURL, apiKey: "none" }).chat(name);
const lines = readFileSync(new URL("test.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n");
const waiting = lines.map((line) => JSON.parse(line) as { question: string; expected: string });

let right = 0;
async function work(): Promise<void> {
  for (let row = waiting.pop(); row; row = waiting.pop()) {
    const answer = await shopAgent(model, row.question).catch((error) => console.error(error.message));
    if (answer === row.expected) right++;
  }
}
await Promise.all(Array.from({ length: 16 }, work));
console.log(`${right} of ${lines.length} are right: ${((100 * right) / lines.length).toFixed(1)}%`);
