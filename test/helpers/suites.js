/** Suites on scripted answers. */
import { runSuite } from "#dist/index.js";

/** A ChatModel whose `answer(prompt, messages)` gives a text or a whole reply. `asked` gains each conversation. */
export function answering(answer) {
  const asked = [];
  return {
    asked,
    async reply(messages) {
      asked.push(messages);
      const reply = await answer(messages.at(-1).content, messages);
      return { finishReason: "stop", tokenCount: 5, ...(typeof reply === "string" ? { text: reply } : reply) };
    },
  };
}

/** The result of one case that gets `reply`. */
export async function outcomeOf(checks, reply, suite = {}) {
  const subject = { chatModel: answering(() => reply) };
  return (await runSuite({ ...suite, subject, cases: [{ prompt: "q", ...checks }] })).result.cases[0];
}

/** A case for each letter, which wants "yes" and that letter. */
export const letterCases = (letters) =>
  Array.from(letters, (name) => ({ name, prompt: `Say ${name}`, keywords: ["yes", name] }));
