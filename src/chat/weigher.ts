/** Weighs given replies by the model's own probabilities, with one forward pass and no sampling. */
import { setImmediate } from "node:timers/promises";
import type { Adapter } from "../engine/model/adapter.js";
import type { Example } from "../engine/model/micro-batches.js";
import type { Passes, Scores } from "../engine/model/passes.js";
import { commonLength } from "../engine/model/prefixes.js";
import type { ChatFormat } from "../engine/text/chat-format.js";
import { largest, sum } from "../support/numbers.js";
import { type ChatModel, TooLong } from "./chat-model.js";

/** Whoever asks together is scored together, so that the instructions which their prompts share are computed once. */
export function weigher(passes: Passes, adapter: Adapter | undefined, chat: ChatFormat): Required<ChatModel>["weigh"] {
  const room = Math.min(passes.plan.tokens, passes.model.positions);
  let waiting: { examples: Example[]; scores: Promise<Scores[]> } | undefined;

  async function scoreSoon(examples: Example[]): Promise<Scores[]> {
    await setImmediate();
    waiting = undefined;
    return passes.score(examples, adapter, 1);
  }

  return async (messages, replies) => {
    const starts = replies.map((reply) => chat.encodeReply(reply).slice(0, -1));
    // What all the replies begin with is taken as said, and each keeps at least its last token.
    const shared = Math.min(...starts.map((tokens) => commonLength(tokens, starts[0]!, tokens.length - 1)));
    const prompt = [...chat.withoutOpenThinking(chat.encodePrompt(messages)), ...starts[0]!.slice(0, shared)];
    const own = starts.map((tokens) => ({ prompt, completion: tokens.slice(shared) }));
    const length = prompt.length + largest(own.map(({ completion }) => completion.length));
    if (length > room) throw new TooLong(`the prompt has ${length} tokens, and there is room for ${room}`);
    if (!waiting) {
      const examples: Example[] = [];
      waiting = { examples, scores: scoreSoon(examples) };
    }
    const end = waiting.examples.push(...own);
    const scores = (await waiting.scores).slice(end - own.length, end);
    return { logProbs: scores.map(({ logProbs }) => sum(logProbs)), promptTokenCount: prompt.length };
  };
}
