/** The config's sections for tasks of several turns. */

import { z } from "zod";
import { InputError } from "../support/errors.js";
import { keysIn } from "../support/keys.js";
import { hideKeys } from "../support/masking.js";
import { type Environment, isEnvironment } from "./environment.js";
import type { RolloutFunction } from "./rollout/function.js";
import { type AiSdkTool, aiSdkTools, isTool, type Tool } from "./tools/tool.js";

/** No JSON value has a function in it, which is what `not: {}` says in the JSON Schema. */
function inline<T>(fits: (value: unknown) => boolean) {
  return z.unknown().refine(fits, { abort: true }).meta({ not: {} }) as z.ZodType<T, T>;
}

// biome-ignore lint/suspicious/noExplicitAny: each tool declares the type of its own rows.
type AnyTool = Tool<z.ZodType, undefined, any>;

export const BUILT_IN_TOOLS: readonly string[] = ["calculator"];

const toolList = z.array(
  z.union([z.string().min(1), inline<AnyTool>(isTool)], { error: "must be calculator or a module's path" }),
);
type ToolSet = Record<string, AiSdkTool>;

const toolSettings = z
  .preprocess(
    (given: ToolSet | (string | AnyTool | ToolSet)[]) =>
      Array.isArray(given)
        ? given.flatMap((entry): unknown[] => aiSdkTools(entry) ?? [entry])
        : (aiSdkTools(given) ?? given),
    toolList,
  )
  .prefault([])
  .describe("The model's tools: `calculator`, or paths of modules that export tools.");

const texts = z.record(z.string(), z.string());

const serverSettings = z
  .strictObject({
    type: z
      .enum(["stdio", "http", "streamable-http", "sse"])
      .optional()
      .describe("By default stdio for a command. For a URL, Streamable HTTP, and SSE if that is refused."),
    command: z.string().min(1).optional().describe("The program of a server on standard input and output."),
    args: z.array(z.string()).optional().describe("Its arguments."),
    env: texts.optional().describe("Its environment variables, besides HOME, PATH and a few like them."),
    cwd: z.string().min(1).optional().describe("Its folder. By default, the config's."),
    url: z.string().min(1).optional().describe("The address of a server on HTTP."),
    headers: texts.optional().describe("Sent with each request to it."),
    tools: z.array(z.string()).optional().describe("Offers only these of its tools, by their own names."),
    disabled: z.boolean().optional().describe("Leaves the server out."),
  })
  .superRefine((server, context) => {
    const isLocal = server.command !== undefined;
    if (isLocal === (server.url !== undefined)) return context.addIssue('needs either a "command" or a "url"');
    const stray = (isLocal ? ["headers"] : ["args", "env", "cwd"]).find((key) => key in server);
    const isMistyped = server.type !== undefined && isLocal !== (server.type === "stdio");
    if (stray || isMistyped)
      context.addIssue(`has a "${isLocal ? "command" : "url"}", which its "${stray ?? "type"}" does not go with`);
  });
export type ServerSettings = z.output<typeof serverSettings>;

const remoteAgentSettings = z.strictObject({
  url: z.string().min(1).describe("The agent's address, or that of its card."),
  headers: texts.optional().describe("Sent with each request to it."),
  description: z.string().min(1).optional().describe("What the model is told of it. By default, what its card says."),
});
export type RemoteAgentSettings = z.output<typeof remoteAgentSettings>;

const environmentSettings = z
  .strictObject({
    module: z
      // biome-ignore lint/suspicious/noExplicitAny: each environment declares the types of its own state, options and rows.
      .union([z.string().min(1), inline<Environment<any, any, any>>(isEnvironment)], {
        error: "must be the path of a module with a start and a step",
      })
      .describe("A TypeScript or JavaScript file whose default export is the environment. From code, the object."),
    options: z.record(z.string(), z.unknown()).default({}).describe("Passed to its start as `options`."),
    gamma: z
      .number()
      .min(0)
      .max(1)
      .default(1)
      .describe("The discount: the reward of step n is multiplied by gamma to the power n."),
  })
  .nullable()
  .default(null)
  .describe("A game, a simulator or a simulated user that answers the model: its `module`, `options` and `gamma`.");

const rolloutSettings = z
  .strictObject({
    module: z
      // biome-ignore lint/suspicious/noExplicitAny: each function declares the types of its own rows and options.
      .union([z.string().min(1), inline<RolloutFunction<any, any>>((value) => typeof value === "function")], {
        error: "must be the path of a module whose default export is a function",
      })
      .describe("A TypeScript or JavaScript file whose default export plays an episode. From code, the function."),
    options: z.record(z.string(), z.unknown()).default({}).describe("Passed to the function as `options`."),
    max_sequences: z
      .int()
      .min(1)
      .max(1000)
      .default(32)
      .describe("The most conversations that an episode may begin, those of sub-agents included."),
  })
  .nullable()
  .default(null)
  .describe("An agent of your own that plays the episodes: its `module`, `options` and `max_sequences`.");

