/** Python's string literals, in both directions. */

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v", "\n": "" };
const ESCAPE = /\\(?:([0-7]{1,3})|(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8})|N\{[\w -]+\}|(.))/gs;

/** The text that stands between a literal's quotes. Throws on an escape that Python would refuse. */
export function unescaped(body: string): string {
  return body.replace(ESCAPE, (whole, octal?: string, hex?: string, other?: string) => {
    if (octal || hex) return String.fromCodePoint(Number.parseInt(octal ?? hex!.slice(1), octal ? 8 : 16));
    // A character's name would take Unicode's tables, and stays as it is written.
    if (other === undefined) return whole;
    if ("xuUN".includes(other)) throw new SyntaxError("an escape is not valid");
    return ESCAPES[other] ?? (`\\'"`.includes(other) ? other : whole);
  });
}

const NAMED: Record<string, string> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

/** As `repr` writes it, except that unassigned and private characters stay, since disguised text is made of them. */
export function stringLiteral(text: string): string {
  const quote = text.includes("'") && !text.includes('"') ? '"' : "'";
  const body = text.replace(/(?! )[\\\p{Cc}\p{Cf}\p{Cs}\p{Z}]/gu, (character) => {
    const code = character.codePointAt(0)!;
    const [letter, digits] = code < 0x100 ? ["x", 2] : code < 0x10000 ? ["u", 4] : ["U", 8];
    return NAMED[character] ?? `\\${letter}${code.toString(16).padStart(digits, "0")}`;
  });
  return quote + body.replaceAll(quote, `\\${quote}`) + quote;
}
