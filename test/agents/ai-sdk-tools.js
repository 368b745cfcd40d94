/** Tools as an application of the AI SDK has them, in each of the forms that it takes. */
import { jsonSchema, tool } from "ai";
import { z } from "zod";
import { z as z3 } from "zod/v3";

const inputSchema = z.object({});

export const tools = {
  weather: tool({
    description: "Looks outside.",
    inputSchema: z.object({ city: z.string().describe("In English."), days: z.int().default(1) }),
    async execute({ city, days }) {
      if (city === "Atlantis") throw new Error("No such city.");
      return { city, days, sky: "rain" };
    },
  }),
  old: tool({ inputSchema: z3.object({ n: z3.number() }), execute: ({ n }) => n + 1 }),
  plain: tool({
    inputSchema: jsonSchema(Promise.resolve({ type: "object", properties: { word: { type: "string" } } })),
    execute: ({ word }, { abortSignal }) => `${word} ${abortSignal?.aborted ?? false}`,
  }),
  slow: tool({
    inputSchema,
    async *execute() {
      yield "loading";
      yield "loaded";
    },
  }),
  brief: tool({
    inputSchema,
    execute: () => ({ rows: [1, 2, 3] }),
    toModelOutput: ({ output }) => ({ type: "text", value: `${output.rows.length} rows` }),
  }),
  silent: tool({ inputSchema, execute: () => {} }),
};
