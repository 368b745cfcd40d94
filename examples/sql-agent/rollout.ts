/** All that joins the agent to rl-train: it gets the address of the model in training, and its answer gets a reward. */
import { createOpenAI } from "@ai-sdk/openai";
import type { RolloutFunction } from "rl-train";
import { shopAgent } from "./agent.js";

const rollout: RolloutFunction<{ question: string; expected: string }> = async ({ row, llm }) => {
  const answer = await shopAgent(createOpenAI(llm)(llm.model), row.question);
  return { answer, reward: answer === row.expected ? 1 : 0 };
};
export default rollout;
