/** `POST /generate`, and OpenAI's API. */
import { z } from "zod";
import { parseRequest } from "../chat/answering/refusal.js";
import { type App, eventStream, jsonBody } from "../chat/openai/server/exchange.js";
import { addChatRoutes, completionResponse } from "../chat/openai/server/routes.js";
import { startCompletion } from "./completions.js";
import { startGeneration } from "./generation.js";
import { completionRequest, generateRequest } from "./requests.js";
import type { Service } from "./service.js";

const streamedGenerateRequest = generateRequest.extend({ stream: z.boolean().default(false) });

export function addRoutes(app: App, service: Service): void {
  const { name, context } = service.model;
  const created = Math.floor(Date.now() / 1000);
  const model = { id: name, object: "model", created, owned_by: "rl-train", max_model_len: context };
  app.get("/v1/models", (c) => c.json({ object: "list", data: [model] }));
  app.get("/v1/models/:name{.+}", (c) => {
    service.requireModel(c.req.param("name"));
    return c.json(model);
  });

  addChatRoutes(app, () => service);
  app.post("/v1/completions", (c) => {
    const request = parseRequest(completionRequest, jsonBody(c));
    const names = { model: name, prefix: "cmpl", whole: "text_completion", chunk: "text_completion" };
    return completionResponse(request, names, (onDelta) => startCompletion(service, request, c.var.left, onDelta));
  });

  app.post("/generate", async (c) => {
    const request = parseRequest(streamedGenerateRequest, jsonBody(c));
    if (!request.stream) return c.json(await startGeneration(service, request, c.var.left));
    return eventStream((send) => startGeneration(service, request, c.var.left, (delta) => send({ delta })).then(send));
  });
}
