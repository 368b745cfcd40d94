/** The AI SDK agent that `time-rollout.js` times. Its tool is the calculator, described as in the built-in loop. */
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, jsonSchema, stepCountIs, tool } from "ai";
import { calculate } from "#dist/agents/tools/calculator.js";

export default async ({ messages: [system, ...messages], llm, options: { description, parameters, turns } }) => {
  const execute = ({ expression }) => calculate(expression);
  const tools = { calculator: tool({ description, inputSchema: jsonSchema(parameters), execute }) };
  const model = createOpenAI(llm)(llm.model);
  return (await generateText({ model, system: system.content, messages, tools, stopWhen: stepCountIs(turns) })).text;
};
