/** The values of Python's literals and names. Each function throws on a token that Python would refuse. */
import { unescaped } from "../../engine/text/python-strings.js";
import { Foreign, MAX_DIGITS, type Value } from "./values.js";

const KEYWORDS = new Set(
  (
    "False None True and as assert async await break class continue def del elif else except finally for from global " +
    "if import in is lambda nonlocal not or pass raise return try while with yield"
  ).split(" "),
);

export function nameOf(token: string): string {
  if (/^[\p{XID_Start}_]\p{XID_Continue}*$/u.test(token) && !KEYWORDS.has(token)) return token.normalize("NFKC");
  throw new SyntaxError("a name is not valid");
}

const INT = /^(?:0(?:_?0)*|[1-9](?:_?\d)*|0x(?:_?[\da-f])+|0o(?:_?[0-7])+|0b(?:_?[01])+)$/i;

export function numberOf(token: string): Value {
  const plain = token.replaceAll("_", "");
  if (INT.test(token) && plain.length <= MAX_DIGITS) return BigInt(plain);
  if (!/[.ej]/i.test(token) || /^0[xob]|\D_|_(?!\d)/i.test(token)) throw new SyntaxError("a number is not valid");
  return /j/i.test(token) ? new Foreign(token) : Number(plain);
}

export function stringOf(token: string): Value {
  const [start, prefix, quote] = /^(\w*)("""|'''|"|')/.exec(token)! as unknown as [string, string, string];
  if (token.length < start.length + quote.length || !token.endsWith(quote) || !/^(?:u|r|b|br|rb)?$/i.test(prefix))
    throw new SyntaxError("a string is not closed, or has an unknown prefix");
  const body = token.slice(start.length, -quote.length);
  if (!/b/i.test(prefix)) return /r/i.test(prefix) ? body : unescaped(body);
  if (/\P{ASCII}/u.test(body)) throw new SyntaxError("bytes are not ASCII");
  return new Foreign(token);
}

/** A comment, a string that may be left open, a name, or the digits of a number with a dot that may end them. */
const TOKEN = /#[^\n]*|("""|'''|"|')(?:\\.|(?!\1)[^\\])*\1?|[\p{L}_][\p{L}\d_]*|\.\d+|\d[\d_]*(?:\.\d+|(\.))?/gsu;

/** Writes `5.` as `5.0`, since the grammar lacks that form. */
export function withWholeFloats(source: string): string {
  return /\d\.(?!\d)/.test(source) ? source.replace(TOKEN, (token, _, open) => (open ? `${token}0` : token)) : source;
}
