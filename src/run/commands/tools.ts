/** A config's tools outside any episode: to try them, or to read a server's resources and prompts from code. */

import type { ToolResult } from "../../agents/tools/tool.js";
import type { Row } from "../../data/problem.js";
import type { ToolSpec } from "../../engine/text/message.js";
import { InputError } from "../../support/errors.js";
import type { ConfigInput } from "../config/config.js";
import { parseEvalConfig } from "../config/file.js";

export type ToolsSettings = Pick<ConfigInput, "tools" | "mcpServers" | "a2aAgents" | "episode">;

export interface Tools {
  /** As the model is told of them. */
  specs: ToolSpec[];
  /** Rejects with a `Fault` on a time-out or a dead server. The tool's own errors are results. */
  call(name: string, args?: Record<string, unknown>, row?: object): Promise<ToolResult>;
  /** Ends the modules and the connections, which would keep this process alive. */
  close(): Promise<void>;
}

export async function openTools({ tools, mcpServers, a2aAgents, episode }: ToolsSettings): Promise<Tools> {
  const config = parseEvalConfig({ tools, mcpServers, a2aAgents, episode });
  const toolbox = await (await import("../../agents/tools/toolbox.js")).Toolbox.open(config);
  return {
    specs: toolbox.usual.map(({ spec }) => spec),
    async call(name, args = {}, row = {}) {
      const tool = toolbox.usual.find(({ spec }) => spec.name === name);
      if (!tool) throw new InputError(`There is no tool ${JSON.stringify(name)}. Choose one of "specs".`);
      return tool.call!(args, row as Row);
    },
    close: () => toolbox.close(),
  };
}
