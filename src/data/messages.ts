/** Reads a list of messages, in the shapes that files and requests give them, into the one form that models are sent. */
import { isToolTurn, type Message, type ToolCall } from "../engine/text/message.js";
import { splitThinking, withThinking } from "../engine/text/thinking.js";
import { isJsonObject, toolCall } from "../engine/text/tool-calls.js";
import { InputError } from "../support/errors.js";
import { parseJson, plainJson, withoutPadding } from "./json-value.js";

type Fields = Record<string, unknown>;

export interface ReadMessages {
  messages: Message[];
  /** The assistant's messages that are marked as not to be trained. */
  unwanted: Set<Message>;
  /** The keys of the messages that have a value and no place in a prompt. */
  unread: Set<string>;
}

export class UnreadableMessage extends InputError {
  constructor(
    readonly index: number,
    advice: string,
  ) {
    super(advice);
  }
}

/** OpenAI's roles, and ShareGPT's. */
const ROLES: Record<Message["role"], string[]> = {
  system: ["system", "developer"],
  user: ["user", "human"],
  assistant: ["assistant", "gpt", "chatgpt", "model", "bot", "function_call"],
  tool: ["tool", "function", "observation", "ipython", "function_response"],
};
const ROLE_OF = new Map(Object.entries(ROLES).flatMap(([role, names]) => names.map((name) => [name, role])));

const THINKING_KEYS = ["reasoning_content", "reasoning", "thinking"];
/** OpenAI's, and those of other trainers. */
const WEIGHT_KEYS = ["weight", "train", "training", "loss"];
const EVERY_KEY = ["role", "from", "content", "value", ...WEIGHT_KEYS];
const READ_KEYS: Partial<Record<Message["role"], string[]>> = {
  assistant: [...EVERY_KEY, ...THINKING_KEYS, "tool_calls", "function_call", "refusal"],
  tool: [...EVERY_KEY, "name", "tool_call_id"],
};

/** A message's keys count in any letter case. */
function fieldsOf(item: unknown): Fields {
  if (!isJsonObject(item)) return {};
  if (!Object.keys(item).some((key) => /[A-Z]/.test(key))) return item;
  return Object.fromEntries(Object.entries(item).map(([key, value]) => [key.toLowerCase(), value]));
}

/** The role of a message, under any of its names. */
export function roleOf(item: unknown): Message["role"] | undefined {
  return ROLE_OF.get(speakerOf(fieldsOf(item))) as Message["role"] | undefined;
}

const speakerOf = (fields: Fields) =>
  String(fields.role ?? fields.from)
    .trim()
    .toLowerCase();

export function isMessage(value: unknown): value is Fields {
  const item = fieldsOf(value);
  return item.role
    ? ["content", "tool_calls", "function_call"].some((key) => key in item)
    : "from" in item && "value" in item;
}

