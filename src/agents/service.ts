/** Runs a user's tools or environment and checks what they give, in a module's process or in this one. */
import { z } from "zod";
import type { Row } from "../data/problem.js";
import type { Message, ToolSpec } from "../engine/text/message.js";
import { briefly, messageOf } from "../support/errors.js";
import type { ServiceMaker } from "../support/modules/service.js";
import { randomStream, type StreamKey } from "../support/random.js";
import { type Environment, isEnvironment } from "./environment.js";
import { Fault, isFault } from "./fault.js";
import { fromAiSdk } from "./tools/ai-sdk.js";
import {
  type AiSdkTool,
  aiSdkTools,
  type DescribedTool,
  isAiSdkTool,
  isTool,
  type Tool,
  type ToolResult,
} from "./tools/tool.js";

export type Kind = "tools" | "environment";

export interface Description {
  tools: ToolSpec[];
  /** Whether it is an environment that says which episodes succeeded. */
  judges: boolean;
}

export interface CallRequest {
  name: string;
  args: Record<string, unknown>;
  row: Row;
  /** The episode whose state the tool is given. */
  episode?: number;
}

interface StepRequest {
  episode: number;
  reply: string;
  messages: readonly Message[];
}

const stepResult = z.strictObject({
  observation: z.string().optional(),
  reward: z.number().default(0),
  done: z.boolean().default(false),
});
const checkedStep = stepResult.refine(({ done, observation }) => done || observation !== undefined, {
  error: "it has neither an observation nor done",
});
const startResult = z.strictObject({ state: z.unknown().optional(), observation: z.string().optional() });

const TOOL_NAME = /^[\w.-]{1,64}$/;

function issuesOf({ issues }: z.ZodError): string {
  return issues.map(({ path, message }) => (path.length > 0 ? `${path.join(".")}: ${message}` : message)).join("; ");
}

export function wrongArguments(error: z.ZodError): ToolResult {
  return { text: `wrong arguments. ${issuesOf(error)}`, isError: true, hasWrongArguments: true };
}

function checked<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(value);
  if (error) throw new Error(`its result is wrong (${issuesOf(error)})`);
  return data;
}

/** zod spells each of these out as a pattern too, of up to hundreds of tokens. */
const KNOWN_FORMATS = ["date", "date-time", "duration", "email", "ipv4", "ipv6", "uuid"];

/** What a tool's schema tells a model. `$schema`, and the bounds that zod gives every integer, only cost tokens. */
export function leanSchema({ $schema, ...schema }: Record<string, unknown>): Record<string, unknown> {
  function lean(this: { format?: string }, key: string, value: unknown) {
    const isBoundless = /^(min|max)imum$/.test(key) && Math.abs(value as number) === Number.MAX_SAFE_INTEGER;
    return isBoundless || (key === "pattern" && KNOWN_FORMATS.includes(this.format!)) ? undefined : value;
  }
  return JSON.parse(JSON.stringify(schema, lean));
}

/** Throws, with what to fix, if `tool` is none. */
export function specOf(tool: unknown): ToolSpec {
  if (!isTool(tool) && isAiSdkTool(tool))
    throw new Error("the AI SDK's tools take their names from a record: { weather }");
  if (!isTool(tool)) throw new Error("a tool is an object with a name, a description, parameters and run");
  const { name, description, parameters } = tool;
  if (typeof name !== "string" || !TOOL_NAME.test(name))
    throw new Error(`the tool name ${JSON.stringify(name)} is not 1 to 64 letters, digits, _, - and .`);
  if (typeof description !== "string") throw new Error(`the tool ${name} has no description`);
  if ("jsonSchema" in tool) return { name, description, parameters: (tool as DescribedTool).jsonSchema };
  try {
    const schema = "_zod" in Object(parameters) ? z.toJSONSchema(parameters, { io: "input" }) : undefined;
    if (schema?.type !== "object") throw new Error("they are not a z.object of zod 4");
    return { name, description, parameters: leanSchema(schema) };
  } catch (error) {
    throw new Error(`the parameters of the tool ${name} cannot be used (${briefly(error)})`);
  }
}

function textOf(result: unknown): string {
  if (result === undefined) return "";
  if (typeof result !== "object") return String(result);
  return JSON.stringify(result, (_, value) => (typeof value === "bigint" ? String(value) : value));
}

