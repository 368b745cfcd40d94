/** What the requests of every route share. Each of OpenAI's parameters either has its effect, or is refused by name. */
import { z } from "zod";
import { withoutNulls } from "../../answering/refusal.js";

/** A parameter that is taken only at the values which ask for nothing. */
export const only = (values: readonly unknown[], why: string) =>
  z
    .unknown()
    .refine((value) => values.some((each) => JSON.stringify(each) === JSON.stringify(value)), why)
    .optional();
export const unsupported = (advice = "Leave it out") => only([], `is not supported. ${advice}`);
export const lean = <Schema extends z.ZodType>(schema: Schema) => z.preprocess(withoutNulls, schema);
export const count = z.int().positive();

const stopString = z.string().min(1).max(256);
export const stop = z
  .union([stopString, z.array(stopString).max(16)], { error: "must be up to 16 texts of 1 to 256 characters" })
  .default([])
  .transform((given) => [given].flat());
export const temperature = z.number().min(0).max(100);

const NO_PENALTY = "must be 0: the engine applies no penalties";
export const shared = {
  model: z.string().optional(),
  max_tokens: count.optional(),
  temperature: temperature.default(1),
  top_p: z.number().min(0).max(1).default(1),
  top_k: z.int().min(-1).default(0),
  n: count.max(128).default(1),
  // OpenAI's seeds have 64 bits, which is more than a safe integer.
  seed: z.number().refine(Number.isInteger, "must be a whole number").optional(),
  stop,
  stream: z.boolean().default(false),
  stream_options: lean(
    z.strictObject({
      include_usage: z.boolean().optional(),
      include_obfuscation: only([false], "must be false: chunks are not padded"),
    }),
  ).optional(),
  frequency_penalty: only([0], NO_PENALTY),
  presence_penalty: only([0], NO_PENALTY),
  logit_bias: only([{}], "must be empty: the engine does not change logits"),
  /** A label for the caller's own records. */
  user: z.string().optional(),
};
type Shared = z.output<z.ZodObject<typeof shared>>;

/** `alternatives` is how many of the likeliest tokens the request asks for, under the key `param`. */
export function checkSampling(request: Shared, param: string, alternatives: number, context: z.RefinementCtx): void {
  const refuse = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
  const isGreedy = request.temperature === 0;
  const whole = "unless temperature is 0: the engine samples from the whole distribution";
  if (!isGreedy && request.top_p < 1) refuse("top_p", `must be 1 ${whole}`);
  if (!isGreedy && request.top_k > 0) refuse("top_k", `must be 0 ${whole}`);
  if (alternatives > (isGreedy ? 1 : 0))
    refuse(param, "must be 0, or 1 at temperature 0: the engine scores only the token that it chose");
  if (request.stream_options && !request.stream) refuse("stream_options", "needs stream to be true");
}
