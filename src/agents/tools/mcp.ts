/** An MCP server as a set of tools. Its resources and prompts are reached through tools too. */

import { existsSync } from "node:fs";
import {
  type Client,
  type ContentBlock,
  fromJsonSchema,
  ProtocolError,
  ProtocolErrorCode,
  type ReadResourceResult,
  type RequestOptions,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { causeOf } from "../../chat/remote/access.js";
import type { ToolSpec } from "../../engine/text/message.js";
import { briefly, InputError } from "../../support/errors.js";
import { mask } from "../../support/masking.js";
import { Link, type LinkOptions } from "../link.js";
import { leanSchema, wrongArguments } from "../service.js";
import { type ServerSettings, withVariables } from "../settings.js";
import { Connection, isRefusal } from "./mcp-connection.js";
import { possibleKeys } from "./mcp-secrets.js";
import type { ToolSource } from "./source.js";
import type { ToolResult } from "./tool.js";

interface Operation extends ToolSpec {
  run(client: Client, args: Record<string, unknown>, options: RequestOptions): Promise<ToolResult>;
}

/** Our own limit ends a call, so the SDK's must not come first. */
const NO_TIMEOUT = 2 ** 31 - 1;

function resourceText(resource: ReadResourceResult["contents"][number]): string {
  return "text" in resource ? resource.text : `[${resource.mimeType ?? "binary"} content of ${resource.uri}]`;
}

/** The model reads only text, so anything else is just named. */
function blockText(block: ContentBlock): string {
  if (block.type === "text") return block.text;
  if (block.type === "resource") return resourceText(block.resource);
  return block.type === "resource_link" ? `[resource ${block.uri}]` : `[${block.mimeType} ${block.type}]`;
}

function operation<Parameters extends z.ZodObject>(
  name: string,
  description: string,
  parameters: Parameters,
  lines: (client: Client, args: z.output<Parameters>, options: RequestOptions) => Promise<string[]>,
): Operation {
  return {
    name,
    description,
    parameters: leanSchema(z.toJSONSchema(parameters, { io: "input" })),
    async run(client, args, options) {
      const { data, error } = parameters.safeParse(args);
      return error ? wrongArguments(error) : { text: (await lines(client, data, options)).join("\n"), isError: false };
    },
  };
}

const RESOURCE_OPERATIONS = [
  operation("list_resources", "Lists the resources that can be read.", z.object({}), async (client, _, options) => {
    const { resources } = await client.listResources({}, options);
    const { resourceTemplates } = await client.listResourceTemplates({}, options).catch((error) => {
      if (error instanceof ProtocolError && error.code === ProtocolErrorCode.MethodNotFound)
        return { resourceTemplates: [] };
      throw error;
    });
    return [...resources, ...resourceTemplates.map((each) => ({ ...each, uri: each.uriTemplate }))].map(
      ({ uri, name, description }) => `${uri}: ${description ?? name}`,
    );
  }),
  operation("read_resource", "Reads a resource.", z.object({ uri: z.string() }), async (client, args, options) =>
    (await client.readResource(args, options)).contents.map(resourceText),
  ),
];

const PROMPT_OPERATIONS = [
  operation("list_prompts", "Lists the prompts and their arguments.", z.object({}), async (client, _, options) =>
    (await client.listPrompts({}, options)).prompts.map(({ name, description, arguments: names = [] }) =>
      [`${name}(${names.map((each) => each.name).join(", ")})`, description].filter(Boolean).join(": "),
    ),
  ),
  operation(
    "get_prompt",
    "Gets the text of a prompt.",
    z.object({ name: z.string(), arguments: z.record(z.string(), z.string()).optional() }),
    async (client, { name, arguments: given = {} }, options) =>
      (await client.getPrompt({ name, arguments: given }, options)).messages.map(({ content }) => blockText(content)),
  ),
];

async function operationsOf(client: Client): Promise<Operation[]> {
  const { tools, resources, prompts } = client.getServerCapabilities() ?? {};
  const listed = tools ? (await client.listTools()).tools : [];
  const own = listed
    // Such a tool cannot be called, only started as a task.
    .filter(({ execution }) => execution?.taskSupport !== "required")
    .map(
      (toolDefinition): Operation => ({
        name: toolDefinition.name,
        description: toolDefinition.description ?? "",
        parameters: leanSchema(toolDefinition.inputSchema),
        async run(caller, args, options) {
          const request = { name: toolDefinition.name, arguments: args };
          const result = await caller.callTool(request, { ...options, toolDefinition });
          const text = result.content.map(blockText).join("\n") || (JSON.stringify(result.structuredContent) ?? "");
          return { text, isError: result.isError === true };
        },
      }),
    );
  const added = [...(resources ? RESOURCE_OPERATIONS : []), ...(prompts ? PROMPT_OPERATIONS : [])];
  return [...own, ...added.filter(({ name }) => !own.some((each) => each.name === name))];
}

/** Runs an operation. An error that the server answers with is for the model, and any other is a fault. */
async function attempt(
  connection: Connection,
  { run }: Operation,
  args: Record<string, unknown>,
  signal: AbortSignal,
): Promise<ToolResult> {
  signal.addEventListener("abort", () => connection.check());
  try {
    return await run(connection.client, args, { signal, timeout: NO_TIMEOUT });
  } catch (error) {
    if (error instanceof ProtocolError && connection.death === undefined) return { text: error.message, isError: true };
    await connection.checked;
    throw error;
  }
}

/** Marks an error whose arguments do not fit the tool's schema, as a server need not say so in any set way. */
async function marked(result: ToolResult, { parameters }: Operation, args: unknown): Promise<ToolResult> {
  if (!result.isError) return result;
  const check = async () => fromJsonSchema(parameters)["~standard"].validate(args);
  // A schema that cannot be compiled tells nothing.
  const verdict = await check().catch(() => undefined);
  return verdict?.issues ? { ...result, hasWrongArguments: true } : result;
}

/** Connects, and lists the server's tools once. A server that cannot be reached is an InputError. */
export async function openServer(
  serverName: string,
  written: ServerSettings,
  options: LinkOptions,
): Promise<ToolSource> {
  const where = `mcpServers.${serverName}`;
  const server = withVariables(written, where);
  if (server.url !== undefined) {
    const url = URL.canParse(server.url) ? new URL(server.url) : undefined;
    if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password)
      throw new InputError(`${where}.url must be a URL such as http://localhost:3000/mcp. A key goes in "headers".`);
  }
  if (server.cwd !== undefined && !existsSync(server.cwd))
    throw new InputError(`${where}.cwd, ${written.cwd}, does not exist. Check the path.`);
  const secrets = possibleKeys(written, server);
  const fail = (error: unknown) => Promise.reject(new Error(causeOf(error, secrets)));
  const connect = () => Connection.open(server, options).catch(fail);
  const refuse = (error: unknown): never => {
    const check = server.url === undefined ? "command and args" : "url and headers";
    throw new InputError(`${where} cannot be used: ${briefly(error)}. Check its ${check}.`);
  };
  const first = await connect().catch(refuse);
  let operations: Operation[];
  try {
    operations = await operationsOf(first.client).catch(fail).catch(refuse);
    const names = operations.map(({ name }) => name);
    const unknown = server.tools?.find((name) => !names.includes(name));
    if (unknown !== undefined)
      throw new InputError(
        `${where} has no tool ${JSON.stringify(unknown)}. Choose from: ${briefly(names.join(", "))}.`,
      );
  } catch (error) {
    await first.close();
    throw error;
  }
  const link = new Link(`The MCP server "${serverName}"`, first, connect, options);
  const offered = operations.filter(({ name }) => server.tools?.includes(name) ?? true);
  return {
    group: serverName,
    tools: offered.map((each) => ({
      spec: {
        name: `${serverName}_${each.name.replace(/[^\w-]/g, "_")}`,
        description: each.description,
        parameters: each.parameters,
      },
      call: (args) =>
        link.call(each.name, (connection, signal) =>
          attempt(connection, each, args, signal)
            .catch(async (error) => {
              if (connection.death === undefined || !isRefusal(error)) throw error;
              return attempt(await link.peer(each.name), each, args, signal);
            })
            .then((result) => marked({ ...result, text: mask(result.text) }, each, args), fail),
        ),
    })),
    close: () => link.close(),
  };
}
