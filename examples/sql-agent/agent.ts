/** An ordinary AI SDK agent, which answers questions about a shop from its SQLite database. */
import { readFileSync } from "node:fs";
import { generateText, type LanguageModel, stepCountIs, tool } from "ai";
import initSqlJs from "sql.js";
import { z } from "zod";

// A copy in memory, which a query can only read.
const db = new (await initSqlJs()).Database(readFileSync(new URL("shop.sqlite", import.meta.url)));

export const system = `Answer from the shop's database. Reply with the value alone.
customers(name, city, joined, owner, phone)
products(name, category, price, stock, weight, supplier)
orders(id, customer, product, quantity, status, carrier)`;

export const tools = {
  query: tool({
    description: "Runs one SQLite query.",
    inputSchema: z.object({ sql: z.string() }),
    execute: ({ sql }) => {
      const statement = db.prepare(`SELECT * FROM (${sql.replace(/;\s*$/, "")}) LIMIT 5`);
      const rows = [];
      while (statement.step()) rows.push(statement.get());
      statement.free();
      return rows;
    },
  }),
};

export async function shopAgent(model: LanguageModel, question: string): Promise<string> {
  const { text } = await generateText({
    model,
    system,
    tools,
    prompt: question,
    temperature: 0,
    maxOutputTokens: 64,
    stopWhen: stepCountIs(3),
  });
  return text.trim();
}
