/** `@huggingface/jinja`, with Python's behaviour where the two differ on real chat templates. */
import * as library from "@huggingface/jinja";
import { stringLiteral } from "./python-strings.js";

/** A node of the syntax tree, and a value of the interpreter. The library exports the classes of neither. */
// biome-ignore lint/suspicious/noExplicitAny: each type of node or value has fields of its own
type Tagged = { type: string } & Record<string, any>;

interface Scope {
  set(name: string, value: unknown): Tagged;
}

// The library's own declarations do not resolve under Node's module rules.
const { Environment, Interpreter, Template } = library as unknown as {
  Environment: new (parent?: Scope) => Scope;
  Interpreter: new (scope: Scope) => { evaluate(node: Tagged | undefined, scope: Scope): Tagged };
  Template: new (source: string) => { parsed: Tagged };
};

/** How the interpreter holds a value from JavaScript. */
const held = (value: unknown) => new Environment().set("value", value);
const classOf = (value: unknown) => held(value).constructor as new (value: unknown) => Tagged;
const [Text, List] = [classOf(""), classOf([])];
/** A node for a value that is known already. */
const known = (value: Tagged): Tagged => ({ type: "Known", value });
const filter = (operand: Tagged, name: string): Tagged => ({
  type: "FilterExpression",
  operand,
  filter: { type: "Identifier", value: name },
});

function floatText(value: number): string {
  if (Math.abs(value) >= 1e-4 && Math.abs(value) < 1e16) return Number.isInteger(value) ? `${value}.0` : `${value}`;
  return value === 0 ? "0.0" : value.toExponential().replace(/(?<=e[+-])\d$/, "0$&");
}

function withSmallFloats(json: string): string {
  return json.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\d[\d.]*(?:e[+-]\d+)?/g, (leaf) =>
    Number(leaf) > 0 && Number(leaf) < 1 ? floatText(Number(leaf)) : leaf,
  );
}

function repr({ type, value }: Tagged): string {
  if (type === "StringValue") return stringLiteral(value);
  if (type === "NullValue") return "None";
  if (type === "BooleanValue") return value ? "True" : "False";
  if (type === "FloatValue") return floatText(value);
  if (Array.isArray(value)) return `[${value.map(repr).join(", ")}]`;
  if (!(value instanceof Map)) return String(value);
  return `{${Array.from(value, ([key, item]) => `${stringLiteral(key)}: ${repr(item)}`).join(", ")}}`;
}

/** Python's `str`. */
function printed(value: Tagged): Tagged {
  return value.type === "StringValue" ? value : new Text(value.type === "UndefinedValue" ? "" : repr(value));
}

function isEqual({ value: a }: Tagged, { value: b }: Tagged): boolean {
  if (Array.isArray(a) && Array.isArray(b)) return a.length === b.length && a.every((item, i) => isEqual(item, b[i]));
  if (a instanceof Map && b instanceof Map)
    return a.size === b.size && [...a].every(([key, item]) => b.has(key) && isEqual(item, b.get(key)));
  return (typeof a === "boolean" ? Number(a) : a) === (typeof b === "boolean" ? Number(b) : b);
}

function stripped(text: string, method: string, characters: string): string {
  let [start, end] = [0, text.length];
  while (method !== "rstrip" && start < end && characters.includes(text[start]!)) start++;
  while (method !== "lstrip" && start < end && characters.includes(text[end - 1]!)) end--;
  return text.slice(start, end);
}

const TEXT_FILTERS = new Set(["string", "trim", "upper", "lower", "title", "capitalize", "replace"]);
const LIST_FILTERS = new Set(["list", "length", "items", "dictsort", "join", "map", "selectattr", "rejectattr"]);
const STRIPS = new Set(["strip", "lstrip", "rstrip"]);

