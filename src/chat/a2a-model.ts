/** A remote A2A agent as a `ChatModel`. */

import pLimit from "p-limit";
import type { Message, ToolSpec } from "../engine/text/message.js";
import { inPlainMessages } from "../engine/text/tool-format.js";
import { InputError } from "../support/errors.js";
import { TransferError } from "../support/http.js";
import { secret } from "../support/secrets.js";
import { chatApiModel } from "./chat-api.js";
import type { ChatModel } from "./chat-model.js";
import type { RemoteAgent } from "./remote/a2a-agent.js";
import { causeOf, httpUrl } from "./remote/access.js";
import { Caller, callSettings } from "./remote/calls.js";

export interface A2aOptions {
  /** The agent's address, or that of its card. */
  url: string;
  /** The most tasks at once. */
  concurrency?: number;
  /** Whether an agent that rl-train serves is to think. By default it does as it was trained. */
  thinking?: boolean;
}

/** A2A has no system message, no tools and no way to hand over earlier turns, so all of them go into one text. */
function asOneText(messages: readonly Message[], tools: readonly ToolSpec[] = []): string {
  const turns = inPlainMessages(messages, tools);
  const isDialogue = turns.some(({ role }) => role === "assistant");
  return turns
    .map(({ role, content }) => (isDialogue && role !== "system" ? `${role}: ${content}` : content))
    .join("\n\n");
}

/** An agent that has taken a task may have acted on it, so a task that it failed is not given again. */
const ownFailure = (message: string) => new TransferError(message, { status: 200 });

/**
 * Each reply is a task of its own. Only an agent that rl-train serves takes the token limit, temperature and seed, and
 * counts its tokens. The key, if it needs one, is read from A2A_API_KEY.
 */
export function a2aModel({ url, concurrency = 8, thinking }: A2aOptions): ChatModel {
  const address = httpUrl(url, "The agent must be a URL such as http://localhost:8000. A key goes in A2A_API_KEY.");
  const key = secret("A2A_API_KEY");
  let connection: Promise<RemoteAgent> | undefined;
  const advice = "Check its URL and A2A_API_KEY.";

  async function connect() {
    const { RemoteAgent } = await import("./remote/a2a-agent.js");
    const headers: Record<string, string> = key ? { Authorization: `Bearer ${key}` } : {};
    return RemoteAgent.connect(address, headers).catch((error) => {
      connection = undefined;
      if (error instanceof InputError) throw error;
      throw new InputError(`The agent ${url} cannot be used: ${causeOf(error, [key])}. ${advice}`);
    });
  }

  return chatApiModel({
    label: `The agent ${url}`,
    advice,
    key,
    thinking,
    limit: pLimit(concurrency),
    caller: new Caller(callSettings.parse({})),
    async complete(request, messages, { tools, signal }) {
      connection ??= connect();
      const agent = await connection;
      const asked = agent.takesChat
        ? agent.ask(messages.at(-1)?.content ?? "", signal, request)
        : agent.ask(asOneText(messages, tools), signal);
      const { text, failure, completion } = await asked.catch((thrown) => {
        const error = TransferError.from(thrown);
        // What is left is the agent's own word on this task.
        const isOfNetwork = error instanceof InputError || error.status || error.code;
        throw isOfNetwork ? error : ownFailure(error.message);
      });
      if (failure) throw ownFailure(`its task ended as ${failure}. ${text}`);
      return completion ?? { choices: [{ message: { content: text } }] };
    },
  });
}
