/** Splits prose with arithmetic in it into tokens that keep their place in the text. It takes linear time. */
import Fraction from "fraction.js";

/** Places in a text, in UTF-16 code units as `String.slice` takes them. */
export interface Span {
  start: number;
  end: number;
}

export type Operator = "+" | "-" | "*" | "/" | "^";

export interface NumberToken extends Span {
  kind: "number";
  value: Fraction;
  /** Its digits after the decimal point. Null for a fraction, which is never a rounded value. */
  decimals: number | null;
  percent: boolean;
}

export type Token =
  | NumberToken
  | (Span & { kind: "operator"; operator: Operator })
  /** In lower case. */
  | (Span & { kind: "word"; word: string })
  | (Span & { kind: "equals"; approximate: boolean })
  /** A `stop` ends a clause. `unknown` is notation that is not read, such as a root or a time of day. */
  | (Span & { kind: "open" | "close" | "currency" | "stop" | "unknown" });

const MOST_DIGITS = 40;
const DIGITS = String.raw`\d{1,${MOST_DIGITS}}`;
const GROUP_MARK = String.raw`(?:,|\{,\}|,\\!|\\,|[\u2009\u202f])`;
const TEXT_COMMAND = String.raw`\\(?:text[a-z]{0,4}|math[a-z]{2}|mbox|boxed) ?\{`;
/** An emoji or a tick at the start of a line, or with no calculation after it. Inside one, it may stand for a number. */
const SYMBOL = String.raw`(?:[\p{Extended_Pictographic}\p{So}†‡∎](?<![✖✕➕➖➗°℃℉])[\ufe0f\u200d\p{Emoji_Modifier}]{0,2}|\\(?:checkmark|blacksquare|square|qed)\b){1,8}`;
const MARK = String.raw`(?<=(?:^|\n) {0,8})${SYMBOL}|(?<!(?:[-+/×÷=]|[^*]\*) {0,2})${SYMBOL}(?![\p{So}\ufe0f]| {0,2}(?:[+/×÷=]|[-*] ?\d))|[。，；！]`;
/** The full stop of a shortened unit inside a calculation: "5 oz. * 3". */
const UNIT_STOP = String.raw`(?<=\d ?(?:in|ft|yd|mi|oz|lb|gal|hr|min|sec)s?)\.(?= ?[-+*/×÷=]| x )`;

/** The first rule that matches wins. Every repeat is bounded, or takes all that it scans. */
const RULES = {
  blank: String.raw`[^\S\n]+|\n(?=[\s&]{0,16}=)|\\\\(?=[\s&]{0,16}=)|\\[ ,;:!]|\\right\b|(?<=(?:[+×÷]| [-*/]) {0,2}\r?)\n|${UNIT_STOP}|[&\x60]|_(?![\d{])|(?<!\p{L})_`,
  note: String.raw`<<[^<>\n]{0,200}>>`,
  word: String.raw`divided by\b|multiplied by\b|per ?cent\b|\p{L}+(?:['’-]\p{L}{2,}|['’]\p{L}?){0,4}`,
  itemNumber: String.raw`(?<=(?:^|\n) {0,8})\d{1,2}\)(?= {1,4}[^-+*/×÷=x\s])`,
  unreadNumber: String.raw`\d{${MOST_DIGITS + 1}}\d*|0\d+|\d{1,${MOST_DIGITS}}(?::\d+|,? \d{3}(?![\d,.])(?<=(?<!\d)\d{1,3},? \d{3})|\.\d+\.\d+|(?:\.\d+)?[eE][-+]?\d+|(?:\.\d+)?(?:!|\.\.\.|…))`,
  mixed: String.raw`\d{1,9}(?: (?:and )?\d{1,2}/\d{1,3}(?![\d/]|[.,]\d)| ?\\[dt]?frac\{\d{1,2}\}\{\d{1,3}\})|(?:\d{1,9} ?)?[¼-¾⅐-⅞]`,
  number: String.raw`(?:[1-9]\d{0,2}(?:${GROUP_MARK}\d{3}(?!\d)){1,12}|${DIGITS})(?:\.${DIGITS})?|(?<![\p{L}\d.])\.${DIGITS}`,
  percent: String.raw`\\?%`,
  operator: String.raw`(?<=[\d)])\*\*(?=[\d(])|\\?\*(?!\*)|[-+/^×÷·⋅∗−–]|\\(?:times|cdot|div|ast)(?![a-z])`,
  bold: String.raw`\*+`,
  equals: "=(?![=>])|＝",
  approximate: String.raw`[≈~≅]=?|\\approx`,
  currency: String.raw`\\?\p{Sc}`,
  fraction: String.raw`\\[dt]?frac ?\{`,
  group: TEXT_COMMAND,
  mathMode: String.raw`\\[()[\]]`,
  open: String.raw`(?:\\left)?[([]|\{`,
  close: String.raw`[)\]}]`,
  stop: String.raw`(?<=(?:^|\n) {0,8})[•◦>]|${MARK}|[\n.;:?!"“”—→|#]|,(?!\d)|==?>|\\\\|\\(?:quad|qquad|Rightarrow|implies|(?:begin|end)\{[a-z*]{1,12}\})`,
  unknown: String.raw`\\[a-zA-Z]+|[^]`,
};
type Rule = keyof typeof RULES;

