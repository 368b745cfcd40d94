/** How a model is told of tools, calls them and reads their results: its template's own way, or else the plain one. */
import type { Message, ToolSpec } from "./message.js";
import type { ChatTemplate } from "./template.js";
import { type CallSyntax, parseToolCalls, spacedJson, writeToolCalls } from "./tool-calls.js";

export interface ToolFormat {
  /** `template` if the model's chat template handles tools, and `plain` if we write them into ordinary messages. */
  kind: "template" | "plain";
  syntax: CallSyntax;
}

/** What a chat template is given. */
export interface TemplateInput {
  messages: readonly { role: string; content: string }[];
  tools?: readonly object[];
}

/** The shapes of `transformers`. */
function forTemplate(messages: readonly Message[], tools: readonly ToolSpec[]): TemplateInput {
  return {
    messages: messages.map(({ tool_calls: calls, is_error, ...message }) => ({
      ...message,
      ...(calls?.length && {
        tool_calls: calls.map(({ id, name, arguments: given }) => ({
          ...(id && { id }),
          type: "function",
          function: { name, arguments: given },
        })),
      }),
    })),
    tools: tools.length > 0 ? tools.map((tool) => ({ type: "function", function: tool })) : undefined,
  };
}

function plainInstructions(tools: readonly ToolSpec[]): string {
  const example = '<tool_call>\n{"name": "NAME", "arguments": {...}}\n</tool_call>';
  return ["You can use these tools:", ...tools.map(spacedJson), "To use one, write:", example].join("\n");
}

/** The tools go at the end of the system message, and the results of one turn into one user message. */
function inPlainMessages(messages: readonly Message[], tools: readonly ToolSpec[]): TemplateInput {
  const plain: Message[] = [];
  for (const [i, { role, content, tool_calls = [] }] of messages.entries()) {
    const result = `<tool_response>\n${content}\n</tool_response>`;
    if (role !== "tool") plain.push({ role, content: writeToolCalls(content, tool_calls) });
    else if (messages[i - 1]?.role === "tool") plain.at(-1)!.content += `\n${result}`;
    else plain.push({ role: "user", content: result });
  }
  if (tools.length === 0) return { messages: plain };
  const system = plain[0]?.role === "system" ? `${plain.shift()!.content}\n\n` : "";
  return { messages: [{ role: "system", content: system + plainInstructions(tools) }, ...plain] };
}

export function templateInput({ kind }: ToolFormat, messages: readonly Message[], tools: readonly ToolSpec[]) {
  return (kind === "template" ? forTemplate : inPlainMessages)(messages, tools);
}

const PROBE_TOOL = { name: "probe", description: "Probe description", parameters: { type: "object", properties: {} } };
const PROBE_CALL = { name: "probe", arguments: { value: "Probe argument" } };
const PROBE: Message[] = [
  { role: "user", content: "Probe question" },
  { role: "assistant", content: "", tool_calls: [PROBE_CALL] },
  { role: "tool", name: "probe", content: "Probe result" },
];

/** A template handles tools if it prints a tool, a result, and a call in a syntax that we read. */
export function toolFormatOf(template: ChatTemplate): ToolFormat {
  const { messages, tools } = forTemplate(PROBE, [PROBE_TOOL]);
  let text = "";
  try {
    text = template.render(messages, { thinking: false, open: true, tools });
  } catch {
    // Many templates refuse a role that they do not know.
  }
  const turns = text.slice(text.indexOf(PROBE[0]!.content));
  const isWhole = text.includes(PROBE_TOOL.description) && turns.includes(PROBE[2]!.content);
  const [tagged] = parseToolCalls(turns).calls;
  if (isWhole && tagged?.arguments.value === PROBE_CALL.arguments.value) return { kind: "template", syntax: "tags" };
  if (isWhole && turns.includes(writeToolCalls("", [PROBE_CALL], "json"))) return { kind: "template", syntax: "json" };
  return { kind: "plain", syntax: "tags" };
}
