/** The requests that only `serve` takes. */
import { z } from "zod";
import { count, only, replyCount, shared, stop, temperature, topCount } from "../chat/openai/server/fields.js";

const tokenIds = z.array(z.int().nonnegative());

export const completionRequest = z
  .strictObject({
    ...shared,
    prompt: z.union([z.string(), tokenIds, z.array(z.string()), z.array(tokenIds)], {
      error: "must be a text, a list of token ids, or a list of either",
    }),
    max_tokens: count.default(16),
    n: replyCount,
    logprobs: topCount.optional(),
    echo: z.boolean().default(false),
    best_of: count.optional(),
    suffix: only([""], "is not supported. Leave it out"),
  })
  .superRefine((request, context) => {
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
