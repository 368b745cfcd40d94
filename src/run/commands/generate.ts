import { z } from "zod";
import { openForSampling, withChatModel } from "../../chat/setup.js";
import { deviceSettings } from "../../engine/device/open.js";
import type { Message } from "../../engine/text/chat-format.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";

const generateSettings = z.strictObject({
  /** A hub name or a folder. */
  model: z.string().min(1),
  /** A PEFT adapter's folder. */
  adapter: z.string().min(1).optional(),
  /** Sent as a user message. */
  prompt: z.string(),
  system: z.string().optional(),
  /** By default off, unless the model is an export of a run that had it on. */
  thinking: z.boolean().optional(),
  max_new_tokens: z.int().positive().default(256),
  /** 0 is greedy. */
  temperature: z.number().min(0).max(100).default(0),
  seed: z.int().default(42),
  ...deviceSettings.shape,
});
export type GenerateSettings = z.input<typeof generateSettings>;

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
  const { adapter, system, max_new_tokens: maxNewTokens, temperature } = settings;
  const files = await openForSampling(settings, observer);
  const thinking = settings.thinking ?? files.defaults.thinking ?? false;
  const messages: Message[] = [{ role: "user", content: settings.prompt }];
  if (system !== undefined) messages.unshift({ role: "system", content: system });
  const workload = {
    sequenceTokens: files.chat.encodePrompt(messages, { thinking }).length + maxNewTokens,
    replies: 1,
  };
  const { text, finishReason, trace } = await withChatModel(
    { files, adapter, thinking, workload, settings, observer },
    (model) => model.reply(messages, { maxNewTokens, temperature, key: [settings.seed, "generate"] }),
  );
  const { promptTokens, tokens, logProbs } = trace!;
  return { prompt_token_ids: promptTokens, token_ids: tokens, logprobs: logProbs, text, finish_reason: finishReason };
}
