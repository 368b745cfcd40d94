/** ANP: the server lists its agent, describes it, and answers the one method of that description. */
import { z } from "zod";
import { parseRequest, Refusal } from "../chat/answering/refusal.js";
import { DISCOVERY_PATH } from "../chat/discovery.js";
import { type Exchange, type Front, jsonBody } from "../chat/openai/server/exchange.js";
import { packageVersion } from "../support/package.js";
import { startGeneration } from "./generation.js";
import { generateRequest } from "./requests.js";
import type { Service } from "./service.js";
import type { Settings } from "./settings.js";

const DESCRIPTION_PATH = "/anp/ad.json";
const RPC_PATH = "/anp/rpc";
const RPC_ERRORS = { request: -32600, method: -32601, params: -32602 };

function openRpc(title: string, url: string) {
  const { properties = {}, required = [] } = z.toJSONSchema(generateRequest, { io: "input" });
  const params = Object.entries(properties).map(([name, schema]) => ({
    name,
    schema,
    required: required.includes(name),
  }));
  const result = { name: "generation", schema: { type: "object", properties: { text: { type: "string" } } } };
  const methods = [{ name: "generate", description: "Answers one prompt.", params, result }];
  return { openrpc: "1.3.2", info: { title, version: packageVersion() }, servers: [{ name: title, url }], methods };
}

export function anpFront(service: Service, { api_key, allow_dids }: Settings): Front {
  const { name, description, chat, context, fingerprint } = service.model;
  const abilities = [
    "chat",
    "completions",
    "streaming",
    "tools",
    "logprobs",
    ...(chat.template.hasThinking ? ["thinking"] : []),
  ];
  const listing = (origin: string) => ({
    name,
    fingerprint,
    endpoint: `${origin}/v1`,
    abilities,
    context,
    load: service.load,
  });
  const securityDefinitions = {
    ...(allow_dids.length > 0 && { didwba_sc: { scheme: "didwba", in: "header", name: "Signature" } }),
    ...(api_key !== undefined && { bearer_sc: { scheme: "bearer", in: "header", name: "Authorization" } }),
  };
  const structured = (protocol: string, rest: object) => ({ type: "StructuredInterface", protocol, ...rest });

  const collection = (origin: string) => ({
    "@context": { "@vocab": "https://schema.org/", ad: "https://agent-network-protocol.com/ad#" },
    "@type": "CollectionPage",
    url: origin + DISCOVERY_PATH,
    items: [{ "@type": "ad:AgentDescription", "@id": origin + DESCRIPTION_PATH, ...listing(origin) }],
  });
  const describe = (origin: string) => ({
    protocolType: "ANP",
    protocolVersion: "1.0.0",
    type: "AgentDescription",
    url: origin + DESCRIPTION_PATH,
    description,
    ...listing(origin),
    securityDefinitions,
    security: Object.keys(securityDefinitions)[0],
    interfaces: [
      structured("openrpc", { description: "JSON-RPC", content: openRpc(name, origin + RPC_PATH) }),
      structured("openai", { description: "OpenAI's API", url: `${origin}/v1` }),
      structured("a2a", { description: "The A2A card", url: `${origin}/.well-known/agent-card.json` }),
    ],
  });

  async function call(c: Exchange) {
    const { jsonrpc, id = null, method, params } = jsonBody(c);
    const fail = (code: number, message: string) => c.json({ jsonrpc: "2.0", id, error: { code, message } });
    if (jsonrpc !== "2.0") return fail(RPC_ERRORS.request, 'jsonrpc must be "2.0".');
    if (method !== "generate") return fail(RPC_ERRORS.method, 'The only method is "generate".');
    try {
      const result = await startGeneration(service, parseRequest(generateRequest, params ?? {}), c.var.left);
      return c.json({ jsonrpc, id, result });
    } catch (error) {
      if (error instanceof Refusal && error.status === 400) return fail(RPC_ERRORS.params, error.message);
      throw error;
    }
  }

  // The load changes from one moment to the next.
  const fresh = { "Cache-Control": "no-store" };
  return {
    addPublic(app) {
      app.get(DISCOVERY_PATH, (c) => c.json(collection(c.var.origin), 200, fresh));
      app.get(DESCRIPTION_PATH, (c) => c.json(describe(c.var.origin), 200, fresh));
    },
    addGuarded: (app) => void app.post(RPC_PATH, call),
  };
}
