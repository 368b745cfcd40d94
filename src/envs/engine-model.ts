import type { ChatFormat, Message } from "../model/text/chat-format.js";
import type { Sampler } from "../rollout/sampler.js";
import type { ChatModel } from "./chat-model.js";

/** Our own engine as a `ChatModel`. Its replies carry the sampled token ids. */
export function engineModel(sampler: Sampler, chat: ChatFormat, thinking: boolean): ChatModel {
  // A group asks with one list of messages, back to back, which is then encoded once.
  let last: { text: string; tokens: number[] } | undefined;
  const encode = (messages: readonly Message[]) => {
    const text = JSON.stringify(messages);
    if (last?.text !== text) last = { text, tokens: chat.encodePrompt(messages, { thinking }) };
    return last.tokens;
  };
  return {
    async reply(messages, options) {
      const promptTokens = encode(messages);
      const { tokens, logProbs, finishReason } = await sampler.sample({ ...options, prompt: promptTokens });
      const trace = { promptTokens, tokens, logProbs };
      return { text: chat.decode(tokens), finishReason, tokenCount: tokens.length, trace };
    },
  };
}
