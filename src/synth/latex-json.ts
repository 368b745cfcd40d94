/**
 * Reads the JSON objects in a reply whose strings hold LaTeX. Models often leave backslashes single, and JSON then
 * either fails, as on `\sqrt`, or silently makes a control character, as of `\frac`, `\times`, `\neq` and `\boxed`.
 */
import { type ParseError, parse } from "jsonc-parser";
import { mathSpans } from "../data/math-spans.js";
import type { Row } from "../data/problem.js";

/** The commands that a line break and a word could be taken for. No line begins with the rest of one of these. */
const N_COMMAND =
  /^n(?:eq|abla|otin|mid|leq(?:slant)?|geq(?:slant)?|less|gtr|cong|sim|parallel|su[bp]seteq|exists|ewline|oindent|onumber|olimits|[ew]arrow|(?:[lL]eft|[rR]ight)arrow)$/;
/** A line may begin with the rest of one of these, as in "u = 3". */
const SHORT_N_COMMAND = /^n(?:e|u|i|eg|ot)$/;
const T_COMMAND =
  /^t(?:imes|ext[a-z]*|heta|anh?|au|op?|frac|binom|riangle[a-z]*|ilde|herefore|ag|iny|hinspace|hickspace|t|woheadrightarrow)$/;
const PLAIN_ESCAPES: Record<string, string> = { n: "\n", t: "\t", r: "\r", b: "\b", f: "\f" };

/** The text that the inside of a JSON string was meant to be. */
function meantText(written: string): string {
  const spans = mathSpans(written);
  const isCommand = (word: string, at: number): boolean => {
    if (word[0] === "t") return T_COMMAND.test(word);
    if (word[0] !== "n") return word.length > 1 || !(word in PLAIN_ESCAPES);
    if (!SHORT_N_COMMAND.test(word)) return N_COMMAND.test(word);
    const [before, after] = [written.slice(Math.max(0, at - 3), at), written.slice(at + 1 + word.length)];
    const span = spans.find(({ start, end }) => start < at && at < end);
    // Where a formula takes several lines, they begin after its opening or after the end of a row.
    if (span) return !(span.isDisplay && /(?:\$\$|\\\[|\\\\) ?$/.test(before) && /^ ?&?=/.test(after));
    return /[\w)}] $/.test(before) && !/^ ?=/.test(after);
  };
  // Where backslashes are left single, a double one that begins no command ends a row of a matrix.
  const isLeftSingle = !written.includes("\\\\begin") && written.includes("\\begin");
  return written.replace(/\\(?:u([\da-fA-F]{4})|([a-zA-Z]+)|([\\"/]))/g, (whole, hex, word, sign, at: number) => {
    if (hex) return String.fromCharCode(Number.parseInt(hex, 16));
    if (word) return isCommand(word, at) ? whole : PLAIN_ESCAPES[word[0]] + word.slice(1);
    const endsRow =
      sign === "\\" && isLeftSingle && !/^(?:[a-zA-Z]{2}|[()[\]{}$%])/.test(written.slice(at + 2, at + 4));
    return endsRow ? whole : sign;
  });
}

/** A string, a bracket, or the zeros before an answer such as 042. */
const TOKEN = /"([^"\\]*(?:\\[\s\S][^"\\]*)*)"|[{}[\]]|(?<=: ?)0+(?=\d)/g;

/** Deeper values would overflow the parser's stack. */
const MAX_DEPTH = 32;

/** The objects at the top of `text`, which may have prose or code fences around them. Broken ones are left out. */
export function objectsIn(text: string): Row[] {
  const objects: Row[] = [];
  const [opening, token] = [/\{\s*"/g, new RegExp(TOKEN)];
  for (let start = opening.exec(text); start; start = opening.exec(text)) {
    let [json, depth, end] = ["", 0, start.index];
    token.lastIndex = end;
    do {
      const match = token.exec(text);
      if (!match || depth > MAX_DEPTH) return objects;
      const [whole, string] = match;
      depth += Number("{[".includes(whole)) - Number("}]".includes(whole));
      const mended = string === undefined ? whole.replaceAll("0", "") : JSON.stringify(meantText(string));
      json += text.slice(end, match.index) + mended;
      end = token.lastIndex;
    } while (depth > 0);
    const errors: ParseError[] = [];
    const value = parse(json, errors, { allowTrailingComma: true });
    if (errors.length === 0) objects.push(value);
    opening.lastIndex = end;
  }
  return objects;
}
