import { constrain, SchemaRefused } from "../engine/grammar/constraint.js";
import type { Sampler, TokenSampler } from "../engine/sampling/sampler.js";
import type { ChatFormat, Message, PromptOptions } from "../engine/text/chat-format.js";
import { parseToolCalls, translateCalls } from "../engine/text/tool-calls.js";
import type { ChatModel, ReplyOptions } from "./chat-model.js";

/** A schema that cannot be enforced is passed over, as the caller checks the reply. */
function constraintOf(chat: ChatFormat, { schema, tools, signal }: ReplyOptions) {
  return constrain(chat, { answer: schema, tools }, signal).catch((error) =>
    error instanceof SchemaRefused ? undefined : Promise.reject(error),
  );
}

/**
 * Our own engine as a `ChatModel`. Its replies carry the sampled token ids. An episode goes on from those ids, and only
 * the messages that came after them are encoded.
 */
export function engineModel(
  sampler: TokenSampler & Partial<Pick<Sampler, "decoder">>,
  chat: ChatFormat,
  thinking: boolean,
): ChatModel {
  const context = sampler.decoder?.model.positions ?? sampler.maxPositions;
  /** Each episode's tokens so far, and how many messages they stand for. */
  const episodes = new WeakMap<object, { tokens: readonly number[]; messages: number }>();
  // A group asks with one list of messages, back to back, which is then encoded once.
  let last: { text: string; tokens: number[] } | undefined;
  const encodePrompt = (messages: readonly Message[], options: PromptOptions) => {
    const text = JSON.stringify([messages, options]);
    if (last?.text !== text) last = { text, tokens: chat.encodePrompt(messages, options) };
    return last.tokens;
  };
  const encode = (messages: readonly Message[], { tools, episode }: ReplyOptions) => {
    const past = episode && episodes.get(episode);
    if (!past) return encodePrompt(messages, { thinking, tools });
    return [...past.tokens, ...chat.encodeFollowUp(messages.slice(past.messages), { thinking }, past.tokens.at(-1))];
  };
  return {
    precision: sampler.precision,
    batch: sampler.decoder?.plan.rows,
    tokens: { chat, context, thinking, encodePrompt },
    async reply(messages, options) {
      const { temperature, key, tools, episode, maxTokens, signal } = options;
      const promptTokens = encode(messages, options);
      let { maxNewTokens } = options;
      if (maxTokens !== undefined || episode) {
        const room = Math.min(maxTokens ?? Infinity, context) - promptTokens.length;
        if (room <= 0) return { text: "", finishReason: "length", tokenCount: 0 };
        maxNewTokens = Math.min(maxNewTokens, room);
      }
      const constraint = options.schema && (await constraintOf(chat, options));
      const request = { prompt: promptTokens, maxNewTokens, temperature, key, episode, ...(signal && { signal }) };
      const { tokens, logProbs, finishReason } = await sampler.sample({
        ...request,
        ...(constraint && { constraint }),
      });
      if (episode) episodes.set(episode, { tokens: [...promptTokens, ...tokens], messages: messages.length + 1 });
      // Constrained tokens are not drawn from the model's distribution, so they must not reach training.
      const record = constraint
        ? { promptTokenCount: promptTokens.length }
        : { trace: { promptTokens, tokens, logProbs } };
      const text = chat.openedThinking(promptTokens) + chat.decode(tokens);
      const reply = { text, finishReason, tokenCount: tokens.length, ...record };
      if (!tools?.length) return reply;
      if (options.verbatim)
        return { ...reply, text: translateCalls(reply.text, chat.toolFormat.syntax, "tags", tools) };
      const { content, calls } = parseToolCalls(text, chat.toolFormat.syntax, tools);
      return { ...reply, text: content, toolCalls: calls };
    },
    sample: (request) => sampler.sample(request),
    release(episode) {
      episodes.delete(episode);
      sampler.release(episode);
    },
  };
}
