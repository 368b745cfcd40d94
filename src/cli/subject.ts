/** The options that say which model answers. */
import { type Command, Option } from "commander";
import type { ModelSubject } from "../pipeline/subject.js";

export interface SubjectOptions {
  model?: string;
  adapter?: string;
  endpoint?: string;
  servers?: string[];
  agent?: string;
}

export function withSubjectOptions(command: Command): Command {
  return command
    .option("--model <model>", "a hub name or a folder; with --endpoint or --servers, the model's name there")
    .option("--adapter <dir>", "a PEFT adapter")
    .addOption(new Option("--endpoint <url>", "an OpenAI-compatible API").conflicts("adapter"))
    .addOption(
      new Option("--servers <urls...>", "servers of one model, to share the work").conflicts([
        "adapter",
        "endpoint",
        "agent",
      ]),
    )
    .addOption(new Option("--agent <url>", "an A2A agent").conflicts(["adapter", "endpoint", "model"]));
}

/** Undefined if the options name no model, and there is no `baseModel` to fall back on. */
export function subjectOf(options: SubjectOptions, baseModel?: string): ModelSubject | undefined {
  const { endpoint, servers, agent, model, adapter } = options;
  if (endpoint !== undefined) return { endpoint, model };
  if (servers !== undefined) return { servers, model };
  if (agent !== undefined) return { agent };
  const name = model ?? baseModel;
  return name === undefined ? undefined : { model: name, adapter };
}
