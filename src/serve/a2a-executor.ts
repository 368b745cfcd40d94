/** Answers an A2A message as a task, whose artifact is the model's reply. */
import { randomUUID } from "node:crypto";
import { Artifact, type Part, TaskState, TaskStatus } from "@a2a-js/sdk";
import { AgentEvent, type AgentExecutor, type ExecutionEventBus, type RequestContext } from "@a2a-js/sdk/server";
import { answeringTo } from "../chat/answering/ask.js";
import { invalid, parseRequest, Refusal } from "../chat/answering/refusal.js";
import { type ChatDelta, startChat } from "../chat/openai/server/chat.js";
import { chatRequest } from "../chat/openai/server/chat-request.js";
import { CHAT_EXTENSION, partText } from "../chat/remote/a2a-agent.js";
import { isJsonObject } from "../engine/text/tool-calls.js";
import type { RecentTasks } from "./a2a-tasks.js";
import type { Service } from "./service.js";

/** In a call's state: the signal that fires when its client leaves. */
export const LEFT = "left";

const textOf = (parts: readonly Part[] = []) => parts.map(partText).join("\n");

export class ModelExecutor implements AgentExecutor {
  readonly #running = new Map<string, AbortController>();

  constructor(
    private readonly service: Service,
    private readonly tasks: RecentTasks,
  ) {}

  async execute(call: RequestContext, bus: ExecutionEventBus): Promise<void> {
    const { taskId, contextId, userMessage, request } = call;
    const ids = { taskId, contextId, metadata: undefined };
    const statusOf = (state: TaskState, text?: string) => {
      const message = text && { messageId: randomUUID(), ...ids, role: "ROLE_AGENT", parts: [{ text }] };
      return TaskStatus.fromJSON({ state, message, timestamp: new Date().toISOString() });
    };
    const end = (state: TaskState, text?: string) =>
      bus.publish(AgentEvent.statusUpdate({ ...ids, status: statusOf(state, text) }));
    const add = (artifact: object, append: boolean, lastChunk: boolean) =>
      bus.publish(AgentEvent.artifactUpdate({ ...ids, artifact: Artifact.fromJSON(artifact), append, lastChunk }));
    let isBegun = false;
    const onDelta = ({ delta: { content: text = "" }, finish_reason }: ChatDelta) => {
      if (text === "" && !finish_reason) return;
      const metadata = finish_reason ? { finish_reason } : undefined;
      add({ artifactId: "reply", name: "reply", parts: [{ text }], metadata }, isBegun, finish_reason !== null);
      isBegun = true;
    };

    const cancel = new AbortController();
    const left = call.context.state.get(LEFT) as AbortSignal;
    // A client that asks not to wait comes back for its task. Any other that leaves has given it up.
    if (!request.configuration?.returnImmediately) left.addEventListener("abort", () => cancel.abort());
    this.#running.set(taskId, cancel);
    const status = statusOf(TaskState.TASK_STATE_WORKING);
    bus.publish(
      AgentEvent.task({ id: taskId, contextId, status, artifacts: [], history: [userMessage], metadata: {} }),
    );
    try {
      const answerer = answeringTo(call.context?.user?.userName, this.service);
      const completion = await startChat(answerer, this.#chatOf(call), cancel.signal, onDelta);
      if (request.metadata?.[CHAT_EXTENSION])
        add({ artifactId: CHAT_EXTENSION, parts: [{ data: completion }] }, false, true);
      end(TaskState.TASK_STATE_COMPLETED);
    } catch (error) {
      const refusal = Refusal.of(error);
      if (cancel.signal.aborted) end(TaskState.TASK_STATE_CANCELED);
      else end(refusal.status < 500 ? TaskState.TASK_STATE_REJECTED : TaskState.TASK_STATE_FAILED, refusal.message);
    } finally {
      this.#running.delete(taskId);
    }
  }

  async cancelTask(taskId: string): Promise<void> {
    this.#running.get(taskId)?.abort();
  }

  /** The message follows the completed tasks of its context, unless the extension brings a conversation of its own. */
  #chatOf({ contextId, context, userMessage, request }: RequestContext) {
    const given = request.metadata?.[CHAT_EXTENSION] ?? {};
    if (!isJsonObject(given)) throw invalid(CHAT_EXTENSION, "it must be an object.");
    const earlier = this.tasks
      .of(context)
      .filter((task) => task.contextId === contextId && task.status?.state === TaskState.TASK_STATE_COMPLETED)
      .flatMap(({ history, artifacts }) => [
        { role: "user", content: textOf(history[0]?.parts) },
        { role: "assistant", content: textOf(artifacts[0]?.parts) },
      ]);
    const messages = [...earlier, { role: "user", content: textOf(userMessage.parts) }];
    const chat = parseRequest(chatRequest, { temperature: 0, reasoning_format: "none", messages, ...given });
    if (chat.n > 1) throw invalid("n", "a task has one reply.");
    if (chat.stream) throw invalid("stream", "leave it out, and use SendStreamingMessage.");
    return chat;
  }
}
