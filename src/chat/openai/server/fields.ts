/** What the requests of every route share. A parameter that would change the reply has its effect, or is refused by name. */
import { z } from "zod";
import { MOST_TOP_LOG_PROBS } from "../../../engine/sampling/choice.js";
import type { Sampling } from "../../answering/ask.js";
import { withoutNulls } from "../../answering/refusal.js";

/** A parameter that is taken only at the values which ask for nothing. */
export const only = (values: readonly unknown[], why: string) =>
  z
    .unknown()
    .refine((value) => values.some((each) => JSON.stringify(each) === JSON.stringify(value)), why)
    .optional();
export const unsupported = (advice = "Leave it out") => only([], `is not supported. ${advice}`);
export const lean = <Schema extends z.ZodType>(schema: Schema) => z.preprocess(withoutNulls, schema);
/** A parameter that is taken at any value, as it changes no result. */
export const idle = z.unknown().optional();
export const count = z.int().positive();
export const topCount = z.int().min(0).max(MOST_TOP_LOG_PROBS);

const stopString = z.string().min(1).max(256);
export const stop = z
  .union([stopString, z.array(stopString).max(16)], { error: "must be up to 16 texts of 1 to 256 characters" })
  .default([])
  .transform((given) => [given].flat());
export const temperature = z.number().min(0).max(100);
const share = z.number().min(0).max(1);
const penalty = z.number().min(-2).max(2);
const MOST_BIASES = 1024;

export const shared = {
  model: z.string().optional(),
  temperature: temperature.default(1),
  top_p: share.optional(),
  top_k: z.int().min(-1).optional(),
  min_p: share.optional(),
  frequency_penalty: penalty.optional(),
  presence_penalty: penalty.optional(),
  repetition_penalty: z.number().min(0.01).max(100).optional(),
  logit_bias: z
    .record(z.string(), z.number().min(-100).max(100))
    .refine((given) => Object.keys(given).every((key) => /^\d{1,9}$/.test(key)), "must have token ids as its keys")
    .refine((given) => Object.keys(given).length <= MOST_BIASES, `must have at most ${MOST_BIASES} tokens`)
    .optional(),
  // OpenAI's seeds have 64 bits, which is more than a safe integer.
  seed: z.number().refine(Number.isInteger, "must be a whole number").optional(),
  stop,
  stream: z.boolean().default(false),
  stream_options: lean(z.object({ include_usage: z.boolean().optional() })).optional(),
  user: idle,
  metadata: idle,
  safety_identifier: idle,
  service_tier: idle,
  prompt_cache_key: idle,
  prompt_cache_options: idle,
  prompt_cache_retention: idle,
};

/** Of chat and text completions. */
export const replyCount = count.max(128).default(1);

export function samplingOf(request: z.output<z.ZodObject<typeof shared>>, maxNewTokens: number | undefined): Sampling {
  const { temperature, seed, stop, top_k, logit_bias } = request;
  return {
    maxNewTokens,
    temperature,
    seed,
    stop,
    topP: request.top_p,
    topK: top_k && Math.max(0, top_k),
    minP: request.min_p,
    frequencyPenalty: request.frequency_penalty,
    presencePenalty: request.presence_penalty,
    repetitionPenalty: request.repetition_penalty,
    logitBias: logit_bias && new Map(Object.entries(logit_bias).map(([id, bias]) => [Number(id), bias])),
  };
}
