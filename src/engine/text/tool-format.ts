/** How a model is told of tools, calls them and reads their results: its own way, or else the plain one. */
import { type CallSyntax, isAllJson, SYNTAXES } from "./call-syntaxes.js";
import { compileJinja } from "./jinja.js";
import type { Message, ToolSpec } from "./message.js";
import { type ChatTemplate, TemplateError } from "./template.js";
import { splitThinking } from "./thinking.js";
import { parseToolCalls, writeToolCalls } from "./tool-calls.js";
import { callsInText, RESULTS_AS_USER, TOOLS_IN_SYSTEM_FIELD, TOOLS_IN_SYSTEM_TEXT } from "./tool-prelude.js";

export interface ToolFormat {
  /** `template` if the model has a format of its own, and `plain` if we write tools into ordinary messages. */
  kind: "template" | "plain";
  syntax: CallSyntax;
  /** The Jinja that must run before the model's template, wherever tools are used. */
  prelude: string;
}

const PLAIN: ToolFormat = {
  kind: "plain",
  syntax: "tags",
  prelude: callsInText(SYNTAXES.tags) + RESULTS_AS_USER + TOOLS_IN_SYSTEM_TEXT,
};

/** Mistral's templates print a call's id, and take only nine letters or digits. Others get its place in its turn. */
const idOf = (id: string | undefined, place: number) =>
  id && /^[a-z\d]{9}$/i.test(id) ? id : `call${String(place + 1).padStart(5, "0")}`;

/** The shapes of `transformers`. */
export function templateInput(syntax: CallSyntax, messages: readonly Message[], tools: readonly ToolSpec[] = []) {
  const hasText = SYNTAXES[syntax].gap !== undefined;
  let turn = { calls: [] as NonNullable<Message["tool_calls"]>, results: 0 };
  const shaped = ({ tool_calls: calls = [], is_error, ...message }: Message) => {
    if (message.role === "tool") {
      const named = message.tool_call_id ? turn.calls.findIndex(({ id }) => id === message.tool_call_id) : -1;
      const place = named >= 0 ? named : turn.results;
      turn.results++;
      return { ...message, tool_call_id: idOf(message.tool_call_id, place) };
    }
    turn = { calls, results: 0 };
    if (calls.length === 0) return message;
    if (hasText && calls.some((call) => call.invalid))
      return { ...message, content: writeToolCalls(message.content, calls, syntax) };
    const tool_calls = calls.map(({ id, name, arguments: given }, place) => ({
      id: idOf(id, place),
      type: "function",
      function: { name, arguments: given },
    }));
    return { ...message, content: hasText ? message.content : splitThinking(message.content).block, tool_calls };
  };
  return {
    messages: messages.map(shaped),
    tools: tools.length > 0 ? tools.map((tool) => ({ type: "function", function: tool })) : undefined,
  };
}

let plainMessages: ReturnType<typeof compileJinja> | undefined;

/** A conversation in the plain format, for a model that has no template. */
export function inPlainMessages(messages: readonly Message[], tools: readonly ToolSpec[]): Message[] {
  plainMessages ??= compileJinja(`${PLAIN.prelude}{{ messages | tojson }}`);
  return JSON.parse(plainMessages(templateInput(PLAIN.syntax, messages, tools)));
}

const PROBE_TOOL = {
  name: "probe",
  description: "Probe description",
  parameters: { type: "object", properties: { value: { type: "string" } } },
};
const PROBE_CALL = { name: "probe", arguments: { flag: true, value: "Probe argument" } };
const QUESTION: Message = { role: "user", content: "Probe question" };
const RESULT: Message = { role: "tool", name: "probe", content: "Probe result" };
const NAMES = Object.keys(SYNTAXES) as CallSyntax[];

function withCalls(count: number): Message[] {
  const turn: Message = { role: "assistant", content: "", tool_calls: Array(count).fill(PROBE_CALL) };
  return [QUESTION, turn, ...Array(count).fill(RESULT)];
}

/** The syntax in which `turns` has the probe's call: to the letter, or else one that reads it. */
function printedSyntax(turns: string): CallSyntax | undefined {
  const begins = (name: CallSyntax) => {
    const text = writeToolCalls("", [PROBE_CALL], name);
    return turns.includes(isAllJson(SYNTAXES[name]) ? text.slice(0, -SYNTAXES[name].last.length) : text);
  };
  const reads = (name: CallSyntax) =>
    parseToolCalls(turns, name).calls[0]?.arguments.value === PROBE_CALL.arguments.value;
  return NAMES.find(begins) ?? NAMES.find(reads);
}

/**
 * Finds out what a template does with tools, calls and results. `isToken` says whether a text is one of the model's
 * added tokens, which shows the syntax of a model whose template prints no calls. A format that cannot be followed
 * gives the error to throw when tools are used.
 */
export function toolFormatOf(template: ChatTemplate, isToken: (text: string) => boolean): ToolFormat | TemplateError {
  const probe = (prelude: string, conversation: Message[]) => {
    const { messages, tools } = templateInput("tags", conversation, [PROBE_TOOL]);
    try {
      return template.after(prelude).render(messages, { thinking: false, open: true, tools });
    } catch (error) {
      return error as TemplateError;
    }
  };
  if (!template.mentions("tools")) return PLAIN;
  const isTold = (prelude: string) => String(probe(prelude, [QUESTION])).includes(PROBE_TOOL.description);
  const told = ["", TOOLS_IN_SYSTEM_FIELD].find(isTold);
  const text = probe(told ?? "", told === undefined ? [QUESTION] : withCalls(1));
  if (typeof text !== "string") return text;
  const turns = text.slice(text.indexOf(QUESTION.content));
  if (told === undefined || !turns.includes(RESULT.content)) return PLAIN;

  if (!turns.includes(PROBE_CALL.arguments.value)) {
    const isShown = (mark: string) => mark === "" || text.includes(mark) || isToken(mark);
    const syntax = (["python", "phi", "granite", "tags"] as const).find((name) =>
      [SYNTAXES[name].open, SYNTAXES[name].close].every(isShown),
    );
    return syntax ? { kind: "template", syntax, prelude: callsInText(SYNTAXES[syntax]) + told } : PLAIN;
  }
  const syntax = printedSyntax(turns);
  if (!syntax) {
    const advice = "To use tools with this model, give it another template in model.chat_template.";
    return new TemplateError(template.where, `the chat template writes tool calls in an unknown syntax. ${advice}`);
  }
  // Llama 3's template takes one call a turn.
  const several = typeof probe(told, withCalls(2)) === "string" ? "" : callsInText(SYNTAXES[syntax], 2);
  return { kind: "template", syntax, prelude: several + told };
}
