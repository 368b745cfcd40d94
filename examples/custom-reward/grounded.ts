import type { RewardFunction } from "rl-train";

/** 1 if the last reply repeats what a tool returned, less a quarter for each call that failed. */
const grounded: RewardFunction = ({ completion, messages }) => {
  const results = messages.filter(({ role }) => role === "tool");
  const failed = results.filter(({ is_error }) => is_error);
  const numbers: string[] = completion.match(/-?\d+/g) ?? [];
  return Number(results.some(({ content }) => numbers.includes(content))) - failed.length / 4;
};

export default grounded;
