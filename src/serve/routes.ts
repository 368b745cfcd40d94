/** `POST /generate`, and OpenAI's API. */
import { z } from "zod";
import { envelope, startChat } from "./chat.js";
import { startCompletion } from "./completions.js";
import { type App, type Exchange, eventStream, jsonBody } from "./exchange.js";
import { startGeneration } from "./generation.js";
import { parseRequest } from "./refusal.js";
import { chatRequest, completionRequest, generateRequest } from "./requests.js";
import type { Service } from "./service.js";

const streamedGenerateRequest = generateRequest.extend({ stream: z.boolean().default(false) });

interface Api<Request> {
  schema: z.ZodType<Request>;
  start(
    service: Service,
    request: Request,
    signal: AbortSignal,
    onDelta?: (delta: object) => void,
  ): Promise<{ choices: object[]; usage: object }>;
  prefix: string;
  /** The `object` of a whole response, and of a chunk. */
  whole: string;
  chunk: string;
}

function route<Request extends { stream: boolean; stream_options?: { include_usage?: boolean } }>(
  service: Service,
  { schema, start, prefix, whole, chunk }: Api<Request>,
) {
  return async (c: Exchange) => {
    const request = parseRequest(schema, jsonBody(c));
    const head = envelope(service, prefix);
    if (!request.stream) return c.json({ ...head, object: whole, ...(await start(service, request, c.var.left)) });
    const withUsage = request.stream_options?.include_usage;
    const chunkOf = (choices: object[], usage: object | null) => ({
      ...head,
      object: chunk,
      choices,
      ...(withUsage && { usage }),
    });
    return eventStream((send) =>
      start(service, request, c.var.left, (delta) => send(chunkOf([delta], null))).then(({ usage }) => {
        if (withUsage) send(chunkOf([], usage));
        send("[DONE]");
      }),
    );
  };
}

export function addRoutes(app: App, service: Service): void {
  const { name, context } = service.model;
  const created = Math.floor(Date.now() / 1000);
  const model = { id: name, object: "model", created, owned_by: "rl-train", max_model_len: context };
  app.get("/v1/models", (c) => c.json({ object: "list", data: [model] }));
  app.get("/v1/models/:name{.+}", (c) => {
    service.requireModel(c.req.param("name"));
    return c.json(model);
  });

  const chat = { prefix: "chatcmpl", whole: "chat.completion", chunk: "chat.completion.chunk" };
  app.post("/v1/chat/completions", route(service, { schema: chatRequest, start: startChat, ...chat }));
  const text = { prefix: "cmpl", whole: "text_completion", chunk: "text_completion" };
  app.post("/v1/completions", route(service, { schema: completionRequest, start: startCompletion, ...text }));

  app.post("/generate", async (c) => {
    const request = parseRequest(streamedGenerateRequest, jsonBody(c));
    if (!request.stream) return c.json(await startGeneration(service, request, c.var.left));
    return eventStream((send) => startGeneration(service, request, c.var.left, (delta) => send({ delta })).then(send));
  });
}
