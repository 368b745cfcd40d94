/** A remote A2A agent as one tool, which sends it a message and gives its answer. */

import { RemoteAgent } from "../../chat/remote/a2a-agent.js";
import { causeOf, httpUrl } from "../../chat/remote/access.js";
import { InputError } from "../../support/errors.js";
import { Link, type LinkOptions } from "../link.js";
import { type RemoteAgentSettings, withVariables } from "../settings.js";
import type { ToolSource } from "./source.js";
import type { ToolResult } from "./tool.js";

const PARAMETERS = {
  type: "object",
  properties: { message: { type: "string", description: "What to ask. The agent sees nothing else." } },
  required: ["message"],
};

/** Reads the agent's card once. An agent that cannot be reached is an InputError. */
export async function openAgentTool(
  toolName: string,
  written: RemoteAgentSettings,
  options: LinkOptions,
): Promise<ToolSource> {
  const where = `a2aAgents.${toolName}`;
  const { url, headers = {}, description } = withVariables(written, where);
  const address = httpUrl(url, `${where}.url must be a URL such as http://localhost:8000. A key goes in "headers".`);
  const secrets = Object.values(headers).map((value) => value.split(" ").at(-1));
  const agent = await RemoteAgent.connect(address, headers).catch((error) => {
    throw new InputError(`${where} cannot be used: ${causeOf(error, secrets)}. Check its url and headers.`);
  });
  // Each call is a request of its own, so there is no connection to lose.
  const peer = { isRemote: true, death: undefined, checked: Promise.resolve(), close: async () => {} };
  const link = new Link(`The A2A agent "${toolName}"`, peer, async () => peer, options);

  const ask = async (message: string, signal: AbortSignal): Promise<ToolResult> => {
    const { text, failure } = await agent.ask(message, signal).catch((error) => {
      throw new Error(causeOf(error, secrets));
    });
    return failure ? { text: `The task ended as ${failure}. ${text}`.trim(), isError: true } : { text, isError: false };
  };
  const call = async ({ message }: Record<string, unknown>) =>
    typeof message === "string" && message !== ""
      ? link.call(toolName, (_, signal) => ask(message, signal))
      : { text: 'The argument "message" must be text.', isError: true, hasWrongArguments: true as const };
  const spec = { name: toolName, description: description ?? agent.card.description ?? "", parameters: PARAMETERS };
  return { tools: [{ spec, call }], close: () => link.close() };
}