/** The messages that a value is, or that it holds as JSON text. */
export function messageListIn(value: unknown): Fields[] | undefined {
  const list = typeof value === "string" && /^\s*\[\s*\{/.test(value) ? parseJson(value)?.value : value;
  return Array.isArray(list) && list.length > 0 && list.every(isMessage) ? list : undefined;
}

export function isOff(value: unknown): boolean {
  return value === false || value === 0 || (typeof value === "string" && /^(?:false|0)$/i.test(value.trim()));
}

const textIn = (value: unknown) => (typeof value === "string" && value !== "" ? value : undefined);
const isFilled = (value: unknown) => value != null && value !== "" && !(Array.isArray(value) && value.length === 0);

class Reader implements ReadMessages {
  readonly messages: Message[] = [];
  readonly unwanted = new Set<Message>();
  readonly unread = new Set<string>();
  /** The tool behind each call's id. */
  readonly #names = new Map<string | undefined, string>();
  #index = 0;

  /** `isPadded` says that a null among a call's arguments stands for a key that only other calls have. */
  constructor(readonly isPadded: boolean) {}

  read(item: unknown, index: number): void {
    this.#index = index;
    const fields = fieldsOf(item);
    const role = roleOf(fields);
    if (!role) throw this.#refusal('Give it the "role" system, user, assistant or tool, and text as "content".');
    for (const [key, value] of Object.entries(fields))
      if (isFilled(value) && !(READ_KEYS[role] ?? EVERY_KEY).includes(key)) this.unread.add(key);
    const content = fields.content ?? fields.value;
    if (role === "assistant")
      this.#reply(speakerOf(fields) === "function_call" ? this.#asCalls(fields, content) : fields);
    else if (role === "tool") this.#result(content, fields.tool_call_id, fields.name);
    else {
      const [results, rest] = take(content, "tool_result");
      for (const part of results) this.#result(part.content ?? "", part.tool_use_id);
      if (results.length === 0 || isFilled(rest)) this.messages.push({ role, content: this.#text(rest) });
    }
  }

  #refusal(advice: string): UnreadableMessage {
    return new UnreadableMessage(this.#index, advice);
  }

  #text(content: unknown): string {
    if (typeof content === "string" || typeof content === "number") return String(content);
    if (!Array.isArray(content)) throw this.#refusal('Give it text as "content".');
    const texts = content.map((part) => {
      const text = typeof part === "string" ? part : (part?.text ?? part?.refusal);
      if (typeof text === "string") return text;
      throw this.#refusal(
        `It has a part of type ${JSON.stringify(part?.type ?? null)}, and the model reads only text.`,
      );
    });
    return texts.join("\n");
  }

  /** ShareGPT writes a turn's calls as JSON in place of its text, after any thinking. */
  #asCalls(fields: Fields, content: unknown): Fields {
    const { block, said } = splitThinking(typeof content === "string" ? content : JSON.stringify(content ?? null));
    return { ...fields, content: block, tool_calls: said };
  }

  #reply(fields: Fields): void {
    const [thoughts, others] = take(fields.content ?? fields.value ?? fields.refusal, "thinking");
    const [uses, rest] = take(others, "tool_use");
    const { tool_calls: given, function_call: single } = fields;
    const listed = typeof given === "string" && given !== "" ? (parseJson(given)?.value ?? given) : given;
    const calls = [listed, single, uses].filter(isFilled).flat().map(this.#call, this);
    const thinking = [...THINKING_KEYS.map((key) => fields[key]), ...thoughts.map((part) => part.thinking)].find(
      textIn,
    );
    const said = this.#text(rest ?? (calls.length > 0 || thinking ? "" : undefined));
    const isApart = thinking !== undefined && splitThinking(said).isEmpty;
    const content = isApart ? withThinking(thinking as string, splitThinking(said).said) : said;
    const message: Message = { role: "assistant", content, ...(calls.length > 0 && { tool_calls: calls }) };
    this.messages.push(message);
    for (const key of WEIGHT_KEYS) {
      const weight = fields[key];
      if (isOff(weight)) this.unwanted.add(message);
      else if (isFilled(weight) && !/^(?:1|true)$/i.test(String(weight))) this.unread.add(key);
    }
  }

  /** With or without the `function` around it. */
  #call(item: unknown): ToolCall {
    const written = isJsonObject(item) && (isJsonObject(item.function) ? item.function : item);
    if (!written) throw this.#refusal('Write each of its "tool_calls" as {"name": "…", "arguments": {…}}.');
    const given = plainJson(written.arguments ?? written.parameters ?? written.input);
    // A logger may have encoded the API's JSON text once more.
    const inner = typeof given === "string" && given.startsWith('"') ? textIn(parseJson(given)?.value) : undefined;
    const read = inner ?? (this.isPadded ? withoutPadding(given) : given);
    const call = toolCall(written.name, read, JSON.stringify(plainJson(written)));
    const id = textIn(item.id);
    if (id) this.#names.set(id, call.name);
    return { ...(id && { id }), ...call };
  }

  #result(content: unknown, callId: unknown, givenName?: unknown): void {
    const tool_call_id = textIn(callId);
    const name = textIn(givenName) ?? this.#names.get(tool_call_id);
    const isParts =
      Array.isArray(content) && content.length > 0 && content.every((part) => part?.type && "text" in part);
    const text = typeof content === "string" || isParts ? this.#text(content) : JSON.stringify(plainJson(content));
    this.messages.push({ role: "tool", content: text, ...(name && { name }), ...(tool_call_id && { tool_call_id }) });
  }
}

/** The parts of one type in a message's content, and the content without them. */
function take(content: unknown, type: string): [Fields[], unknown] {
  if (!Array.isArray(content)) return [[], content];
  return [content.filter((part) => part?.type === type), content.filter((part) => part?.type !== type)];
}

/** Whether messages went through a table, such as Parquet, which gives each object every key that any other has. */
export function isPadded(list: readonly unknown[]): boolean {
  return list.some((item) => isJsonObject(item) && item.role === "user" && item.tool_calls === null);
}

/** Thinking that is given apart goes in front of its reply. A call that cannot be read is kept, as `invalid`. */
export function readMessages(list: readonly unknown[]): ReadMessages {
  const reader = new Reader(isPadded(list));
  for (const [index, item] of list.entries()) reader.read(item, index);
  return reader;
}

/** Refuses what no model should be taught: a call that cannot be read, or a result of no call. */
export function checkTeachable({ messages, unwanted }: ReadMessages): void {
  for (const [i, message] of messages.entries()) {
    const reason = message.tool_calls?.find(({ invalid }) => invalid)?.invalid?.reason;
    if (reason && !unwanted.has(message)) throw new UnreadableMessage(i, `Fix its tool call: ${reason}.`);
    // Some data sets write their calls as tags in the text.
    const follows = i > 0 && (isToolTurn(messages[i - 1]!) || messages[i - 1]!.content.includes("<tool_call>"));
    if (message.role === "tool" && !follows)
      throw new UnreadableMessage(i, 'A tool\'s result must follow an assistant message with "tool_calls".');
  }
}
