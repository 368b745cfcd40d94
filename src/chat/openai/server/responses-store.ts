/** One caller's latest responses and their items, which later requests name by id. They are kept in memory alone. */
import { invalid, Refusal } from "../../answering/refusal.js";
import { type Item, type ResponsesRequest, readItem } from "./responses-request.js";

/** For whole responses, and as much again for their items, which are small and so outlast them. */
const MOST_CHARACTERS = 2 ** 25;
/** What an entry takes beside its text. */
const OVERHEAD = 256;

/** Drops what has gone unused for longest. It holds JSON text, so an entry's size is known and nothing can change it. */
class Recent<Value> {
  readonly #texts = new Map<string, string>();
  #size = 0;

  constructor(private readonly limit: number) {}

  get(id: string): Value | undefined {
    const text = this.#texts.get(id);
    if (text === undefined) return undefined;
    this.#texts.delete(id);
    this.#texts.set(id, text);
    return JSON.parse(text);
  }

  add(id: string, value: Value): void {
    const text = JSON.stringify(value);
    this.#texts.set(id, text);
    this.#size += text.length + OVERHEAD;
    for (const oldest of this.#texts.keys()) {
      if (this.#size <= this.limit) break;
      this.delete(oldest);
    }
  }

  delete(id: string): void {
    const text = this.#texts.get(id);
    if (text !== undefined) this.#size -= text.length + OVERHEAD;
    this.#texts.delete(id);
  }
}

interface Stored {
  id: string;
  output: { id: string }[];
}

function notFound(kind: string, id: string, param: string, code = "not_found"): Refusal {
  const message =
    `There is no ${kind} ${JSON.stringify(id.slice(0, 200))}. The server keeps only the latest, until it stops. ` +
    "To do without them, send the whole conversation, with store set to false.";
  return new Refusal(404, code, message, { param });
}

export class ResponseStore {
  readonly #responses: Recent<{ response: Stored; input: readonly Item[] }>;
  readonly #items: Recent<Item>;

  constructor(limit = MOST_CHARACTERS) {
    this.#responses = new Recent(limit);
    this.#items = new Recent(limit);
  }

  /** `input` is the whole conversation before the response. */
  add(response: Stored, input: readonly Item[]): void {
    this.#responses.add(response.id, { response, input });
    for (const item of response.output) this.#items.add(item.id, readItem(item));
  }

  get(id: string): Stored {
    const stored = this.#responses.get(id);
    if (stored) return stored.response;
    throw notFound("response", id, "response_id");
  }

  delete(id: string): void {
    for (const item of this.get(id).output) this.#items.delete(item.id);
    this.#responses.delete(id);
  }

  /** The conversation that a request goes on from, then its input with each reference looked up. */
  conversation({ previous_response_id: id, input }: ResponsesRequest): Item[] {
    const before = id === undefined ? { input: [], response: { output: [] } } : this.#responses.get(id);
    if (!before) throw notFound("response", id!, "previous_response_id", "previous_response_not_found");
    // Naming one item again and again would make a huge conversation of a small request.
    const named = new Set<string>();
    const items = input.map((item, i) => {
      if (item.type !== "item_reference") return item;
      if (named.size === named.add(item.id).size) throw invalid(`input.${i}.id`, "the item is named twice.");
      const found = this.#items.get(item.id);
      if (found) return found;
      throw notFound("item", item.id, `input.${i}.id`);
    });
    return [...before.input, ...before.response.output.map(readItem), ...items];
  }
}