/** Every method takes one request that can be sent to another process. One that rejects has met a fault. */
export class AgentService {
  readonly #tools: readonly Tool<z.ZodType, unknown>[];
  readonly #environment: Environment | undefined;
  readonly #states = new Map<number, unknown>();
  /** Of the episodes whose state has gone on to steps that they did not play. */
  readonly #verdicts = new Map<number, Promise<boolean | undefined>>();
  readonly description: Description;

  /** `exported` is a module's default export. Throws, with what to fix, if it is not of its `kind`. */
  constructor(kind: Kind, exported: unknown) {
    if (kind === "environment" && !isEnvironment(exported))
      throw new Error("an environment is an object with a start and a step");
    this.#environment = kind === "environment" ? (exported as Environment) : undefined;
    this.#tools = this.#environment
      ? (this.#environment.tools ?? [])
      : ([exported].flat() as Tool<z.ZodType, unknown>[]);
    this.description = { tools: this.#tools.map(specOf), judges: this.#environment?.succeeded !== undefined };
  }

  async call({ name, args, row, episode }: CallRequest, signal: AbortSignal): Promise<ToolResult> {
    const tool = this.#tools.find((each) => each.name === name)!;
    const state = episode === undefined ? undefined : this.#states.get(episode);
    let result: unknown;
    try {
      const { data, error } = await tool.parameters.safeParseAsync(args);
      if (error) return wrongArguments(error);
      result = await tool.run(data, { row, state, signal });
    } catch (error) {
      if (isFault(error)) throw error;
      return { text: messageOf(error), isError: true };
    }
    return { text: textOf(result), isError: false };
  }

  async start(
    { episode, key, ...input }: { episode: number; row: Row; options: Record<string, unknown>; key: StreamKey },
    signal: AbortSignal,
  ): Promise<string | undefined> {
    const started = await this.#environment!.start({ ...input, random: randomStream(key), signal });
    const { state, observation } = checked(startResult, started);
    // Nobody will end an episode whose start took too long.
    if (signal.aborted) await this.#environment!.close?.(state);
    else this.#states.set(episode, state);
    return observation;
  }

  async step({ episode, ...input }: StepRequest, signal: AbortSignal): Promise<z.output<typeof stepResult>> {
    return checked(checkedStep, await this.#environment!.step(this.#states.get(episode), { ...input, signal }));
  }

  /** A step after the episode's end. An environment that cannot answer it has nothing more to charge. */
  async unplayedStep(request: StepRequest, signal: AbortSignal): Promise<z.output<typeof stepResult>> {
    const { episode } = request;
    if (!this.#verdicts.has(episode)) this.#verdicts.set(episode, this.#verdict(episode));
    return this.#verdicts
      .get(episode)!
      .then(() => this.step(request, signal))
      .catch(() => ({ reward: 0, done: true }));
  }

  /** Forgets an episode, and says whether it succeeded. */
  async end({ episode }: { episode: number }): Promise<boolean | undefined> {
    const state = this.#states.get(episode);
    const verdict = this.#verdicts.get(episode) ?? this.#verdict(episode);
    this.#states.delete(episode);
    this.#verdicts.delete(episode);
    return verdict.finally(async () => {
      try {
        await this.#environment!.close?.(state);
      } catch (error) {
        throw new Fault(messageOf(error));
      }
    });
  }

  async #verdict(episode: number): Promise<boolean | undefined> {
    const environment = this.#environment!;
    return environment.succeeded && checked(z.boolean(), await environment.succeeded(this.#states.get(episode)));
  }
}

/** A tool, a record of the AI SDK's or a list of those, as `Tool`s. `file` is the module that they come from. */
export function ownTools(given: unknown, file?: string): Promise<unknown[]> {
  const tools = [given].flat().flatMap((entry) => aiSdkTools(entry) ?? [entry]);
  return Promise.all(
    tools.map((tool) => (isTool(tool) && "aiSdk" in tool ? fromAiSdk(tool as AiSdkTool & Tool, file) : tool)),
  );
}

const maker: ServiceMaker<AgentService> = {
  url: import.meta.url,
  open: async (exported, kind, file) =>
    new AgentService(kind as Kind, kind === "tools" ? await ownTools(exported, file) : exported),
};
export default maker;
