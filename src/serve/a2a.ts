/** A2A: the served model as an agent on JSON-RPC, in protocol versions 1.0 and 0.3. */
import { A2A_VERSION_HEADER, AGENT_CARD_PATH, AgentCard, type SendMessageRequest } from "@a2a-js/sdk";
import { LegacyJsonRpcTransportHandler } from "@a2a-js/sdk/compat/v0_3/server";
import { ContentTypeNotSupportedError, RequestMalformedError, UnsupportedOperationError } from "@a2a-js/sdk/errors";
import { DefaultRequestHandler, JsonRpcTransportHandler, ServerCallContext, validateVersion } from "@a2a-js/sdk/server";
import { type Exchange, eventStream, type Front, jsonBody } from "../chat/openai/server/exchange.js";
import { CHAT_EXTENSION } from "../chat/remote/a2a-agent.js";
import { packageVersion } from "../support/package.js";
import { LEFT, ModelExecutor } from "./a2a-executor.js";
import { RecentTasks } from "./a2a-tasks.js";
import type { Service } from "./service.js";
import type { Settings } from "./settings.js";

const RPC_PATH = "/a2a";
/** What a request that names no version is in. */
const LEGACY = "0.3";
const SENDS = ["SendMessage", "SendStreamingMessage", "message/send", "message/stream"];

function cardOf({ name, description }: Service["model"], needsKey: boolean, origin: string, version = "1.0") {
  const url = origin + RPC_PATH;
  const extension = { uri: CHAT_EXTENSION, description: "Takes the parameters of a chat completion as metadata." };
  const card = {
    name,
    description,
    version: packageVersion(),
    supportedInterfaces: ["1.0", LEGACY].map((protocolVersion) => ({
      url,
      protocolBinding: "JSONRPC",
      protocolVersion,
    })),
    capabilities: { streaming: true, pushNotifications: false, extensions: [extension] },
    defaultInputModes: ["text/plain", "application/json"],
    defaultOutputModes: ["text/plain"],
    skills: [{ id: "reply", name: "Reply", description: "Answers a message.", tags: ["chat"] }],
  };
  if (version === LEGACY) {
    const security = { securitySchemes: { key: { type: "http", scheme: "bearer" } }, security: [{ key: [] }] };
    return { ...card, url, protocolVersion: "0.3.0", preferredTransport: "JSONRPC", ...(needsKey && security) };
  }
  const securitySchemes = { key: { httpAuthSecurityScheme: { scheme: "bearer" } } };
  return { ...card, ...(needsKey && { securitySchemes, securityRequirements: [{ schemes: { key: { list: [] } } }] }) };
}

/** Refuses, before there is a task, what no task of a model can take. */
class Handler extends DefaultRequestHandler {
  override async sendMessage(request: SendMessageRequest, context: ServerCallContext) {
    await this.#check(request, context);
    return super.sendMessage(request, context);
  }

  override async *sendMessageStream(request: SendMessageRequest, context: ServerCallContext) {
    await this.#check(request, context);
    yield* super.sendMessageStream(request, context);
  }

  async #check({ message, tenant }: SendMessageRequest, context: ServerCallContext): Promise<void> {
    // The SDK would keep each tenant's name for good.
    if (tenant) throw new UnsupportedOperationError("This agent has no tenants. Leave tenant out.");
    if (!message?.parts.length) throw new RequestMalformedError("The message needs at least one part.");
    if (!message.parts.every(({ content }) => content?.$case === "text" || content?.$case === "data"))
      throw new ContentTypeNotSupportedError("The model reads only text and data parts.");
    if (message.referenceTaskIds.length > 0)
      throw new UnsupportedOperationError("referenceTaskIds is not supported. Send the tasks' contextId.");
    if (!message.taskId) return;
    await this.getTask({ tenant, id: message.taskId }, context);
    throw new UnsupportedOperationError("A task takes one message. To go on, send its contextId and no taskId.");
  }
}

export function a2aFront(service: Service, { api_key }: Settings): Front {
  const card = (origin: string, version?: string) => cardOf(service.model, api_key !== undefined, origin, version);
  const own = AgentCard.fromJSON(card(""));
  const tasks = new RecentTasks();
  const handler = new Handler(own, tasks, new ModelExecutor(service, tasks));
  const [current, legacy] = [new JsonRpcTransportHandler(handler), new LegacyJsonRpcTransportHandler(handler)];
  const versionOf = (c: Exchange) => c.req.header(A2A_VERSION_HEADER) || LEGACY;

  async function call(c: Exchange) {
    const body = jsonBody(c);
    if (SENDS.includes(body.method as string)) service.requireRoom(1);
    const requestedVersion = versionOf(c);
    const isLegacy = requestedVersion === LEGACY;
    const errorOf = isLegacy
      ? LegacyJsonRpcTransportHandler.mapToLegacyJSONRPCError
      : JsonRpcTransportHandler.mapToJSONRPCError;
    const failure = (error: unknown) => ({ jsonrpc: "2.0", id: body.id ?? null, error: errorOf(error) });
    const user = { isAuthenticated: true, userName: c.var.caller ?? "anyone" };
    const context = new ServerCallContext({ user, requestedVersion, state: new Map([[LEFT, c.var.left]]) });
    try {
      validateVersion(requestedVersion, own, "JSONRPC");
      const result = await (isLegacy ? legacy : current).handle(body, context);
      if (!(Symbol.asyncIterator in result)) return Response.json(result);
      // An error before the first event is a plain response.
      let next = await result.next();
      return eventStream(async (send) => {
        try {
          // The SDK stores a task's events as they are read, so they are read to the end, whether or not the client is there.
          for (; !next.done; next = await result.next()) send(next.value);
        } catch (error) {
          send(failure(error));
        }
      });
    } catch (error) {
      return Response.json(failure(error));
    }
  }

  return {
    addPublic: (app) =>
      void app.get(`/${AGENT_CARD_PATH}`, (c) =>
        c.json(card(c.var.origin, versionOf(c)), 200, { Vary: A2A_VERSION_HEADER }),
      ),
    addGuarded: (app) => void app.post(RPC_PATH, call),
  };
}
