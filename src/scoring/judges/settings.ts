/** The settings of a judge, and of what it is asked. `openJudge` in src/scoring/judges/open.ts opens one. */
import { z } from "zod";
import type { ChatModel } from "../../chat/chat-model.js";
import { callSettings } from "../../chat/remote/calls.js";

const name = z.string().min(1);

/** No JSON value has a function, which is what `not: {}` says in the JSON Schema. */
const ownModel = z
  .unknown()
  .refine((value) => typeof Object(value).reply === "function", "must be a ChatModel, with a reply function")
  .meta({ not: {} }) as z.ZodType<ChatModel, ChatModel>;

function subjectFault(judge: Record<string, unknown>): string | undefined {
  const has = (key: string) => judge[key] !== undefined;
  const kinds = ["endpoint", "servers", "agent", "chatModel"].filter(has);
  const [kind] = kinds;
  if (kinds.length > 1) return `has both "${kind}" and "${kinds[1]}": keep one`;
  if (!kind && !has("model")) return 'names no judge: add "model", "endpoint", "servers" or "agent"';
  if (kind && has("adapter")) return `has an "adapter", which only a local model takes: remove it or "${kind}"`;
  if (has("model") && (kind === "agent" || kind === "chatModel")) return `has both "${kind}" and "model": keep one`;
  if (kind !== "endpoint" && judge.key_env !== "OPENAI_API_KEY") return 'has a "key_env", which is for an "endpoint"';
  if (kind !== "endpoint" && judge.cache !== null) return 'has a "cache", which is for an "endpoint"';
  return undefined;
}

/** Which model judges, and how it is called. */
export const judgeSettings = z
  .strictObject({
    model: name.optional().describe("A hub name or a folder. With `endpoint` or `servers`, the model's name there."),
    adapter: name.optional().describe("A PEFT adapter of a local model."),
    endpoint: name.optional().describe("The URL of an OpenAI-compatible API."),
    servers: z.array(name).min(1).optional().describe("The URLs of several `rl-train serve` of one model."),
    agent: name.optional().describe("The URL of an A2A agent."),
    chatModel: ownModel.optional().describe("From code, your own ChatModel."),
    ...callSettings.shape,
    cache: name
      .nullable()
      .default(null)
      .describe("A folder that keeps an endpoint's verdicts, so that none is paid for twice. Null keeps none."),
    temperature: z
      .number()
      .min(0)
      .max(2)
      .nullable()
      .default(null)
      .describe("Of a judge that writes its verdict. Null is 0, or 0.7 where a question is repeated."),
    max_new_tokens: z.int().positive().default(1024).describe("The token limit of the judge's reply."),
    max_prompt_tokens: z
      .int()
      .min(64)
      .default(4096)
      .describe("A local judge plans its memory for this. A longer prompt is an error, and is never cut."),
  })
  .superRefine(
    (judge, context) => {
      const fault = subjectFault(judge);
      if (fault) context.addIssue(fault);
    },
    { when: ({ issues }) => issues.length === 0 },
  )
  .describe("The model that judges, and how it is called.");

export type JudgeSettings = z.input<typeof judgeSettings>;
export type FullJudgeSettings = z.output<typeof judgeSettings>;

export function isLocalJudge({ endpoint, servers, agent, chatModel }: JudgeSettings): boolean {
  return !(endpoint ?? servers ?? agent ?? chatModel);
}

/** The criteria that have a name. */
export const CRITERIA = {
  factual_accuracy: "Every fact and result in the answer is correct.",
  helpfulness: "The answer gives what the question asks for, fully and in a form that can be used.",
  conciseness: "The answer says what is needed, with no repetition, padding or digression.",
  coherence: "The answer is well ordered, and each part follows from those before it without contradiction.",
  explainability: "The answer shows how it reaches its result, in steps that a reader can follow and check.",
};
const CRITERION_NAMES = Object.keys(CRITERIA) as (keyof typeof CRITERIA)[];

const text = z.string().regex(/\S/, "must not be blank");
const criterion = z.union(
  [
    z.enum(CRITERION_NAMES),
    z.strictObject({
      name: text.describe("Its name in results."),
      description: text.describe("What a good answer is like. It may say what earns each score."),
      steps: z.array(text).min(1).optional().describe("The steps to judge by. Without them, G-Eval writes its own."),
    }),
  ],
  { error: `must be one of ${CRITERION_NAMES.join(", ")}, or your own as {"name": …, "description": …}` },
);

/** One of `CRITERIA` by its name, or the user's own. */
export type Criterion = z.input<typeof criterion>;
export type FullCriterion = Exclude<Criterion, string>;

export function fullCriterion(given: Criterion): FullCriterion {
  return typeof given === "string" ? { name: given, description: CRITERIA[given] } : given;
}

const criteriaList = z
  .array(criterion)
  .min(1)
  .max(100)
  .refine((list) => new Set(list.map((each) => fullCriterion(each).name)).size === list.length, "names one twice");

export const criteria = criteriaList
  .default(["factual_accuracy", "helpfulness"])
  .describe("What answers are judged on.");

const GOAL = {
  name: "goal",
  description: "The agent achieves what it is asked for, correctly and with no needless steps.",
};
export const episodeCriteria = criteriaList.default([GOAL]).describe("What episodes are judged on.");

export const repeats = z
  .int()
  .min(1)
  .max(100)
  .default(1)
  .describe("Asks this many times, and takes the mean. A local judge's score is that mean already.");
