/** The tool-using episodes that every side replays. Each side samples a turn's length, and then takes its planned tokens. */
import { sum } from "#dist/support/numbers.js";
import { randomStream } from "#dist/support/random.js";
import { multiply } from "./sides/tools.js";

/**
 * An episode's turns, `{ prompt, tokens }`, of which all but the last call a tool. A turn has its share of `lengths`, or
 * the tokens that its call needs if those are more. The question's own words stand for the reasoning.
 */
function scriptOf(chat, { prompt, messages }, lengths, random) {
  const words = chat.encodeReply(messages.at(-1).content).slice(0, -1);
  const factor = () => String(100 + Math.floor(900 * random()));
  let history = prompt;
  return lengths.map((length, turn) => {
    const call = { name: "multiply", arguments: { left: factor(), right: factor() } };
    const reply =
      turn < lengths.length - 1 ? { content: " So:", tool_calls: [call] } : { content: `\nFinal Answer: ${factor()}` };
    const ending = [...chat.encodeDraft(chat.draftReply({ role: "assistant", ...reply })), chat.endOfTurn];
    const reasoning = Array.from({ length: Math.max(0, length - ending.length) }, (_, i) => words[i % words.length]);
    const planned = { prompt: history, tokens: [...reasoning, ...ending] };
    const result = { role: "tool", name: call.name, content: multiply(call.arguments) };
    history = [...history, ...planned.tokens, ...chat.encodeFollowUp([result])];
    return planned;
  });
}

/**
 * Turns a group with `turns` lengths for each episode into one with `scripts`. Its `lengths` are then each episode's
 * sampled tokens, and `inserted` counts those of its tools' results.
 */
export function withScripts(chat, group, turns, key) {
  const random = randomStream(key);
  const scripts = Array.from({ length: group.lengths.length / turns }, (_, i) =>
    scriptOf(chat, group, group.lengths.slice(i * turns, (i + 1) * turns), random),
  );
  const lengths = scripts.map((script) => sum(script.map(({ tokens }) => tokens.length)));
  const ends = scripts.map((script) => script.at(-1).prompt.length + script.at(-1).tokens.length);
  return { ...group, scripts, lengths, inserted: ends.map((end, i) => end - group.prompt.length - lengths[i]) };
}
