/** The routes of OpenAI's API that answer a conversation. */
import { randomUUID } from "node:crypto";
import type { Answerer } from "../../answering/ask.js";
import { parseRequest } from "../../answering/refusal.js";
import { startChat } from "./chat.js";
import { chatRequest } from "./chat-request.js";
import { type App, type Exchange, eventStream, jsonBody } from "./exchange.js";

/** A chat or text completion, whole or as a stream. `whole` and `chunk` are the `object` of each. */
export async function completionResponse(
  request: { stream: boolean; stream_options?: { include_usage?: boolean } },
  { model, prefix, whole, chunk }: Record<"model" | "prefix" | "whole" | "chunk", string>,
  start: (onDelta?: (delta: object) => void) => Promise<{ choices: object[]; usage: object }>,
): Promise<Response> {
  const head = { id: `${prefix}-${randomUUID()}`, created: Math.floor(Date.now() / 1000), model };
  if (!request.stream) return Response.json({ ...head, object: whole, ...(await start()) });
  const withUsage = request.stream_options?.include_usage;
  const chunkOf = (choices: object[], usage: object | null) => ({
    ...head,
    object: chunk,
    choices,
    ...(withUsage && { usage }),
  });
  return eventStream((send) =>
    start((delta) => send(chunkOf([delta], null))).then(({ usage }) => {
      if (withUsage) send(chunkOf([], usage));
      send("[DONE]");
    }),
  );
}

/** The request's body must have been read. */
export function addChatRoutes(app: App, answererOf: (c: Exchange) => Answerer): void {
  app.post("/v1/chat/completions", (c) => {
    const answerer = answererOf(c);
    const request = parseRequest(chatRequest, jsonBody(c));
    const names = {
      model: answerer.name,
      prefix: "chatcmpl",
      whole: "chat.completion",
      chunk: "chat.completion.chunk",
    };
    return completionResponse(request, names, (onDelta) => startChat(answerer, request, c.var.left, onDelta));
  });
}