const episodeSettings = z
  .strictObject({
    max_turns: z.int().min(1).max(1000).default(8).describe("The most replies of the model in an episode."),
    max_tokens: z
      .int()
      .min(2)
      .nullable()
      .default(null)
      .describe(
        "The most tokens of an episode, prompt and results included. null is 2048, or twice the prompt if that is more.",
      ),
    max_calls_per_turn: z
      .int()
      .min(1)
      .max(1000)
      .default(8)
      .describe("The most tool calls in one reply. Further calls get an error."),
    max_result_characters: z
      .int()
      .positive()
      .default(4000)
      .describe("A longer tool result or observation is cut to this length."),
    timeout_seconds: z
      .number()
      .positive()
      .max(86_400)
      .default(30)
      .describe("The time limit of a tool call or an environment's step. Past it, the episode fails."),
    concurrency: z
      .int()
      .positive()
      .default(512)
      .describe("The most tool calls and environment steps that run at once."),
    processes: z
      .int()
      .min(1)
      .max(64)
      .default(1)
      .describe("The processes that run each tool or environment module. Raise it if a module computes or blocks."),
    max_faults: z
      .int()
      .min(0)
      .max(100)
      .default(50)
      .describe("The run stops if more than this many of a tool's or environment's last 100 calls broke."),
    max_tool_errors: z
      .int()
      .min(0)
      .nullable()
      .default(50)
      .describe(
        "The run stops if a tool gives only errors in more than this many episodes in a row. null is no limit.",
      ),
  })
  .prefault({})
  .describe("The limits of episodes with tools, an environment or a rollout.");
export type EpisodeSettings = z.output<typeof episodeSettings>;

export const agentSettings = z.strictObject({
  tools: toolSettings,
  mcpServers: z
    .record(z.string().regex(/^[\w-]{1,40}$/), serverSettings, {
      error: (issue) =>
        issue.code === "invalid_key" ? "a server's name is up to 40 letters, digits, _ and -" : undefined,
    })
    .default({})
    .describe("MCP servers by name, each with a `command` or a `url`. The model can call their tools."),
  a2aAgents: z
    .record(z.string().regex(/^[\w-]{1,64}$/), remoteAgentSettings, {
      error: (issue) =>
        issue.code === "invalid_key" ? "an agent's name is up to 64 letters, digits, _ and -" : undefined,
    })
    .default({})
    .describe("Remote agents (A2A protocol) by name, each with a `url`. Each becomes a tool."),
  environment: environmentSettings,
  rollout: rolloutSettings,
  episode: episodeSettings,
});
export type AgentSettings = z.output<typeof agentSettings>;

const VARIABLE = /\$\{([A-Z_][A-Z\d_]*)(?::-([^}]*))?\}/g;

/** The environment variables that some settings read. */
export function variablesIn(settings: object): string[] {
  return [...JSON.stringify(settings).matchAll(VARIABLE)].map(([, name]) => name!);
}

/** The settings with each `${NAME}` replaced from the environment, which keeps keys out of the config. */
export function withVariables<Settings>(server: Settings, where: string): Settings {
  const variable = (_: string, name: string, fallback?: string) => {
    const value = process.env[name] || (fallback ?? process.env[name]);
    if (value === undefined) throw new InputError(`${where} needs the environment variable ${name}. Set it.`);
    return value;
  };
  return JSON.parse(JSON.stringify(server), (name, value) => {
    if (typeof value !== "string") return value;
    const filled = value.replace(VARIABLE, variable);
    hideKeys(keysIn(name, filled));
    return filled;
  });
}

export function activeServers({ mcpServers }: Pick<AgentSettings, "mcpServers">): [string, ServerSettings][] {
  return Object.entries(mcpServers).filter(([, { disabled }]) => !disabled);
}

export function namesTools(settings: AgentSettings): boolean {
  return settings.tools.length + activeServers(settings).length + Object.keys(settings.a2aAgents).length > 0;
}

/** The paths of the modules of the tools, the environment and the rollout. */
export function modulePaths({ tools, environment, rollout }: AgentSettings): string[] {
  return [...tools, environment?.module, rollout?.module].filter(
    (entry): entry is string => typeof entry === "string" && !BUILT_IN_TOOLS.includes(entry),
  );
}

/** The most tokens of an episode whose prompt has `promptTokens`. The model's context limits it too. */
export function episodeTokens({ max_tokens }: Pick<EpisodeSettings, "max_tokens">, promptTokens: number): number {
  return max_tokens ?? Math.max(2048, 2 * promptTokens);
}
