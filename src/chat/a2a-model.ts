/** A remote A2A agent as a `ChatModel`. */

import pLimit from "p-limit";
import type { Message, ToolSpec } from "../engine/text/message.js";
import { templateInput } from "../engine/text/tool-format.js";
import { InputError } from "../support/errors.js";
import { secret } from "../support/secrets.js";
import { chatApiModel } from "./chat-api.js";
import type { ChatModel } from "./chat-model.js";
import type { RemoteAgent } from "./remote/a2a-agent.js";
import { causeOf, Denied, httpUrl } from "./remote/access.js";

export interface A2aOptions {
  /** The agent's address, or that of its card. */
  url: string;
  /** The most tasks at once. */
  concurrency?: number;
  /** Whether an agent that rl-train serves is to think. By default it does as it was trained. */
  thinking?: boolean;
}

/** As long as the client of an endpoint waits. */
const TASK_SECONDS = 600;

/** A2A has no system message, no tools and no way to hand over earlier turns, so all of them go into one text. */
function asOneText(messages: readonly Message[], tools: readonly ToolSpec[] = []): string {
  const turns = templateInput({ kind: "plain", syntax: "tags" }, messages, tools).messages;
  const isDialogue = turns.some(({ role }) => role === "assistant");
  return turns
    .map(({ role, content }) => (isDialogue && role !== "system" ? `${role}: ${content}` : content))
    .join("\n\n");
}

/**
 * Each reply is a task of its own. Only an agent that rl-train serves takes the token limit, temperature and seed, and
 * counts its tokens. The key, if it needs one, is read from A2A_API_KEY.
 */
export function a2aModel({ url, concurrency = 8, thinking }: A2aOptions): ChatModel {
  const address = httpUrl(url, "The agent must be a URL such as http://localhost:8000. A key goes in A2A_API_KEY.");
  const key = secret("A2A_API_KEY");
  let connection: Promise<RemoteAgent> | undefined;

  const unusable = (error: unknown) =>
    error instanceof InputError
      ? error
      : new InputError(`The agent ${url} cannot be used: ${causeOf(error, [key])}. Check its URL and A2A_API_KEY.`);

  async function connect() {
    const { RemoteAgent } = await import("./remote/a2a-agent.js");
    const headers: Record<string, string> = key ? { Authorization: `Bearer ${key}` } : {};
    return RemoteAgent.connect(address, headers).catch((error) => Promise.reject(unusable(error)));
  }

  return chatApiModel({
    limit: pLimit(concurrency),
    thinking,
    async complete(request, messages, { tools }) {
      connection ??= connect();
      const agent = await connection;
      const signal = AbortSignal.timeout(1000 * TASK_SECONDS);
      const { text, failure, completion } = await (agent.takesChat
        ? agent.ask(messages.at(-1)?.content ?? "", signal, request)
        : agent.ask(asOneText(messages, tools), signal));
      if (failure) throw new Error(`its task ended as ${failure}. ${text}`);
      return completion ?? { choices: [{ message: { content: text } }] };
    },
    explain(error) {
      connection = undefined;
      if (error instanceof InputError || error instanceof Denied) return unusable(error);
      return new Error(`The agent ${url} failed: ${causeOf(error, [key])}`);
    },
  });
}
