/** The ways in which model families write tool calls. Reading, writing, grammars and exported templates follow from these rows. */
import type { Node } from "jsonc-parser";

/** How the arguments stand where they are not one JSON object: `before KEY afterKey VALUE after`, joined by `between`. */
export interface Parameters {
  before: string;
  afterKey: string;
  after: string;
  between: string;
  /** What stands around a string, which has no escapes. Any other value may be JSON. */
  quotes?: readonly [string, string];
  /** The keys are in alphabetical order. */
  isSorted?: boolean;
  /** A value as the family's template writes it, from its node and its JSON text. */
  value(node: Node, json: (node: Node) => string): string;
}

/** Calls are `first NAME afterName ARGUMENTS`, then `next NAME afterName ARGUMENTS` for each other one, then `last`. */
export interface Syntax {
  /** The mark that begins a block of calls, and the one that ends it. Either may be empty. */
  open: string;
  close: string;
  first: string;
  afterName: string;
  next: string;
  last: string;
  parameters?: Parameters;
  /** What parts a reply's text from its calls. Absent if the syntax has no place for text beside them. */
  gap?: string;
  /** The token that ends a reply with calls, if that is not the one that ends a turn. */
  stop?: string;
}

const PYTHON_NAMES: Record<string, string> = { true: "True", false: "False", null: "None" };
const inPython = (json: string) => PYTHON_NAMES[json] ?? json;

const GEMMA_QUOTE = '<|"|>';

export const byKey = ({ children: a }: Node, { children: b }: Node) =>
  a![0]!.value.toLowerCase() < b![0]!.value.toLowerCase() ? -1 : 1;

function inGemma(node: Node, json: (node: Node) => string): string {
  const { type, value, children = [] } = node;
  if (type === "string") return GEMMA_QUOTE + value + GEMMA_QUOTE;
  if (type === "property") return `${children[0]!.value}:${inGemma(children[1]!, json)}`;
  const items = (type === "object" ? children.toSorted(byKey) : children).map((child) => inGemma(child, json));
  return type === "object" ? `{${items}}` : type === "array" ? `[${items}]` : json(node);
}

/** A JSON list of calls after a mark. */
const listed = (open: string, close = "", space = ""): Syntax => ({
  open,
  close,
  first: `${open}${space}[{"name": "`,
  afterName: '", "arguments": ',
  next: '}, {"name": "',
  last: `}]${close}`,
});

const xml = (other: (json: string) => string): Syntax => ({
  open: "<tool_call>",
  close: "</tool_call>",
  first: "<tool_call>\n<function=",
  afterName: ">\n",
  next: "</function>\n</tool_call>\n<tool_call>\n<function=",
  last: "</function>\n</tool_call>",
  parameters: {
    before: "<parameter=",
    afterKey: ">\n",
    after: "\n</parameter>\n",
    between: "",
    quotes: ["", ""],
    value: (node, json) => (node.type === "string" ? node.value : other(json(node))),
  },
  gap: "\n\n",
});

const ESCAPED: Record<string, string> = { "\n": "n", "\r": "r" };

const TABLE = {
  /** Qwen2.5, Qwen3, SmolLM3, Granite 4, and the plain format. */
  tags: {
    open: "<tool_call>",
    close: "</tool_call>",
    first: '<tool_call>\n{"name": "',
    afterName: '", "arguments": ',
    next: '}\n</tool_call>\n<tool_call>\n{"name": "',
    last: "}\n</tool_call>",
    gap: "\n",
  },
  /** Llama 3: a reply that is nothing but JSON. */
  json: { open: "", close: "", first: '{"name": "', afterName: '", "parameters": ', next: '}; {"name": "', last: "}" },
  /** Qwen3.5, and its successors, which write `true` for `True`. */
  xml: xml(inPython),
  "xml-json": xml((json) => json),
  /** LFM2. */
  python: {
    open: "<|tool_call_start|>",
    close: "<|tool_call_end|>",
    first: "<|tool_call_start|>[",
    afterName: "(",
    next: "), ",
    last: ")]<|tool_call_end|>",
    parameters: {
      before: "",
      afterKey: "=",
      after: "",
      between: ", ",
      value: (node, json) =>
        node.type === "string"
          ? `'${node.value.replace(/[\\'\n\r]/g, (found: string) => `\\${ESCAPED[found] ?? found}`)}'`
          : inPython(json(node)),
    },
    gap: "",
  },
  /** Gemma 4. */
  gemma: {
    open: "<|tool_call>",
    close: "<tool_call|>",
    first: "<|tool_call>call:",
    afterName: "{",
    next: "}<tool_call|><|tool_call>call:",
    last: "}<tool_call|>",
    parameters: {
      before: "",
      afterKey: ":",
      after: "",
      between: ",",
      quotes: [GEMMA_QUOTE, GEMMA_QUOTE],
      isSorted: true,
      value: inGemma,
    },
    stop: "<|tool_response>",
  },
  /** Mistral 7B, Mistral Nemo, and the models after them. */
  "mistral-7b": listed("[TOOL_CALLS]", "", " "),
  "mistral-nemo": listed("[TOOL_CALLS]"),
  mistral: {
    open: "[TOOL_CALLS]",
    close: "",
    first: "[TOOL_CALLS]",
    afterName: "[ARGS]",
    next: "[TOOL_CALLS]",
    last: "",
    gap: "",
  },
  /** Granite 3. */
  granite: listed("<|tool_call|>"),
  /** Phi-4-mini. */
  phi: listed("<|tool_call|>", "<|/tool_call|>"),
} satisfies Record<string, Syntax>;

export type CallSyntax = keyof typeof TABLE;
export const SYNTAXES: Record<CallSyntax, Syntax> = TABLE;

/** Whether a call's name stands inside a JSON object, beside its arguments. */
export function isAllJson({ first }: Syntax): boolean {
  return first.endsWith('{"name": "');
}
