/** The routes of OpenAI's API that answer a conversation. */
import { randomUUID } from "node:crypto";
import { type Answerer, answeringTo } from "../../answering/ask.js";
import { parseRequest } from "../../answering/refusal.js";
import { startChat } from "./chat.js";
import { chatRequest } from "./chat-request.js";
import { type App, type Exchange, eventStream, jsonBody, type Send } from "./exchange.js";
import { respond } from "./responses.js";
import { responsesRequest } from "./responses-request.js";
import { ResponseStore } from "./responses-store.js";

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

function addResponsesRoutes(app: App, answererOf: (c: Exchange) => Answerer): void {
  const stores = new WeakMap<Answerer, Map<string | undefined, ResponseStore>>();
  const storeOf = (c: Exchange) => {
    const [answerer, { caller }] = [answererOf(c), c.var];
    const callers = stores.get(answerer) ?? new Map<string | undefined, ResponseStore>();
    const store = callers.get(caller) ?? new ResponseStore();
    stores.set(answerer, callers.set(caller, store));
    return store;
  };
  app.post("/v1/responses", async (c) => {
    const [answerer, store] = [answeringTo(c.var.caller, answererOf(c)), storeOf(c)];
    const request = parseRequest(responsesRequest, jsonBody(c));
    if (!request.stream) return c.json(await respond(answerer, store, request, c.var.left));
    let events = 0;
    const sendEvent = (send: Send, type: string, fields: object) =>
      send({ ...fields, type, sequence_number: events++ }, type);
    return eventStream(
      (send) => respond(answerer, store, request, c.var.left, (type, all) => sendEvent(send, `response.${type}`, all)),
      // OpenAI documents the error's keys at the top, and its clients look for them under `error`.
      (send, { body }) => sendEvent(send, "error", { ...body.error, ...body }),
    );
  });
  app.get("/v1/responses/:id", (c) => c.json(storeOf(c).get(c.req.param("id"))));
  app.delete("/v1/responses/:id", (c) => {
    storeOf(c).delete(c.req.param("id"));
    return c.json({ id: c.req.param("id"), object: "response", deleted: true });
  });
}

/** The request's body must have been read. Each answerer, and each caller of one, has stored responses of its own. */
export function addChatRoutes(app: App, answererOf: (c: Exchange) => Answerer): void {
  addResponsesRoutes(app, answererOf);
  app.post("/v1/chat/completions", (c) => {
    const answerer = answeringTo(c.var.caller, answererOf(c));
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
