/** Splits a short text of LaTeX, plain maths and words into tokens. */
import { asciiDigits } from "../number.js";
import { scaleOf, type Unit, unitNamed, unitPer, unitToThe } from "./units.js";

export interface Token {
  /** A `name` is a function or a constant, a `letter` a variable, and a `scale` a word such as "million". */
  kind: "number" | "name" | "letter" | "sign" | "unit" | "scale" | "word";
  /** One spelling for each meaning: `*` for `\times`, and `1000` for `1,000`. */
  text: string;
  /** Its place in the tidied text. */
  start: number;
  end: number;
  unit?: Unit;
}

const TEXT_COMMAND = /\\(?:text[a-z]{0,4}|math(?:rm|bf|it|sf)|mbox|operatorname|emph) ?\{([^{}]*)\}/g;

/** Drops what only styles a text, and leaves one way to write digits, powers and fractions. */
export function tidy(text: string): string {
  return asciiDigits(text)
    .replace(/(?<=\d)(?:\{,\}|,\\! ?|\\,|[\u2009\u202f])(?=\d{3}(?!\d))/g, "")
    .replace(/(?<=\d)\{,\}(?=\d)/g, ".")
    .replace(/[⁻⁰¹²³⁴-⁹]+/g, "^{$&}")
    .replace(/[¼-¾⅐-⅞]/g, (glyph) => `\\frac{${glyph.normalize("NFKC").replace("⁄", "}{")}}`)
    .replace(/\^ ?(?:\\circ|\{ ?\\circ ?\})|\\degree|º/g, "°")
    .normalize("NFKC")
    .replace(
      /\\\\|\\\$|(\\[ ,;:]|\\q?quad|[~`"“”#\p{Extended_Pictographic}]|\ufe0f)|(\\[!()[\]]|\$)/gu,
      (all, blank, gone) => (blank ? " " : gone ? "" : all),
    )
    .replace(
      /\\(?:left|right|[bB]igg?[lr]?|displaystyle|boldsymbol)(?![a-zA-Z])\.?|\\boxed ?|\\(?:text)?color\{\w+\}/g,
      "",
    )
    .replace(TEXT_COMMAND, " $1 ")
    .replace(TEXT_COMMAND, " $1 ")
    .replace(/\s+/g, " ")
    .replace(/\{([^{}]*?)\\over\b([^{}]*)\}/g, "\\frac{$1}{$2}")
    .replace(/(?<=\d) ?(?:\^ ?\{ ?(?:st|nd|rd|th) ?\}|(?:st|nd|rd|th)\b)/g, " ")
    .replace(/\\[dtc]?(frac|binom) ?(?:(\d) ?)?/g, (_, name, digit) => `\\${name}${digit ? `{${digit}}` : ""}`)
    .replace(/\b([ap])\.m\b/gi, "$1m")
    .replace(/(?<=\d) and a half\b/gi, " 1/2")
    .trim();
}

const table = (forms: Record<string, string>) =>
  new Map(Object.entries(forms).flatMap(([text, list]) => list.split(" ").map((form) => [form, text])));

const SIGNS = table({
  "+": "plus",
  "-": "− – ‐ minus negative menos moins meno минус",
  "*": "× · ⋅ ∗ \\times \\cdot \\ast",
  "/": "÷ ⁄ \\div",
  "^": "**",
  "±": "\\pm +/- +-",
  "∓": "\\mp",
  "!": "factorial",
  "<": "\\lt",
  ">": "\\gt",
  "≤": "<= ⩽ \\le \\leq \\leqslant",
  "≥": ">= ⩾ \\ge \\geq \\geqslant",
  "≠": "\\ne \\neq",
  "≈": "\\approx",
  "∈": "\\in",
  "∪": "\\cup",
  "∖": "\\setminus \\backslash",
  "|": "\\lvert \\rvert \\vert",
  "⟨": "\\langle",
  "⟩": "\\rangle",
  "⌊": "\\lfloor",
  "⌋": "\\rfloor",
  "⌈": "\\lceil",
  "⌉": "\\rceil",
  "\\{": "\\lbrace",
  "\\}": "\\rbrace",
  ".": "。",
  ",": "、 ،",
  "—": "→ ⇒ \\Rightarrow \\implies",
});

const FUNCTIONS = "sin cos tan cot sec csc arcsin arccos arctan sinh cosh tanh ln log exp abs".split(" ");
const NAMES = table({
  ...Object.fromEntries(FUNCTIONS.map((name) => [name, `${name} \\${name}`])),
  sqrt: "sqrt \\sqrt √",
  frac: "\\frac",
  binom: "\\binom",
  pi: "pi \\pi π",
  "∞": "∞ \\infty inf infinity",
  "∅": "∅ \\emptyset \\varnothing",
  ℝ: "\\mathbb{R}",
});

/** These are maths only where something to work on follows them. */
const EVERYDAY_WORDS = new Set(["log", "tan", "cot", "sin", "abs", "negative"]);

const GREEK = new Map(
  Object.entries({ alpha: "α", beta: "β", gamma: "γ", delta: "δ", theta: "θ", lambda: "λ", mu: "μ", rho: "ρ" })
    .concat(Object.entries({ sigma: "σ", tau: "τ", phi: "φ", varphi: "φ", omega: "ω", ell: "l" }))
    .map(([name, letter]) => [`\\${name}`, letter]),
);

const DECIMALS = String.raw`\.\d*\\(?:overline|bar) ?(?:\{\d+\}|\d)|\.\d+`;
const number = (whole: string) =>
  new RegExp(
    String.raw`(?:(?:${whole}|\d+)(?:${DECIMALS})?|(?<![\p{L}.])(?:${DECIMALS}))(?:[eE][-+]?\d{1,3}(?!\d))?`,
    "uy",
  );
/** Groups of three, or of two and three as in India. "1,10,100" is a list, so one of those must start with a zero. */
const GROUPED = String.raw`(?<!\d,|[_^])[1-9]\d{0,2}(?:(?:,\d{3})+|(?=[\d,]*,0)(?:,\d\d)+,\d{3}|(?: \d{3})+(?!/))(?!,?\d)`;
const NUMBER = number(GROUPED);
/** Between brackets a comma parts the items, as in [3,400], unless a zero follows it. */
const NUMBER_IN_BRACKETS = number(String.raw`(?=[\d,]*,0\d)${GROUPED}`);

const UNIT_PART = String.raw`(per cent\b|°(?: ?[CF]\b)?|\\?[%$€¢]|[a-zA-Z]+)(?: ?\^ ?(?:([23])|\{([23])\})|([23])\b| (squared|cubed)\b)?`;
const UNIT = new RegExp(String.raw`(?:(square|sq\.?|cubic) )?${UNIT_PART}(?: ?(?:/|per ) ?${UNIT_PART})?`, "y");
const WORD = /\p{L}[\p{L}\p{M}]*(?:['’]\p{L}+|-\p{L}{3,})*/uy;
const SUBSCRIPT = /_(?:[a-zA-Z\d]|\{ ?[a-zA-Z\d+-]{1,8} ?\})/y;
const SYMBOL = /\\(?:begin|end|mathbb) ?\{[a-zA-Z]+\}|\\[a-zA-Z]+|\\.|[<>]=|\+\/?-|\*\*|./suy;
/** Emphasis, a hyphen or a slash that joins a word to a number, and the power of a word such as "units". */
const NO_MEANING =
  /(?<![\d)])\*{2,}|\*{2,}(?![\d(])|__+|(?<=\d|[a-z]{4})-(?=[a-z]{3})(?!sqrt|sin|cos|tan|log)|\/ ?(?=\p{L}{3})(?!sqrt|sin|cos|tan|log)|(?<=[a-z]{4} ?)\^(?:[23]|\{[23]\})(?<!\\[a-z]+ ?\^.{1,3})|(?![$€¢])\p{Sc}| /uy;

const OPENS = new Set(["(", "[", "\\{", "⟨"]);
const CLOSES = new Set([")", "]", "\\}", "⟩"]);

/** 1 for a token that opens a bracket of any kind, and −1 for one that closes it. */
export function depthChange({ text }: Token): number {
  if (OPENS.has(text) || text === "{" || text.startsWith("\\begin")) return 1;
  return CLOSES.has(text) || text === "}" || text.startsWith("\\end") ? -1 : 0;
}

class Lexer {
  readonly tokens: Token[] = [];
  #at = 0;
  #brackets = 0;

  constructor(private readonly text: string) {
    while (this.#at < text.length) {
      const skipped = this.#match(NO_MEANING);
      if (skipped) this.#at += skipped[0].length;
      else if (!this.#number() && !this.#unit() && !this.#letters()) this.#symbol();
    }
  }

  #match(pattern: RegExp, at = this.#at): RegExpExecArray | null {
    pattern.lastIndex = at;
    return pattern.exec(this.text);
  }

  #add(kind: Token["kind"], text: string, length: number, unit?: Unit): true {
    this.tokens.push({ kind, text, start: this.#at, end: this.#at + length, ...(unit && { unit }) });
    this.#at += length;
    return true;
  }

  /** Whether the last token can end a value. */
  get #followsValue(): boolean {
    const last = this.tokens.at(-1);
    return last !== undefined && (["number", "scale"].includes(last.kind) || ["}", ")", "pi"].includes(last.text));
  }

  #number(): boolean {
    const written = this.#match(this.#brackets > 0 ? NUMBER_IN_BRACKETS : NUMBER)?.[0];
    if (written === undefined) return false;
    const text = written.replace(/[, ]/g, "").replace(/\\[a-z]+\{?(\d+)\}?/, "($1)");
    return this.#add("number", text.toLowerCase(), written.length);
  }

  #unit(): boolean {
    const match = this.#match(UNIT);
    if (!match) return false;
    const [written, shape, name = "", ...rest] = match;
    const isSymbol = /^[^a-z]/i.test(name);
    if (!isSymbol && !this.#followsValue) return false;
    const unitOf = (word = "", powers: (string | undefined)[] = []) => {
      const unit = unitNamed(word.replace(/\\|(?<=°) /, ""));
      const power = powers.find(Boolean) ?? "";
      return unit && unitToThe(unit, /^[2s]/.test(power) ? 2 : /^[3c]/.test(power) ? 3 : 1);
    };
    const [top, bottom] = [unitOf(name, [shape, ...rest.slice(0, 4)]), unitOf(rest[4], rest.slice(5))];
    if (!top) return false;
    // With no unit below it, what follows the slash is left for the next tokens.
    const length = bottom || rest[4] === undefined ? written.length : written.search(/(?<=.) ?(?:\/|per )/);
    const after = this.text.slice(this.#at + length, this.#at + length + 3);
    if (!isSymbol && !shape) {
      // "5 m" is a length and "5m" a product, and neither "m + 1" nor "in 3 days" has a unit.
      const isSpaced = this.text[this.#at - 1] === " ";
      if (name.length === 1 && !bottom && !(isSpaced ? /[mglshJLNVW]/ : /[gL]/).test(name)) return false;
      if ((name.length === 1 && /^(?: ?[-+^=(]|\*\d|\/)/.test(after)) || /^\p{L}/u.test(after)) return false;
      if (name === "in" && /^ \**[\p{L}\d]/u.test(after)) return false;
    }
    const unit = bottom ? unitPer(top, bottom) : top;
    return this.#add("unit", `${unit.size} ${unit.family}`, length, unit);
  }

  /** Whether letters that stand together are variables, as in "2ab" and "ax + by", and not a word. */
  #areVariables(letters: string, before: string, after: string): boolean {
    if (!/^(?:[a-zA-Z]{1,4}|\p{sc=Greek})$/u.test(letters)) return false;
    const followsOperator = /[-+*/^{] ?$/.test(before) && !before.endsWith("**");
    const isOnNumber = /[\d})]$/.test(before);
    if (/^[aAI]$/.test(letters)) return followsOperator || isOnNumber || !/^ \**(?:\p{L}{2}|\d|\\\$)/u.test(after);
    if (letters.length === 1 || /^(?:[xyz]{2,3}|ab|ac|bc|abcd?|mn|pq)$/.test(letters)) return true;
    if (letters.length > 2) return letters.length === 3 && isOnNumber;
    return isOnNumber || followsOperator || (/^(?:[-+/^]| [-+*/] )/.test(after) && !/^(?:is|be)$/.test(letters));
  }

  #letters(): boolean {
    const written = this.#match(WORD)?.[0];
    if (written === undefined) return false;
    const { length } = written;
    const word = written.toLowerCase();
    const before = this.text.slice(Math.max(0, this.#at - 2), this.#at);
    const after = this.text.slice(this.#at + length, this.#at + length + 12);
    const last = this.tokens.at(-1);
    const scale = this.#followsValue && !/^[a-z]$/.test(word) ? scaleOf(word.split("-")[0]!) : undefined;
    if (scale) return this.#add("scale", String(scale), length);
    const isEverydayWord = EVERYDAY_WORDS.has(word) && /^(?:\.?$| (?!pi\b|sqrt)\p{L}{3})/u.test(after);
    if (isEverydayWord || (length === 1 && after.startsWith(": "))) return this.#add("word", word, length);
    if (NAMES.has(word)) return this.#add("name", NAMES.get(word)!, length);
    if (SIGNS.has(word)) return this.#add("sign", SIGNS.get(word)!, length);
    if (word === "square" && after.startsWith(" root of ")) return this.#add("name", "sqrt", length + 8);
    const isProduct = word === "times" ? /^ (?:[\d(\\√π]|pi\b|[b-z]\b)/ : word === "x" ? /^ ?\d/ : undefined;
    if (this.#followsValue && isProduct?.test(after)) return this.#add("sign", "*", length);
    if (word === "u" && last && CLOSES.has(last.text) && /^ ?[([]/.test(after)) return this.#add("sign", "∪", 1);
    if (this.#areVariables(written, before, after)) {
      for (const letter of written.slice(0, -1)) this.#add("letter", letter, 1);
      return this.#letter(written.at(-1)!, 1);
    }
    // A function that is not known must not pass for a word before a number.
    return this.#add(/^\(-?\d/.test(after) ? "sign" : "word", word, length);
  }

  #letter(letter: string, length: number): true {
    const subscript = this.#match(SUBSCRIPT, this.#at + length)?.[0] ?? "";
    return this.#add("letter", letter + subscript.replace(/[{} ]/g, ""), length + subscript.length);
  }

  #symbol(): true {
    const written = this.#match(SYMBOL)![0];
    const { length } = written;
    if (GREEK.has(written)) return this.#letter(GREEK.get(written)!, length);
    if (NAMES.has(written)) return this.#add("name", NAMES.get(written)!, length);
    const text = SIGNS.get(written) ?? written.replace(/ ?\{[bp]?matrix/, "{matrix");
    this.#brackets += Number(OPENS.has(text)) - Number(CLOSES.has(text));
    return this.#add("sign", text, length);
  }
}

/** The tokens of a text that `tidy` has rewritten. "and" and "or" between two pieces of maths are signs. */
export function tokenize(tidied: string): Token[] {
  const { tokens } = new Lexer(tidied);
  const isMaths = (token: Token | undefined) => token !== undefined && token.kind !== "word";
  return tokens.map((token, i) =>
    ["and", "or"].includes(token.text) && isMaths(tokens[i - 1]) && isMaths(tokens[i + 1])
      ? { ...token, kind: "sign" }
      : token,
  );
}
