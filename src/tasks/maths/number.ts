/** Numbers as people and models write them. Every pattern here runs in time linear in the text. */

export interface FoundNumber {
  value: number;
  start: number;
  end: number;
}

/** Larger numbers are runaway digits, and would overflow a sum of errors. */
const LARGEST = 1e100;

const SCALES: Readonly<Record<string, number>> = { thousand: 1e3, million: 1e6, billion: 1e9, trillion: 1e12 };

const NUMBER = new RegExp(
  [
    // A dash after a number or a variable subtracts, and digits after a letter belong to a name, as in "m2".
    String.raw`(?<minus>(?<![\w)])-)?(?<![\da-wyz]|\d\.)(?:`,
    String.raw`(?:(?<whole>\d+) )?(?<top>\d+) ?/ ?(?<bottom>\d+)(?![.,]?\d)|`,
    String.raw`(?<decimal>(?:(?:[1-9]\d{0,2}(?:,\d{3}){1,40}(?!\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+)(?:e[-+]?\d+)?)`,
    String.raw`)(?: (?<scale>${Object.keys(SCALES).join("|")})\b)?`,
  ].join(""),
  "gi",
);

const isDigit = (code: number) => /\p{Nd}/u.test(String.fromCodePoint(code));

/** Rewrites the digits of any script as 0 to 9. Unicode keeps each script's ten in a row, from zero. */
export function asciiDigits(text: string): string {
  return text.replace(/(?!\d)\p{Nd}|[٫٬]/gu, (digit) => {
    const code = digit.codePointAt(0)!;
    if (!isDigit(code)) return digit === "٫" ? "." : ",";
    let zero = code;
    while (isDigit(zero - 1)) zero--;
    return String((code - zero) % 10);
  });
}

/** Rewrites LaTeX and typography as plain text, and drops currency signs and repeated blanks. Lines are kept. */
export function plainMath(text: string): string {
  return asciiDigits(text)
    .replace(/(?<=\d)([½⅓⅔¼¾])/g, " $1")
    .replace(/[½⅓⅔¼¾]/g, (character) => character.normalize("NFKC").replace("⁄", "/"))
    .replace(/−|–(?=\d)/g, "-")
    .replace(/(?<=\d)(?:\{,\}|,\\!|\\,|[\u2009\u202f])(?=\d{3})/g, ",")
    .replace(/(?<=\d)(?=\\[dt]?frac)/g, " ")
    .replace(/\\[dt]?frac ?(?:\{([^{}]*)\} ?\{([^{}]*)\}|(\d)(\d))/g, "$1$3/$2$4")
    .replace(/\\(?:text|math|mbox)[a-z]{0,4}\{([^{}]*)\}/g, "$1")
    .replace(/(?<=[a-z])\^(?:[23]|\{[23]\})|\^(?:\\circ|\{\\circ\})/gi, "")
    .replace(/\\?\p{Sc}|\\[()[\]!]|\\(?=%)/gu, "")
    .replace(/(?:\\[ ,;]|[^\S\n]){1,64}/g, " ");
}

/** The numbers in a text that `plainMath` has rewritten, in order. One with no usable value, such as 1/0, is NaN. */
export function findNumbers(plain: string): FoundNumber[] {
  return Array.from(plain.matchAll(NUMBER), (match) => {
    const { minus, whole = "0", top, bottom, decimal, scale } = match.groups!;
    const size = decimal ? Number(decimal.replaceAll(",", "")) : Number(whole) + Number(top) / Number(bottom);
    // 15 digits drop the rounding of binary floats, so that equal numbers are ===.
    const rounded = Number((size * (scale ? SCALES[scale.toLowerCase()]! : 1)).toPrecision(15));
    const value = rounded < LARGEST ? (minus ? 0 - rounded : rounded) : Number.NaN;
    return { value, start: match.index, end: match.index + match[0].length };
  });
}

/** The value of a text that is one number and no more, such as `$1,250.00`, `3/4` or `25%`; otherwise null. */
export function parseNumber(text: string): number | null {
  if (/^-?\d{1,15}$/.test(text)) return Number(text) + 0;
  const plain = plainMath(text).trim().replace(/^\+/, "");
  const [first] = findNumbers(plain);
  const alone = first?.start === 0 && /^ ?%?\.?$/.test(plain.slice(first.end));
  return alone && !Number.isNaN(first.value) ? first.value : null;
}
