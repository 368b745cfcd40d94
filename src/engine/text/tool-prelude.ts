/**
 * Jinja statements that do what a chat template leaves undone, by rewriting `messages` before it reads them. They are
 * Jinja so that an exported template can carry them to other runtimes.
 */
import type { Syntax } from "./call-syntaxes.js";
import { quote } from "./jinja.js";

const tag = (statement: string) => `{% ${statement} %}`;
const set = (name: string, value: string) => tag(`set ${name} = ${value}`);
const when = (condition: string, ...body: string[]) => tag(`if ${condition}`) + body.join("") + tag("endif");
const each = (loop: string, ...body: string[]) => tag(`for ${loop}`) + body.join("") + tag("endfor");
const say = (...parts: string[]) => set("rl.text", ["rl.text", ...parts].join(" + "));
const message = (role: string, more = "") => `[{"role": ${role}, "content": rl.text${more}}]`;
const start = (text = '""') => set("rl", `namespace(messages=[], text=${text})`);
const keep = (messages: string) => set("rl.messages", `rl.messages + ${messages}`);

const ESCAPED = ["\\", "'", "\n", "\r"].map((from, i) => ` | replace(${quote(from)}, ${quote(`\\${"\\'nr"[i]}`)})`);
const PYTHON_VALUE =
  `("'" + (value${ESCAPED.join("")}) + "'" if value is string else ` +
  "(value | string if value is boolean or value is none else value | tojson))";

/** Writes the calls of each turn that has `least` or more into its text. Any parameters are written as Python's. */
export function callsInText({ first, afterName, next, last, parameters, gap }: Syntax, least = 1): string {
  const given = "call.function.arguments";
  const written = parameters
    ? each(`key, value in ${given}.items()`, say('("" if loop.first else ", ")', "key", '"="', PYTHON_VALUE))
    : say(`(${given} if ${given} is string else ${given} | tojson)`);
  const before = `(${quote(first)} if loop.first else ${quote(next)})`;
  const turn = when(
    `turn.tool_calls and turn.tool_calls | length >= ${least}`,
    set("rl.text", gap === undefined ? '""' : `turn.content + ${quote(gap)} if turn.content else ""`),
    each("call in turn.tool_calls", say(before, "call.function.name", quote(afterName)), written),
    say(quote(last)),
    keep(message("turn.role")),
    tag("else"),
    keep("[turn]"),
  );
  return start() + each("turn in messages", turn) + set("messages", "rl.messages");
}

/** Puts the results of one turn into one user message. */
export const RESULTS_AS_USER = [
  start(),
  each(
    "turn in messages",
    when(
      'turn.role == "tool"',
      say(quote("<tool_response>\n"), '(turn.content or "")', quote("\n</tool_response>")),
      when(
        'not loop.last and messages[loop.index].role == "tool"',
        say(quote("\n")),
        tag("else"),
        keep(message('"user"')),
        set("rl.text", '""'),
      ),
      tag("else"),
      keep("[turn]"),
    ),
  ),
  set("messages", "rl.messages"),
].join("");

const TOOL = `({"name": tool.function.name, "description": tool.function.description or "", "parameters": tool.function.parameters or {} } | tojson)`;
const HAS_SYSTEM = 'messages[0].role == "system"';
const REST = `(messages[1:] if ${HAS_SYSTEM} else messages)`;

/** Tells of the tools at the end of the system message. */
export const TOOLS_IN_SYSTEM_TEXT = when(
  "tools",
  start(`messages[0].content + ${quote("\n\n")} if ${HAS_SYSTEM} else ""`),
  say(quote("You can use these tools:\n")),
  each("tool in tools", say(TOOL, quote("\n"))),
  say(quote('To use one, write:\n<tool_call>\n{"name": "NAME", "arguments": {...}}\n</tool_call>')),
  set("messages", `${message('"system"')} + ${REST}`),
  set("tools", "none"),
);

/** Gives the tools as JSON text in the system message's `tools`, where Phi-4-mini's template looks for them. */
export const TOOLS_IN_SYSTEM_FIELD = when(
  "tools",
  start(),
  each("tool in tools", say('("[" if loop.first else ", ")', TOOL)),
  set(
    "messages",
    `[{"role": "system", "content": messages[0].content if ${HAS_SYSTEM} else "", "tools": rl.text + "]"}] + ${REST}`,
  ),
);
