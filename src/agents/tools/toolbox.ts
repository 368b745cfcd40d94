/** Every tool of a job, wherever it runs, and which of them each problem is offered. */
import { setMaxListeners } from "node:events";
import pLimit from "p-limit";
import type { Problem } from "../../data/problem.js";
import type { ToolSpec } from "../../engine/text/message.js";
import { briefly, InputError } from "../../support/errors.js";
import type { LinkOptions } from "../link.js";
import { inlineModule, startModule, type UserModule } from "../module.js";
import { ownTools } from "../service.js";
import { type AgentSettings, activeServers, BUILT_IN_TOOLS } from "../settings.js";
import { calculator } from "./calculator.js";
import type { OfferedTool, ToolSource } from "./source.js";
import { isTool, type Tool } from "./tool.js";

function sourceOf(module: UserModule, isBuiltIn: boolean): ToolSource {
  const offer = (spec: ToolSpec): OfferedTool => ({
    spec,
    isBuiltIn,
    call: (args, row) =>
      module.link().call(spec.name, (peer, signal) => peer.ask("call", { name: spec.name, args, row }, signal)),
  });
  return { tools: module.description.tools.map(offer), close: module.close };
}

/** `where` starts the error for a name that stands twice. */
export function requireDistinct(tools: readonly ToolSpec[], where: string): void {
  const seen = new Set<string>();
  const repeated = tools.find(({ name }) => seen.size === seen.add(name).size);
  if (repeated) throw new InputError(`${where}: two tools are called "${repeated.name}". Rename or remove one.`);
}

export class Toolbox {
  /** What a problem is offered unless its row names its own. */
  readonly usual: readonly OfferedTool[];
  readonly #inline = new Map<Tool, OfferedTool>();

  /** Loads the modules and connects to the servers. One that cannot be used is an InputError. */
  static async open(settings: AgentSettings): Promise<Toolbox> {
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    const options = { ...settings.episode, limit: pLimit(settings.episode.concurrency), closed: stop.signal };
    const openTool = async (entry: string | Tool, i: number) => {
      const given = entry === calculator.name ? calculator : entry;
      const refuse = (error: unknown) => Promise.reject(new InputError(`tools.${i}: ${briefly(error)}. Fix it.`));
      return sourceOf(
        typeof given === "string"
          ? await startModule("tools", given, settings.episode.processes, options)
          : inlineModule("tools", await ownTools(given).catch(refuse), `tools.${i}`, options),
        given === calculator,
      );
    };
    const outcomes = await Promise.allSettled([
      ...settings.tools.map(openTool),
      ...activeServers(settings).map(async ([name, server]) =>
        (await import("./mcp.js")).openServer(name, server, options),
      ),
      ...Object.entries(settings.a2aAgents).map(async ([name, agent]) =>
        (await import("./a2a.js")).openAgentTool(name, agent, options),
      ),
    ]);
    const sources = outcomes.flatMap((outcome) => (outcome.status === "fulfilled" ? outcome.value : []));
    const toolbox = new Toolbox(sources, options, stop);
    try {
      for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
      requireDistinct(
        toolbox.usual.map(({ spec }) => spec),
        '"tools" and "mcpServers"',
      );
      return toolbox;
    } catch (error) {
      await toolbox.close();
      throw error;
    }
  }

  private constructor(
    private readonly sources: readonly ToolSource[],
    /** A link that is made with these is limited and stopped together with the tools. */
    readonly options: LinkOptions,
    private readonly stop: AbortController,
  ) {
    this.usual = sources.flatMap(({ tools }) => tools);
  }

  /** A row can choose among the config's tools, and describe one in its own words. It can never name code to run. */
  offeredTo({ tools, origin }: Problem): readonly OfferedTool[] {
    if (tools === undefined) return this.usual;
    return tools.flatMap((entry) => {
      if (isTool(entry)) return this.#inlineTool(entry, origin);
      if (typeof entry !== "string") return { ...this.#named(entry.name), spec: entry };
      const found = this.#named(entry) ?? this.sources.find(({ group }) => group === entry)?.tools;
      if (found) return found;
      const names = [...new Set([...this.usual.map(({ spec }) => spec.name), ...BUILT_IN_TOOLS])].slice(0, 20);
      throw new InputError(
        `${origin}: there is no tool or server ${JSON.stringify(entry.slice(0, 80))}. Add it to the config, or choose ` +
          `from: ${names.join(", ")}.`,
      );
    });
  }

  /** Calls that are under way reject. */
  async close(): Promise<void> {
    this.stop.abort(new Error("The tools and the environment have been closed."));
    await Promise.all(this.sources.map((source) => source.close()));
  }

  #named(name: string): OfferedTool | undefined {
    const configured = this.usual.find(({ spec }) => spec.name === name);
    return configured ?? (name === calculator.name ? this.#inlineTool(calculator, name) : undefined);
  }

  #inlineTool(tool: Tool, where: string): OfferedTool {
    if (!this.#inline.has(tool))
      this.#inline.set(tool, sourceOf(inlineModule("tools", tool, where, this.options), tool === calculator).tools[0]!);
    return this.#inline.get(tool)!;
  }
}
