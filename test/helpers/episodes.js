/** Episodes played by a scripted model, and runs in which a tiny model has learnt to call a tool. */
import { z } from "zod";
import { evaluate } from "#dist/index.js";

/** A reply's text that calls a tool. */
export const call = (name, args = {}) => `<tool_call>\n${JSON.stringify({ name, arguments: args })}\n</tool_call>`;

/** A model that gives the next of `replies` in each turn, or the last. A function is given the messages. */
export function scripted(...replies) {
  return {
    async reply(messages, options) {
      const turn = messages.filter(({ role }) => role === "assistant").length;
      const next = replies[Math.min(turn, replies.length - 1)];
      const text = typeof next === "function" ? await next(messages, options) : next;
      return { text, finishReason: "stop", tokenCount: 1 };
    },
  };
}

export const questions = (count) => Array.from({ length: count }, (_, n) => ({ question: `Q${n}`, answer: 7, n }));

/** Evaluates a model on one problem whose answer is 7, or on `settings.data`. */
export const play = (chatModel, settings, options) =>
  evaluate({ chatModel }, { data: { test: questions(1) }, ...settings }, options);

/** The results that each call of a sample's episode was given. */
export const resultsOf = ({ episode }) =>
  episode.messages.filter(({ role }) => role === "tool").map(({ content }) => content);

export const toolWith = (run, name = "t") => ({ name, description: "", parameters: z.object({}), run });

/** Resolves for all of its callers once `count` of them wait, so it hangs unless they run side by side. */
export function barrier(count) {
  const waiting = [];
  return () =>
    new Promise((resolve) => {
      if (waiting.push(resolve) === count) for (const release of waiting.splice(0)) release();
    });
}

const calling = { role: "assistant", content: "", tool_calls: [{ name: "t", arguments: {} }] };

/** For `tinyRunConfig`: SFT that teaches a tiny model to call `t` until it is told "ok", and then to answer. */
export const TOOL_LESSON = {
  task: "text",
  data: {
    train: Array.from({ length: 24 }, (_, n) => ({
      messages: [
        { role: "user", content: `${n}?` },
        ...["more", "ok"].flatMap((content) => [calling, { role: "tool", content }]),
        { role: "assistant", content: "7" },
      ],
    })),
    test: questions(4).map(({ n }) => ({ question: `${n + 30}?`, answer: "7" })),
  },
  prompt: { system: null },
  lora: { rank: 16, target_modules: ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"] },
  sft: { max_steps: 100, batch_size: 1, learning_rate: 1e-2, eval_steps: null },
  grpo: { max_new_tokens: 64, temperature: 0.3, learning_rate: 1e-4, eval_steps: null },
  eval: { max_new_tokens: 64 },
  episode: { max_turns: 3, max_tokens: 640 },
};
