/** An answer as OpenAI's Responses API gives it. A whole response is the one that a stream's last event holds. */
import { type Answer, type Answerer, newId, streamAnswer, type TokenScore, type Words } from "../../answering/ask.js";
import { askOfResponses, type ResponsesRequest } from "./responses-request.js";
import type { ResponseStore } from "./responses-store.js";

export type Emit = (type: string, fields: object) => void;
type Status = "in_progress" | "completed" | "incomplete";
type OutputItem = { id: string; type: string } & Record<string, unknown>;

/** The two kinds of item whose one part streams: their keys, and the names of their events. */
const KINDS = {
  // Clients show a summary and send it back, and most pass over a reasoning item's `content`.
  reasoning: {
    prefix: "rs",
    parts: "summary",
    index: "summary_index",
    partEvent: "reasoning_summary_part",
    textEvent: "reasoning_summary_text",
    // Without this key, a client that stores nothing on the server drops the item from its history.
    fields: { encrypted_content: "in-summary" },
    part: (text: string) => ({ type: "summary_text", text }),
  },
  message: {
    prefix: "msg",
    parts: "content",
    index: "content_index",
    partEvent: "content_part",
    textEvent: "output_text",
    fields: { role: "assistant" },
    part: (text: string, logprobs: TokenScore[]) => ({ type: "output_text", text, annotations: [], logprobs }),
  },
};

/** A response's items, one after another, with the events that tell of each. */
class Output {
  readonly items: OutputItem[] = [];
  #open: { type: keyof typeof KINDS; id: string; text: string; scores: TokenScore[] } | undefined;
  /** Those of tokens whose text is held back. */
  #scores: TokenScore[] = [];

  constructor(private readonly emit: Emit) {}

  say({ thinking, text, scores = [] }: Words): void {
    for (const score of scores) this.#scores.push(score);
    if (thinking) this.write("reasoning", thinking);
    if (text) this.write("message", text);
  }

  write(type: keyof typeof KINDS, delta: string): void {
    const { prefix, parts, fields, part, partEvent, textEvent } = KINDS[type];
    if (this.#open?.type !== type) {
      this.close("completed");
      this.#open = { type, id: newId(prefix), text: "", scores: [] };
      this.#tell("added", { id: this.#open.id, type, status: "in_progress", ...fields, [parts]: [] });
      this.#tellOfPart(`${partEvent}.added`, { part: part("", []) });
    }
    const logprobs = type === "message" ? this.#scores.splice(0) : [];
    this.#open.text += delta;
    for (const score of logprobs) this.#open.scores.push(score);
    this.#tellOfPart(`${textEvent}.delta`, { delta, ...(type === "message" && { logprobs }) });
  }

  close(status: Status): void {
    if (!this.#open) return;
    const { type, id, text, scores } = this.#open;
    const { parts, fields, part, partEvent, textEvent } = KINDS[type];
    this.#tellOfPart(`${textEvent}.done`, { text, ...(type === "message" && { logprobs: scores }) });
    this.#tellOfPart(`${partEvent}.done`, { part: part(text, scores) });
    this.#tell("done", { id, type, status, ...fields, [parts]: [part(text, scores)] });
    this.#open = undefined;
  }

  call(call_id: string, name: string, given: string): void {
    this.close("completed");
    const item = { id: newId("fc"), type: "function_call", call_id, name };
    const place = { item_id: item.id, output_index: this.items.length };
    this.#tell("added", { ...item, status: "in_progress", arguments: "" });
    this.emit("function_call_arguments.delta", { ...place, delta: given });
    this.emit("function_call_arguments.done", { ...place, name, arguments: given });
    this.#tell("done", { ...item, status: "completed", arguments: given });
  }

  #tell(event: "added" | "done", item: OutputItem): void {
    this.emit(`output_item.${event}`, { output_index: this.items.length, item });
    if (event === "done") this.items.push(item);
  }

  #tellOfPart(event: string, fields: object): void {
    const { type, id } = this.#open!;
    this.emit(event, { item_id: id, output_index: this.items.length, [KINDS[type].index]: 0, ...fields });
  }
}

function usageOf({ promptTokens, replyTokens, thinkingTokens = 0 }: Answer) {
  return {
    input_tokens: promptTokens,
    input_tokens_details: { cached_tokens: 0 },
    output_tokens: replyTokens,
    output_tokens_details: { reasoning_tokens: thinkingTokens },
    total_tokens: promptTokens + replyTokens,
  };
}

/** A response before it has any output. It repeats the request's settings. */
function emptyResponse(model: string, request: ResponsesRequest) {
  const { temperature, tools, tool_choice, parallel_tool_calls, text, store, top_logprobs } = request;
  return {
    id: newId("resp"),
    object: "response",
    created_at: Math.floor(Date.now() / 1000),
    status: "in_progress" as Status,
    model,
    output: [],
    error: null,
    incomplete_details: null,
    usage: null,
    instructions: request.instructions ?? null,
    previous_response_id: request.previous_response_id ?? null,
    max_output_tokens: request.max_output_tokens ?? null,
    reasoning: { effort: request.reasoning?.effort ?? null, summary: null },
    metadata: request.metadata ?? {},
    top_p: request.top_p ?? 1,
    truncation: "disabled",
    ...{ temperature, tools, tool_choice, parallel_tool_calls, text, store, top_logprobs },
  };
}

/** `emit` is given each event, whose type is without its "response.". */
export async function respond(
  answerer: Answerer,
  store: ResponseStore,
  request: ResponsesRequest,
  signal: AbortSignal,
  emit: Emit = () => {},
) {
  const items = store.conversation(request);
  const empty = emptyResponse(answerer.name, request);
  const output = new Output(emit);
  let isBegun = false;
  const answer = await streamAnswer(answerer, askOfResponses(request, items), signal, (words) => {
    if (!isBegun) for (const type of ["created", "in_progress"]) emit(type, { response: empty });
    isBegun = true;
    output.say(words);
  });
  const { text, calls, finishReason } = answer.replies[0]!;
  const status = finishReason === "stop" ? "completed" : "incomplete";
  // An agent's loop asks again and again until it gets a message or a call.
  if (text === "" && calls.length === 0) output.write("message", "");
  for (const call of calls) output.call(call.id, call.name, call.arguments);
  output.close(status);
  const response = {
    ...empty,
    status,
    output: output.items,
    incomplete_details: status === "incomplete" ? { reason: "max_output_tokens" } : null,
    usage: usageOf(answer),
  };
  if (request.store) store.add(response, items);
  emit(status, { response });
  return response;
}
