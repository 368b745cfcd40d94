/** What a request may hold. Each of OpenAI's parameters either has its effect, or is refused by name. */
import { z } from "zod";
import { withoutNulls } from "./refusal.js";

/** A parameter that is taken only at the values which ask for nothing. */
const only = (values: readonly unknown[], why: string) =>
  z
    .unknown()
    .refine((value) => values.some((each) => JSON.stringify(each) === JSON.stringify(value)), why)
    .optional();
const unsupported = (advice = "Leave it out") => only([], `is not supported. ${advice}`);
const lean = <Schema extends z.ZodType>(schema: Schema) => z.preprocess(withoutNulls, schema);
const count = z.int().positive();

const stopString = z.string().min(1).max(256);
const stop = z
  .union([stopString, z.array(stopString).max(16)], { error: "must be up to 16 texts of 1 to 256 characters" })
  .default([])
  .transform((given) => [given].flat());
const temperature = z.number().min(0).max(100);

const NO_PENALTY = "must be 0: the engine applies no penalties";
const shared = {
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
function checkSampling(request: Shared, param: string, alternatives: number, context: z.RefinementCtx): void {
  const refuse = (key: string, message: string) => context.addIssue({ code: "custom", path: [key], message });
  const isGreedy = request.temperature === 0;
  const whole = "unless temperature is 0: the engine samples from the whole distribution";
  if (!isGreedy && request.top_p < 1) refuse("top_p", `must be 1 ${whole}`);
  if (!isGreedy && request.top_k > 0) refuse("top_k", `must be 0 ${whole}`);
  if (alternatives > (isGreedy ? 1 : 0))
    refuse(param, "must be 0, or 1 at temperature 0: the engine scores only the token that it chose");
  if (request.stream_options && !request.stream) refuse("stream_options", "needs stream to be true");
}

const textPart = z.strictObject({ type: z.literal("text"), text: z.string() });
const content = z
  .union([z.string(), z.array(textPart)], { error: 'must be text, or parts of type "text": the model reads no other' })
  .transform((given) => (typeof given === "string" ? given : given.map(({ text }) => text).join("\n")));
const speaker = unsupported("The chat template has no place for it, so put it in the content");
const toolName = z.string().regex(/^[\w.-]{1,64}$/, "must be up to 64 letters, digits, _, - and .");

const message = z.discriminatedUnion("role", [
  z.strictObject({ role: z.enum(["system", "developer", "user"]), content, name: speaker }),
  z.strictObject({
    role: z.literal("assistant"),
    content: content.default(""),
    name: speaker,
    // Client libraries add keys of their own to the reply that they send back.
    tool_calls: z
      .array(z.object({ id: z.string().optional(), function: z.object({ name: z.string(), arguments: z.string() }) }))
      .default([]),
    reasoning_content: z.string().optional(),
    annotations: only([[]], "must be empty"),
  }),
  z.strictObject({
    role: z.literal("tool"),
    content,
    tool_call_id: z.string().optional(),
    name: z.string().optional(),
  }),
]);

const tool = z.strictObject({
  type: z.literal("function"),
  function: lean(
    z.strictObject({
      name: toolName,
      description: z.string().default(""),
      parameters: z.record(z.string(), z.unknown()).default({ type: "object", properties: {} }),
      strict: only([false], "must be false: the engine cannot hold a reply to a schema"),
    }),
  ),
});

export const chatRequest = z
  .strictObject({
    ...shared,
    messages: z.array(lean(message)).min(1).max(2048),
    max_completion_tokens: count.optional(),
    logprobs: z.boolean().default(false),
    top_logprobs: z.int().min(0).default(0),
    tools: z.array(tool).max(128).default([]),
    tool_choice: z
      .union(
        [
          z.enum(["auto", "none", "required"]),
          z.strictObject({ type: z.literal("function"), function: z.strictObject({ name: toolName }) }),
        ],
        { error: 'must be "auto", "none", "required" or one function' },
      )
      .default("auto"),
    parallel_tool_calls: z.boolean().default(true),
    chat_template_kwargs: z.strictObject({ enable_thinking: z.boolean().optional() }).optional(),
    reasoning_effort: only(["none"], 'must be "none". To turn thinking on, set chat_template_kwargs.enable_thinking'),
    response_format: only([{ type: "text" }], 'must be of type "text": the engine cannot hold a reply to a format'),
    modalities: only([["text"]], 'must be ["text"]'),
    store: only([false], "must be false: the server keeps no completions"),
    service_tier: only(["auto", "default"], 'must be "auto" or "default"'),
    functions: unsupported("Use tools"),
    function_call: unsupported("Use tool_choice"),
    audio: unsupported(),
    metadata: unsupported(),
    prediction: unsupported(),
    prompt_cache_key: unsupported(),
    prompt_cache_retention: unsupported(),
    safety_identifier: unsupported(),
    verbosity: unsupported(),
    web_search_options: unsupported(),
  })
  .superRefine((request, context) => {
    checkSampling(request, "top_logprobs", request.top_logprobs, context);
    if (request.top_logprobs > 0 && !request.logprobs)
      context.addIssue({ code: "custom", path: ["top_logprobs"], message: "needs logprobs to be true" });
  });
export type ChatRequest = z.output<typeof chatRequest>;

const tokenIds = z.array(z.int().nonnegative());

export const completionRequest = z
  .strictObject({
    ...shared,
    prompt: z.union([z.string(), tokenIds, z.array(z.string()), z.array(tokenIds)], {
      error: "must be a text, a list of token ids, or a list of either",
    }),
    max_tokens: count.default(16),
    logprobs: z.int().min(0).optional(),
    echo: z.boolean().default(false),
    best_of: count.optional(),
    suffix: only([""], "is not supported. Leave it out"),
  })
  .superRefine((request, context) => {
    checkSampling(request, "logprobs", request.logprobs ?? 0, context);
    if (request.echo && request.logprobs !== undefined)
      context.addIssue({
        code: "custom",
        path: ["echo"],
        message: "does not go with logprobs: prompts are not scored",
      });
    if ((request.best_of ?? request.n) !== request.n)
      context.addIssue({ code: "custom", path: ["best_of"], message: "must equal n" });
  });
export type CompletionRequest = z.output<typeof completionRequest>;

/** The keys and defaults are those of `rl-train generate`. */
export const generateRequest = z.strictObject({
  prompt: z.string().describe("The user message."),
  system: z.string().optional().describe("A system message, in place of the model's own."),
  thinking: z.boolean().optional().describe("Lets a model that can think do so."),
  max_new_tokens: count.default(256).describe("The reply's token limit."),
  temperature: temperature.default(0).describe("0 is greedy."),
  seed: z.int().default(42).describe("The sampling seed."),
  stop: stop.describe("Texts that end the reply."),
});
export type GenerateRequest = z.output<typeof generateRequest>;
