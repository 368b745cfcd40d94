/** A remote A2A agent, of protocol version 1.0 or 0.3, on JSON-RPC or REST. */
import { randomUUID } from "node:crypto";
import {
  AGENT_CARD_PATH,
  type AgentCard,
  type Part,
  SendMessageRequest,
  type StreamResponse,
  TaskState,
  type TaskStatus,
} from "@a2a-js/sdk";
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import { httpFetch, pause, TransferError, withRetries } from "../../support/http.js";
import { signingFetch } from "./access.js";

/**
 * An extension of rl-train's own agents. Under this key, a request's metadata holds the parameters of an OpenAI chat
 * completion, and the task gains an artifact of this name with the whole completion.
 */
export const CHAT_EXTENSION = "urn:rl-train:chat-completions:1";

export interface Answer {
  /** The text of the artifacts, or else of the agent's last message. */
  text: string;
  /** Present if the agent did not do the task: `failed`, `rejected`, `canceled` or `auth required`. */
  failure?: string;
  /** What `CHAT_EXTENSION` returned. */
  completion?: unknown;
}

const CARD_SECONDS = 30;
const POLL_SECONDS = 0.25;
/** An agent whose queue is full is asked again after this long, for as long as the caller waits. */
const BUSY_SECONDS = 1;
const UNDER_WAY = [TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING];
/** A question back to the caller is an answer too. */
const ANSWERED = [TaskState.TASK_STATE_COMPLETED, TaskState.TASK_STATE_INPUT_REQUIRED];

/** Data is given as JSON. A file is only named, and never fetched. */
export function partText({ content, mediaType, filename }: Part): string {
  if (content?.$case === "text") return content.value;
  return content?.$case === "data" ? JSON.stringify(content.value) : `[${filename || mediaType || "a file"}]`;
}

/** What is known of a task, from its events so far. */
class Progress {
  isEmpty = true;
  taskId: string | undefined;
  status: TaskStatus | undefined;
  #said: Part[] = [];
  readonly #artifacts = new Map<string, Part[]>();

  get isUnderWay(): boolean {
    return this.status !== undefined && UNDER_WAY.includes(this.status.state);
  }

  add(event: StreamResponse["payload"]): void {
    if (event) this.isEmpty = false;
    if (event?.$case === "message") this.#said = event.value.parts;
    if (event?.$case === "task") {
      this.taskId = event.value.id;
      for (const { artifactId, parts } of event.value.artifacts) this.#artifacts.set(artifactId, parts);
    }
    if (event?.$case === "task" || event?.$case === "statusUpdate") {
      this.status = event.value.status;
      this.#said = this.status?.message?.parts ?? [];
    }
    if (event?.$case === "artifactUpdate" && event.value.artifact) {
      const { artifactId, parts } = event.value.artifact;
      const earlier = (event.value.append && this.#artifacts.get(artifactId)) || [];
      for (const part of parts) earlier.push(part);
      this.#artifacts.set(artifactId, earlier);
    }
  }

  get answer(): Answer {
    const textOf = (parts: Part[]) => parts.map(partText).join("");
    const state = this.status?.state ?? TaskState.TASK_STATE_COMPLETED;
    if (!ANSWERED.includes(state)) {
      const failure = TaskState[state].replace("TASK_STATE_", "").replace("_", " ").toLowerCase();
      return { text: textOf(this.#said), failure };
    }
    const texts = [...this.#artifacts].flatMap(([id, parts]) => (id === CHAT_EXTENSION ? [] : textOf(parts)));
    const completion = this.#artifacts.get(CHAT_EXTENSION)?.[0]?.content?.value;
    return { text: texts.length > 0 ? texts.join("\n") : textOf(this.#said), completion };
  }
}

/** A card may name any address, so credentials go only to the origin that the user gave. */
async function fetchFor(home: URL, headers: Record<string, string>): Promise<typeof fetch> {
  const signed = await signingFetch();
  const send: typeof fetch = (url, init) => {
    if (new URL(String(url)).origin !== home.origin) return httpFetch(url, init);
    const all = new Headers(init?.headers);
    for (const [name, value] of Object.entries(headers)) all.set(name, value);
    return signed(url, { ...init, headers: all, redirect: Object.keys(headers).length > 0 ? "error" : "follow" });
  };
  return async (url, init) => {
    const signal = init?.signal ?? AbortSignal.timeout(1000 * CARD_SECONDS);
    const attempt = async () => {
      const response = await send(url, { ...init, signal });
      if (response.ok) return response;
      const text = await response.clone().text();
      // The SDK reads the protocol's own errors, which are JSON objects.
      if (text.trimStart().startsWith("{") && ![401, 403, 429, 502, 503, 504].includes(response.status))
        return response;
      throw TransferError.of(response, `${response.status} ${text}`);
    };
    const isBusy = (error: unknown) => error instanceof TransferError && error.status === 429;
    const waiting = { retries: 1, firstWaitSeconds: BUSY_SECONDS, isWorthRetrying: isBusy, isFree: isBusy };
    return withRetries(attempt, { ...waiting, signal });
  };
}

export class RemoteAgent {
  /** `url` is the agent's address, or that of its card, which ends in `.json`. */
  static async connect(url: URL, headers: Record<string, string> = {}): Promise<RemoteAgent> {
    const options = { fetchImpl: await fetchFor(url, headers), legacyCompat: { enabled: true } };
    const cardResolver = new DefaultAgentCardResolver(options);
    const path = url.pathname.endsWith(".json")
      ? url.pathname
      : `${url.pathname.replace(/\/$/, "")}/${AGENT_CARD_PATH}`;
    const card = await cardResolver.resolve(url.origin, url.origin + path);
    const transports = [new JsonRpcTransportFactory(options), new RestTransportFactory(options)];
    return new RemoteAgent(card, await new ClientFactory({ transports, cardResolver }).createFromAgentCard(card));
  }

  private constructor(
    readonly card: AgentCard,
    private readonly client: Client,
  ) {}

  get takesChat(): boolean {
    return this.card.capabilities?.extensions?.some(({ uri }) => uri === CHAT_EXTENSION) ?? false;
  }

  /** Gives the agent a task of its own, and waits for its end. `signal` cancels it. `chat` needs `takesChat`. */
  async ask(text: string, signal: AbortSignal, chat?: object): Promise<Answer> {
    const { client } = this;
    const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }] };
    // Waiting for the one response would leave no task to cancel.
    const configuration = { returnImmediately: !this.card.capabilities?.streaming };
    const request = SendMessageRequest.fromJSON({
      message,
      configuration,
      metadata: chat && { [CHAT_EXTENSION]: chat },
    });
    const progress = new Progress();
    try {
      // Where the agent does not stream, this gives its one response.
      for await (const { payload } of client.sendMessageStream(request, { signal })) progress.add(payload);
      while (progress.isUnderWay) {
        await pause(POLL_SECONDS, signal);
        progress.add({ $case: "task", value: await client.getTask({ tenant: "", id: progress.taskId! }, { signal }) });
      }
      if (progress.isEmpty) throw new Error("it gave neither a task nor a message");
      return progress.answer;
    } finally {
      if (progress.isUnderWay)
        client.cancelTask({ tenant: "", id: progress.taskId!, metadata: undefined }).catch(() => {});
    }
  }
}
