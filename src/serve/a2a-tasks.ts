/** The A2A tasks that a server remembers: those under way, and the latest that have ended. */
import { type ListTasksRequest, type ListTasksResponse, type Task, TaskState } from "@a2a-js/sdk";
import { InMemoryTaskStore, type ServerCallContext, type TaskStore } from "@a2a-js/sdk/server";

const MOST_ENDED = { tasks: 1000, characters: 2 ** 24 };

const ownerOf = ({ user, tenant }: ServerCallContext) => JSON.stringify([user?.userName, tenant]);

/** A streamed artifact gains a part for each token, and is one text all the same. */
function joinTexts({ artifacts }: Task): void {
  for (const artifact of artifacts) {
    const { parts } = artifact;
    if (parts.length < 2 || !parts.every(({ content }) => content?.$case === "text")) continue;
    const value = parts.map(({ content }) => content!.value).join("");
    artifact.parts = [{ ...parts[0]!, content: { $case: "text", value } }];
  }
}

/** Each caller sees only its own tasks. */
export class RecentTasks implements TaskStore {
  /** Oldest first. */
  readonly #tasks = new Map<string, { owner: string; task: Task }>();
  /** The size of each ended task, in the order in which they ended. */
  readonly #ended = new Map<string, number>();
  #characters = 0;

  async save(task: Task, context: ServerCallContext): Promise<void> {
    joinTexts(task);
    this.#tasks.set(task.id, { owner: ownerOf(context), task: structuredClone(task) });
    if (task.status?.state === TaskState.TASK_STATE_WORKING || this.#ended.has(task.id)) return;
    this.#ended.set(task.id, JSON.stringify(task).length);
    this.#characters += this.#ended.get(task.id)!;
    for (const [id, size] of this.#ended) {
      if (id === task.id || (this.#ended.size <= MOST_ENDED.tasks && this.#characters <= MOST_ENDED.characters)) break;
      this.#ended.delete(id);
      this.#tasks.delete(id);
      this.#characters -= size;
    }
  }

  async load(id: string, context: ServerCallContext): Promise<Task | undefined> {
    const kept = this.#tasks.get(id);
    return kept?.owner === ownerOf(context) ? structuredClone(kept.task) : undefined;
  }

  async list(request: ListTasksRequest, context: ServerCallContext): Promise<ListTasksResponse> {
    // The SDK's store filters and pages, but never forgets.
    const store = new InMemoryTaskStore();
    for (const task of this.of(context)) await store.save(task, context);
    return store.list(request, context);
  }

  /** The caller's tasks, oldest first. */
  of(context: ServerCallContext): Task[] {
    const caller = ownerOf(context);
    return [...this.#tasks.values()].flatMap(({ owner, task }) => (owner === caller ? task : []));
  }
}
