/** Reads a Python list of calls as BFCL's decoder does. That one runs `eval`. Here nothing is run. */
import type { SyntaxNode } from "@lezer/common";
import { parser } from "@lezer/python";
import { applyOperator, applySign } from "./arithmetic.js";
import type { Call } from "./entry.js";
import { nameOf, numberOf, stringOf, withWholeFloats } from "./python-tokens.js";
import { type Dict, Foreign, MAX_DEPTH, Tuple, typeOf, type Value, writePython } from "./values.js";

const MAX_CHARACTERS = 1_000_000;
const strictParser = parser.configure({ strict: true });

/** A node of the syntax tree, without comments. A constant has its `value`. */
interface Node {
  type: string;
  text: string;
  children: Node[];
  value?: Value;
}

function refuse(why: string): never {
  throw new SyntaxError(why);
}

/** What stands between a node's brackets, in groups that commas part. */
function groupsIn({ children }: Node): Node[][] {
  const groups: Node[][] = [[]];
  for (const child of children.slice(1, -1)) {
    if (child.type === ",") groups.push([]);
    else groups.at(-1)!.push(child);
  }
  return groups.filter((group) => group.length > 0);
}

const isNamed = (argument: Node[]) => argument[1]?.text === "=" || argument[0]!.text === "**";

/** The grammar is made for editors, and lets these orders pass. */
function checkArguments(list: Node): void {
  let latest: string | undefined;
  for (const argument of groupsIn(list)) {
    const isGenerator = argument.some(({ type }) => type === "for");
    if (isGenerator && (isNamed(argument) || list.children.some(({ type }) => type === ",")))
      refuse("a generator is not in brackets");
    if (isNamed(argument)) latest = latest === "**" ? latest : argument[0]!.text;
    else if (latest === "**" || (latest && argument[0]!.text !== "*")) refuse("an argument without a name comes late");
  }
}

function constantOf({ type, text, children }: Node): Value | undefined {
  if (type === "Number") return numberOf(text);
  if (type === "String") return stringOf(text);
  if (type === "Boolean") return text === "True";
  if (type === "None") return null;
  if (type !== "ContinuedString" || children.some(({ value }) => value === undefined)) return undefined;
  const parts = children.map(({ value }) => value);
  if (parts.every((part) => typeof part === "string")) return parts.join("");
  return parts.every((part) => part instanceof Foreign) ? new Foreign(text) : refuse("bytes are joined to text");
}

function nodeOf(syntax: SyntaxNode, source: string, depth = 0): Node {
  if (depth > 2 * MAX_DEPTH) refuse("it is nested too deeply");
  const node: Node = { type: syntax.name, text: source.slice(syntax.from, syntax.to), children: [] };
  for (let child = syntax.firstChild; child; child = child.nextSibling) {
    if (child.name !== "Comment") node.children.push(nodeOf(child, source, depth + 1));
  }
  if (node.type === "VariableName" || node.type === "PropertyName") node.text = nameOf(node.text);
  if (node.type === "ArgList") checkArguments(node);
  if (node.type === "ParenthesizedExpression" && node.children.length > 3) refuse("a * is out of place");
  node.value = constantOf(node);
  return node;
}

function bare(node: Node): Node {
  return node.type === "ParenthesizedExpression" ? bare(node.children[1]!) : node;
}

/** The source in Python's own spacing and quotes. */
function spelt(node: Node): string {
  const { type, text, children, value } = node;
  if (value !== undefined) return writePython(value);
  if (children.length === 0 || type === "FormatString") return text;
  if (type === "ParenthesizedExpression" && !/^(?:Binary|Unary|Cond|Lambda|Named)/.test(bare(node).type))
    return spelt(bare(node));
  const isSpaced = type === "BinaryExpression" || type === "ConditionalExpression";
  const gap = ({ text }: Node) => (text === "," || (text === ":" && type === "DictionaryExpression") ? " " : "");
  return children.map((child) => spelt(child) + gap(child)).join(isSpaced ? " " : "");
}

function itemsOf(node: Node, read: (node: Node) => Value): Value[] {
  return groupsIn(node).map((group) => (group.length === 1 ? read(group[0]!) : refuse("an item is unpacked")));
}

