/** The grammar of a whole reply: its thinking, and then an answer that fits a schema, or text and calls. */
import { readsAsString } from "../text/call-blocks.js";
import { type CallSyntax, type Parameters, SYNTAXES, type Syntax } from "../text/call-syntaxes.js";
import { THINKING_TAGS } from "../text/thinking.js";
import { either, literal, Rules, Unsupported } from "./rules.js";
import { jsonQuoting, type Style, Values } from "./values.js";
import { STEERING } from "./vocabulary.js";

export interface CallsForm {
  syntax: CallSyntax;
  tools: { name: string; parameters: unknown; strict: boolean }[];
  isForced: boolean;
  isParallel: boolean;
}

export interface ReplyForm {
  answer?: unknown;
  calls?: CallsForm;
}

/** With the tool whose schema it is about. */
export class UnsupportedTool extends Unsupported {
  constructor(
    message: string,
    readonly tool: string,
  ) {
    super(message);
  }
}

const OBJECT = { type: "object" };
/** What a name may be where it has no quotes. */
const BARE_NAME = /^[^\s"'<>(){}[\],=:](?:[^\n"'<>(){}[\],=:]*[^\s"'<>(){}[\],=:])?$/;
/** Text with no quotes that reads as nothing else. */
const NO_OTHER_VALUE = String.raw`^(?!\s*(?:[\[{(]|(?:-?\d[\d.eE+-]*|[tT]rue|[fF]alse|null|None)\s*$))`;

function required(rule: string | undefined): string {
  if (!rule) throw new Unsupported("no value fits it");
  return rule;
}

/** Arguments that are written one by one. */
function parametersRule(values: Values, schema: unknown, { open, close }: Syntax, parameters: Parameters): string {
  const { before, afterKey, after, between, quotes, isSorted } = parameters;
  const forbidden = [open, close, after.trim(), quotes?.[1] ?? ""].filter(Boolean);
  // A string with no quotes runs up to what follows any value.
  const isBare = quotes?.[0] === "";
  const quoting = quotes
    ? { open: quotes[0], close: quotes[1] || after, escapes: false, forbidden }
    : jsonQuoting(forbidden);
  const entry = (key: string | undefined, schemas: unknown[]) => {
    if (key !== undefined && !BARE_NAME.test(key))
      throw new Unsupported(`this model's calls cannot have the key "${key}"`);
    const isPlain = !isBare || readsAsString(schema, key);
    const value = values.value(schemas, { quoting, indents: false, ...(!isPlain && { pattern: NO_OTHER_VALUE }) });
    const name = key === undefined ? "[a-zA-Z_] [a-zA-Z0-9_-]*" : literal(key);
    return value && `${literal(before)} ${name} ${literal(afterKey)} ${value} ${literal(isBare ? "" : after)}`;
  };
  return values.entries([schema], { between: literal(between), isSorted, entry });
}

function argumentsRule(rules: Rules, name: string, schema: unknown, syntax: Syntax): string {
  const values = new Values(rules, schema, `tool ${name}`);
  if (syntax.parameters) return parametersRule(values, schema, syntax, syntax.parameters);
  return required(values.value([OBJECT, schema], { quoting: jsonQuoting(), indents: false }));
}

/** A tool that is not strict is held to its schema too, unless that would be refused. */
function callRule(rules: Rules, { name, parameters, strict }: CallsForm["tools"][number], syntax: Syntax): string {
  let schema = parameters;
  try {
    if (!strict) argumentsRule(new Rules(), name, schema, syntax);
  } catch (error) {
    if (!(error instanceof Unsupported)) throw error;
    schema = OBJECT;
  }
  try {
    return `${literal(JSON.stringify(name).slice(1, -1) + syntax.afterName)} ${argumentsRule(rules, name, schema, syntax)}`;
  } catch (error) {
    throw error instanceof Unsupported ? new UnsupportedTool(error.message, name) : error;
  }
}

/** The choices of a reply that may call tools. With `hasText`, it may also say what it likes. */
function withCalls(rules: Rules, { tools, isParallel, ...form }: CallsForm, hasText: boolean): string[] {
  const syntax = SYNTAXES[form.syntax];
  const { open, close, first, next, last } = syntax;
  const call = rules.named("call", () => either(tools.map((tool) => callRule(rules, tool, syntax))));
  const block = (start: string, hasMore: boolean) =>
    `${literal(start)} ${call} ${hasMore ? `(${literal(next)} ${call})* ` : ""}${literal(last)}`;
  if (!hasText) return [block(first, isParallel)];
  // Where calls have no opening mark, a reply that begins with a brace is a call.
  if (open === "") return [block(first, isParallel), `[^{\\u0000-\\u0020] ${textRule(rules, "stop_eos=true")}`];
  const goesOn = isParallel && close !== "";
  const rest = rules.named("block", () =>
    block(first.slice(open.length), isParallel && !(goesOn && next.endsWith(first))),
  );
  return [textRule(rules, `(${literal(open)}, ${rest}), stop_eos=true`, goesOn)];
}

/** Any text, with the library's own fast matching of marks in it. */
function textRule(rules: Rules, marks: string, goesOn = false): string {
  return rules.named(marks, () => `TagDispatch(${marks}, loop_after_dispatch=${goesOn})`);
}

export function replyGrammar({ answer, calls }: ReplyForm): string {
  const rules = new Rules();
  const choices = calls ? withCalls(rules, calls, answer === undefined && !calls.isForced) : [];
  if (answer !== undefined && !calls?.isForced) {
    const style: Style = {
      quoting: jsonQuoting(),
      indents: true,
      isContested: calls && SYNTAXES[calls.syntax].open === "",
    };
    choices.push(required(new Values(rules, answer, "answer").value([answer], style)));
  }
  const thinking = textRule(rules, `stop_eos=false, stop_str=(${literal(THINKING_TAGS[1]!)})`);
  const start = [`${literal(STEERING.thinks)} ${thinking} [ \\n]{0,4}`, `${literal(STEERING.hasThought)}? " "?`];
  return rules.grammar(`${either(start)} ${either(choices)}`);
}