class PythonInterpreter extends Interpreter {
  override evaluate(node: Tagged | undefined, scope: Scope): Tagged {
    return (node && this.#differently(node, scope)) ?? super.evaluate(node, scope);
  }

  #differently(node: Tagged, scope: Scope): Tagged | undefined {
    const of = (part: Tagged) => this.evaluate(part, scope);
    switch (node.type) {
      case "Known":
        return node.value;
      case "Printed":
        return printed(of(node.operand));
      case "Iterated": {
        const value = of(node.operand);
        return value.type === "UndefinedValue" ? new List([]) : value;
      }
      case "FilterExpression":
        return this.#filtered(node, of(node.operand), scope);
      case "TestExpression": {
        if (node.test.value !== "iterable") return undefined;
        const isIterable = /^(?:String|Array|Tuple|Object|Undefined)Value$/.test(of(node.operand).type);
        return held(isIterable !== node.negate);
      }
      case "BinaryExpression": {
        const operator = node.operator.value;
        if (operator === "~") return new Text(printed(of(node.left)).value + printed(of(node.right)).value);
        const isComparison = operator === "==" || operator === "!=";
        return isComparison ? held(isEqual(of(node.left), of(node.right)) === (operator === "==")) : undefined;
      }
      case "CallExpression": {
        const { callee, args } = node;
        if (args.length === 0 || !STRIPS.has(callee.property?.value)) return undefined;
        return new Text(stripped(of(callee.object).value, callee.property.value, of(args[0]).value));
      }
    }
    return undefined;
  }

  #filtered(node: Tagged, given: Tagged, scope: Scope): Tagged {
    const name = (node.filter.callee ?? node.filter).value;
    const [first] = node.filter.args ?? [];
    if (given.type === "UndefinedValue" && LIST_FILTERS.has(name))
      return name === "length" ? held(0) : name === "join" ? new Text("") : new List([]);
    if (name === "map" && first?.type === "StringLiteral")
      return new List(given.value.map((item: Tagged) => this.evaluate(filter(known(item), first.value), scope)));
    const operand = TEXT_FILTERS.has(name) ? printed(given) : given;
    const result = super.evaluate({ ...node, operand: known(operand) }, scope);
    return name === "tojson" && /0\.0000|\de-/.test(result.value) ? new Text(withSmallFloats(result.value)) : result;
  }
}

const CONTROL = new Set(["If", "For", "Set", "Macro", "CallStatement", "FilterStatement", "Break", "Continue"]);

/** Marks what a block prints and what it loops over, which the library's tree does not tell from other expressions. */
function mark(block: Tagged): void {
  if (block.type === "For") {
    const [holder, key] = block.iterable.type === "SelectExpression" ? [block.iterable, "lhs"] : [block, "iterable"];
    holder[key] = { type: "Iterated", operand: holder[key] };
  }
  for (const statements of [block.body, block.alternate, block.defaultBlock] as (Tagged[] | undefined)[]) {
    statements?.forEach((statement, i) => {
      if (CONTROL.has(statement.type)) mark(statement);
      else if (!/^(?:StringLiteral|Comment)$/.test(statement.type))
        statements[i] = { type: "Printed", operand: statement };
    });
  }
}

const GLOBALS = new Environment();
for (const [name, value] of Object.entries({
  true: true,
  false: false,
  none: null,
  True: true,
  False: false,
  None: null,
}))
  GLOBALS.set(name, value);
GLOBALS.set("raise_exception", (message: string) => {
  throw new Error(message);
});
GLOBALS.set("range", (...given: number[]) => {
  const [start = 0, end = 0, step = 1] = given.length === 1 ? [0, ...given] : given;
  return Array.from({ length: Math.ceil((end - start) / step) }, (_, i) => start + i * step);
});

/** Reads a template, and gives the function that renders it. Both throw on a fault in it. */
export function compileJinja(source: string): (variables: Record<string, unknown>) => string {
  const program = new Template(source).parsed;
  mark(program);
  return (variables) => {
    const scope = new Environment(GLOBALS);
    for (const [name, value] of Object.entries(variables)) scope.set(name, value);
    return new PythonInterpreter(scope).evaluate(program, scope).value;
  };
}

/** A Jinja expression for `text`, using only the escapes that Python and JavaScript both read. */
export function quote(text: string): string {
  const escaped = text.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r");
  // Some readers look for tags before they look for strings, so no tag may open inside one.
  return `"${escaped.replace(/\{(?=[%#{-])/g, '" + "{" + "')}"`;
}