/** A constant, or a list, tuple or dict of what `read` gives. */
function plainValue(node: Node, read: (node: Node) => Value): Value {
  if (node.value !== undefined) return node.value;
  if (node.type === "ArrayExpression") return itemsOf(node, read);
  if (node.type === "TupleExpression") return new Tuple(itemsOf(node, read));
  if (node.type !== "DictionaryExpression") refuse("an argument is not a plain value");
  const entries = groupsIn(node).map(([key, , item]): [Value, Value] =>
    item ? [read(key!), read(item)] : refuse("an item is unpacked"),
  );
  return entries.some(([key]) => ["list", "dict"].includes(typeOf(key)))
    ? refuse("a key is not valid")
    : new Map(entries);
}

/** Within arithmetic, Python's own rules hold, and a name has no value. */
function computed(wrapped: Node): Value {
  const node = bare(wrapped);
  const [first, second, third] = node.children;
  if (node.type === "BinaryExpression" && node.children.length === 3)
    return applyOperator(second!.text, computed(first!), computed(third!));
  if (node.type === "UnaryExpression" && first!.type !== "not") return applySign(first!.text, computed(second!));
  return plainValue(node, computed);
}

/** Outside arithmetic a name is a string, and so is the source of an index or of a call with no named argument. */
function argumentValue(wrapped: Node): Value {
  const node = bare(wrapped);
  const { type, text, children } = node;
  if (type === "VariableName" || text === "...") return text;
  if (type === "BinaryExpression") return computed(node);
  // The official decoder takes every sign for a minus, so +5 is -5.
  if (type === "UnaryExpression") return applySign("-", bare(children[1]!).value ?? refuse("a sign has no number"));
  if (type === "MemberExpression" && children[1]!.text !== ".") return spelt(node);
  if (type !== "CallExpression") return plainValue(node, argumentValue);
  if (!groupsIn(children[1]!).some(isNamed)) return spelt(node);
  const inner = callOf(node);
  return new Map([[inner.name, inner.arguments]]);
}

/** Of `a.b().c.d`, only `c.d`. */
function namePartsOf(wrapped: Node): string[] {
  const { type, text, children } = bare(wrapped);
  if (type === "VariableName") return [text];
  return type === "MemberExpression" && children[1]!.text === "."
    ? [...namePartsOf(children[0]!), children[2]!.text]
    : [];
}

/** Arguments without a name are dropped. */
function callOf(wrapped: Node): Call {
  const { type, children } = bare(wrapped);
  if (type !== "CallExpression") refuse("an item is not a call");
  const given: Dict = new Map();
  for (const argument of groupsIn(children[1]!).filter(isNamed))
    given.set(argument[0]!.text === "**" ? null : argument[0]!.text, argumentValue(argument.at(-1)!));
  return { name: namePartsOf(children[0]!).join("."), arguments: given };
}

function listIn(written: string): Node {
  if (written.length > MAX_CHARACTERS) refuse(`it has over ${MAX_CHARACTERS} characters`);
  const source = withWholeFloats(written);
  let top: SyntaxNode;
  try {
    top = strictParser.parse(source).topNode;
  } catch {
    refuse("it is not valid Python");
  }
  const [statement, other] = nodeOf(top, source).children;
  const [list, more] = statement!.children;
  const isList = statement!.type === "ExpressionStatement" && list!.type === "ArrayExpression" && !other && !more;
  return isList && !source.includes("\0") ? list! : refuse("it is not one list");
}

/** The calls in a reply, or why they cannot be read. Backticks may stand around it, and the brackets may be missing. */
export function readPythonCalls(reply: string): Call[] | string {
  const isPadding = (at: number) => "`\n ".includes(reply[at]!);
  let [start, end] = [0, reply.length];
  while (start < end && isPadding(start)) start++;
  while (start < end && isPadding(end - 1)) end--;
  const text = reply.slice(start, end).replace(/\r\n?/g, "\n");
  try {
    const list = listIn(`${text.startsWith("[") ? "" : "["}${text}${text.endsWith("]") ? "" : "]"}`);
    return groupsIn(list).map((group) => (group.length === 1 ? callOf(group[0]!) : refuse("an item is not a call")));
  } catch (error) {
    if (error instanceof SyntaxError || error instanceof RangeError) return error.message;
    throw error;
  }
}
