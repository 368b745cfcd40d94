import { openModel } from "../../chat/open.js";
import { asTrained, warnIfUnfilled } from "../../chat/trained-prompt.js";
import type { Message } from "../../engine/text/chat-format.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { type GenerateSettings, generateSettings } from "./settings.js";

export interface Generation {
  prompt_token_ids: readonly number[];
  /** Ends with the stop token, if one was sampled. */
  token_ids: readonly number[];
  /** At the sampling temperature, or at 1 when greedy. */
  logprobs: readonly number[];
  text: string;
  finish_reason: "stop" | "length";
}

/** Loads a model, and samples one reply. */
export async function generate(
  input: GenerateSettings,
  { observer = {} }: { observer?: Observer } = {},
): Promise<Generation> {
  const settings = validated(generateSettings, input, "generate");
  const { model: name, adapter, system, template, max_new_tokens: maxNewTokens, temperature } = settings;
  const prompt = { template, thinking: settings.thinking };
  const model = await openModel(
    { model: name, adapter, chat_template: settings.chat_template },
    { prompt, hardware: settings, observer },
  );
  try {
    warnIfUnfilled(model.prompt.template, observer);
    const given: Message[] = [{ role: "user", content: settings.prompt }];
    if (system !== undefined) given.unshift({ role: "system", content: system });
    const messages = asTrained(given, model.prompt);
    const { thinking } = model.prompt;
    await model.load(({ chat }) => ({
      sequenceTokens: chat.encodePrompt(messages, { thinking }).length + maxNewTokens,
      replies: 1,
    }));
    const reply = await model.reply(messages, { maxNewTokens, temperature, key: [settings.seed, "generate"] });
    const { promptTokens: prompt_token_ids, tokens: token_ids, logProbs: logprobs } = reply.trace!;
    return { prompt_token_ids, token_ids, logprobs, text: reply.text, finish_reason: reply.finishReason };
  } finally {
    await model.close();
  }
}
