/** Episodes of a user's own agent, on a model whose tokens follow a script. */
import { setImmediate, setTimeout } from "node:timers/promises";
import { Agent } from "#dist/agents/agent.js";
import { engineModel } from "#dist/chat/engine-model.js";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { parseEvalConfig } from "#dist/run/config/file.js";
import { tinyModelFolder } from "./runs.js";

export const { chat } = await openModelFolder(tinyModelFolder);

export const user = (content) => ({ role: "user", content });

/** A chat completion's message. A refusal is thrown, with its `status` and `code`. */
export async function complete({ baseURL, apiKey, model }, messages, fields = {}) {
  const response = await fetch(`${baseURL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${apiKey}` },
    body: JSON.stringify({ model, messages: [messages].flat(), ...fields }),
  });
  const { error, choices } = await response.json();
  if (error) throw Object.assign(new Error(error.message), { status: response.status, code: error.code });
  return choices[0].message;
}

/** The tool of `TOOL_LESSON`, as a request has it. */
export const T = [
  { type: "function", function: { name: "t", description: "", parameters: { type: "object", properties: {} } } },
];

/** Calls the model until it calls no tool, and gives its last words. */
export async function toolLoop(llm, messages, run = () => "ok", fields = {}) {
  for (const history = [...messages]; ; ) {
    const reply = await complete(llm, history, { tools: T, ...fields });
    if (!reply.tool_calls) return reply.content;
    history.push(reply);
    for (const { id } of reply.tool_calls) history.push({ role: "tool", tool_call_id: id, content: await run() });
  }
}

/** A tool loop whose tool asks two sub-agents at once. They are started in an order that no seed decides. */
export async function withSubAgents({ llm, messages, random }) {
  const said = [];
  const ask = async (question, i) => {
    await setTimeout(8 * Math.random());
    said[i] = (await complete(llm, user(question), { max_tokens: 5 })).content;
  };
  const answer = await toolLoop(llm, messages, () => Promise.all(["a", "b"].map(ask)).then(() => "ok"));
  return { answer, reward: random() + (Buffer.from(said.join()).reduce((total, byte) => total + byte, 0) % 7) };
}

/**
 * `script` is given each prompt's text and the request, and returns the reply. That is spelt a byte at a time, as no
 * tokenizer would, so a history that was encoded again shows. `requests` gains each request.
 */
export function scriptedTokens(script, { format = chat, thinking = false, maxPositions = 2048 } = {}) {
  const requests = [];
  async function sample(request) {
    requests.push(request);
    await setImmediate();
    const text = await script(format.spell(request.prompt), request);
    request.signal?.throwIfAborted();
    const parts = text.split(/(<\/?think>)/).flatMap((part, i) => (i % 2 ? [part] : [...part]));
    const tokens = [...parts.flatMap((part) => format.encodeRaw(part)), format.endOfTurn].slice(
      0,
      request.maxNewTokens,
    );
    const finishReason = tokens.at(-1) === format.endOfTurn ? "stop" : "length";
    return { tokens, logProbs: tokens.map(() => -1), finishReason };
  }
  return Object.assign(engineModel({ sample, release() {}, maxPositions }, format, thinking), { requests });
}

/** Opens a rollout until the test `t` ends, and gives a function that plays one episode of it. */
export async function player(t, module, { rollout, ...settings } = {}) {
  const config = parseEvalConfig({ rollout: { module, ...rollout }, ...settings });
  const agent = await Agent.open({ messages: ({ question }) => [user(question)] }, config);
  t.after(() => agent.close());
  return (model, row = {}, sampling = {}) => {
    const usual = { maxNewTokens: 200, temperature: 0.7, key: [1], training: true };
    return agent.play(model, { id: "p", question: "Q", row }, { ...usual, ...sampling }, [2]);
  };
}

/** The text of the trained tokens in each sequence of an episode. */
export const trainedTexts = ({ trace }) =>
  [trace, ...(trace.more ?? [])].map(({ tokens, mask }) => chat.spell(tokens.filter((_, i) => mask[i])));