const patternsOf = (rules: Rule[]) => rules.map((rule) => ({ rule, pattern: new RegExp(RULES[rule], "uy") }));
const ALL_RULES = patternsOf(Object.keys(RULES) as Rule[]);
/** Most tokens start with a letter or a digit, and only these rules can match there. */
const LETTER_RULES = patternsOf(["word"]);
const DIGIT_RULES = patternsOf(["itemNumber", "unreadNumber", "mixed", "number"]);

/** The rule that matches at `at`. Its pattern's `lastIndex` is the end of the match. */
function ruleAt(text: string, at: number): { rule: Rule; pattern: RegExp } {
  const first = text[at]!;
  const rules = first >= "a" && first <= "z" ? LETTER_RULES : first >= "0" && first <= "9" ? DIGIT_RULES : ALL_RULES;
  return rules.find(({ pattern }) => {
    pattern.lastIndex = at;
    return pattern.test(text);
  })!;
}

const OPERATORS = new Map<string, Operator>(
  Object.entries({
    "+": ["+", "plus"],
    "-": ["-", "−", "–", "minus"],
    "*": ["*", "\\*", "×", "·", "⋅", "∗", "\\times", "\\cdot", "\\ast", "multiplied by"],
    "/": ["/", "÷", "\\div", "divided by"],
    "^": ["^", "**"],
  }).flatMap(([operator, forms]) => forms.map((form) => [form, operator as Operator])),
);

function decimalToken(written: string, start: number, end: number): NumberToken {
  const point = written.indexOf(".");
  const decimals = point < 0 ? 0 : written.length - point - 1;
  const digits = BigInt(written.replace(/\D/g, ""));
  const value = decimals === 0 ? new Fraction(digits) : new Fraction(digits, 10n ** BigInt(decimals));
  return { kind: "number", value, decimals, percent: false, start, end };
}

/** The value of `1 1/2`, `1\frac{1}{2}` or `1½`. Null if the fraction is not below 1: those may be two numbers. */
function mixedValue(written: string): Fraction | null {
  const parts = written.replace(/[¼-¾⅐-⅞]/, (glyph) => ` ${glyph.normalize("NFKC")}`).match(/\d+/g)!;
  const [bottom = 0, top = 0, whole = 0] = parts.map(Number).reverse();
  return top < bottom ? new Fraction(top, bottom).add(whole) : null;
}

export interface Tokenized {
  /** The text without its calculator notes. */
  tokens: Token[];
  /** The inside of each note such as `<<3*4=12>>`. */
  notes: Span[];
}

/** The tokens of a part of `text`, with their places in the whole. `\frac{a}{b}` comes out as `((a)/(b))`. */
export function tokenize(text: string, { start: offset, end: limit }: Span): Tokenized {
  const tokens: Token[] = [];
  const notes: Span[] = [];
  const braces: ("top" | "bottom" | "text" | "plain")[] = [];
  let bottomStart = -1;
  let [start, end] = [offset, offset];
  const add = (kind: "open" | "close" | "currency" | "stop" | "unknown") => tokens.push({ kind, start, end });
  const addOperator = (operator: Operator) => tokens.push({ kind: "operator", operator, start, end });
  const addPercent = () => {
    const last = tokens.at(-1);
    // With a number after it, the sign may be the remainder operator.
    if (last?.kind !== "number" || /^ ?\d/.test(text.slice(end, end + 2))) add("unknown");
    else Object.assign(last, { percent: true, end });
  };
  const part = text.slice(offset, limit);
  while (end < limit) {
    start = end++;
    if (text[start] === " ") continue;
    const { rule, pattern } = ruleAt(part, start - offset);
    end = offset + pattern.lastIndex;
    const written = text.slice(start, end);
    switch (rule) {
      case "blank":
      case "bold":
      case "mathMode":
        break;
      case "note":
        notes.push({ start: start + 2, end: end - 2 });
        break;
      case "word":
      case "operator": {
        const word = written.toLowerCase();
        const operator = OPERATORS.get(word);
        if (operator) addOperator(operator);
        else if (word === "percent" || word === "per cent") addPercent();
        else tokens.push({ kind: "word", word, start, end });
        break;
      }
      case "mixed": {
        const value = mixedValue(written);
        if (value) tokens.push({ kind: "number", value, decimals: null, percent: false, start, end });
        else add("unknown");
        break;
      }
      case "number":
        tokens.push(decimalToken(written, start, end));
        break;
      case "percent":
        addPercent();
        break;
      case "equals":
      case "approximate":
        tokens.push({ kind: "equals", approximate: rule === "approximate", start, end });
        break;
      case "fraction":
        braces.push("top");
        add("open");
        add("open");
        break;
      case "group":
        braces.push("text");
        break;
      case "open":
        if (written === "{") braces.push(start === bottomStart ? "bottom" : "plain");
        add("open");
        break;
      case "close": {
        const brace = written === "}" ? braces.pop() : "plain";
        if (brace !== "text") add("close");
        if (brace === "bottom") add("close");
        if (brace === "top") {
          addOperator("/");
          bottomStart = text[end] === " " ? end + 1 : end;
        }
        break;
      }
      case "itemNumber":
        add("stop");
        break;
      case "unreadNumber":
        add("unknown");
        break;
      default:
        add(rule);
    }
  }
  return { tokens, notes };
}
