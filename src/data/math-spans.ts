/** Finds the TeX in a text that may also have prices. The review page runs this in a browser. */

export interface MathSpan {
  /** With the delimiters. */
  start: number;
  end: number;
  tex: string;
  isDisplay: boolean;
}

/** The bounds on a formula's length keep the search linear. An escaped character is matched only to be passed over. */
const DELIMITED = new RegExp(
  [
    String.raw`\$\$(?<dollars>[^]{1,4000}?)\$\$`,
    String.raw`\\\[(?<brackets>[^]{1,4000}?)\\\]`,
    String.raw`(?<block>\\begin\{(?<kind>[a-z]{1,12}\*?)\}[^]{0,4000}?\\end\{\k<kind>\})`,
    String.raw`\\\((?<parens>[^]{1,4000}?)\\\)`,
    String.raw`\$(?<inline>(?:[^$\\]|\\[^]){1,1000})\$(?!\.?\d)`,
    String.raw`\\[\\$]`,
  ].join("|"),
  "g",
);

/** What stands between two prices in a sum: it stops at a sign or an open bracket, or begins with a sign after a figure. */
const isPartOfSum = (inline: string, before = "") =>
  /^ ?\.?\d.*[-–+*×/=(<] ?$/.test(inline) || (/\d/.test(before) && /^ ?[-–+*×x/=)]/.test(inline));

/** Between two prices stand words or part of a sum, or a blank comes before the second sign. */
function isFormula(inline: string, before: string | undefined): boolean {
  if (/\\[a-z]{2}|[\^_]/i.test(inline)) return !/^[\d.,]+ [a-z]{2}/i.test(inline);
  if (isPartOfSum(inline, before)) return false;
  return /^\s/.test(inline) === /\s$/.test(inline) && !/\n|[a-z]{2} [a-z]{2}|^[\d.,]+ [a-z]{2}/.test(inline);
}

/** A figure between two signs may be either. It is a price if the text has other prices, and no other formula. */
function areAllPrices(text: string, spans: readonly MathSpan[]): boolean {
  const isFigure = ({ start, end }: MathSpan) => /^\$[\d.,]+\$$/.test(text.slice(start, end));
  return spans.every(isFigure) && (text.match(/(?<!\\)\$/g)?.length ?? 0) > 2 * spans.length;
}

export function mathSpans(text: string): MathSpan[] {
  const spans: MathSpan[] = [];
  const pattern = new RegExp(DELIMITED);
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    const { dollars, brackets, block, parens, inline } = match.groups!;
    const display = dollars ?? brackets ?? block;
    const tex = display ?? parens ?? inline;
    if (inline !== undefined && !isFormula(inline, text[match.index - 1])) pattern.lastIndex = match.index + 1;
    else if (tex !== undefined)
      spans.push({ start: match.index, end: pattern.lastIndex, tex, isDisplay: display !== undefined });
  }
  return areAllPrices(text, spans) ? [] : spans;
}

/** A command, or a power or an index that TeX draws as it is meant. It would draw 2^10 as 2 to the 1, and a 0. */
const TEX_SIGN = /\\[a-z%$!,{]|[\^_](?:[{\\]|\d(?![\d.]))|\^[a-z](?![a-z])/i;
const NOT_TEX = /\n|(?<!\\)[$%]|\^(?:\d[\d.]|[-(])/;

/** Whether a whole text is one formula with no delimiters, as the answers of maths data sets are. */
export function isBareFormula(text: string): boolean {
  if (text.length > 1000 || !TEX_SIGN.test(text) || NOT_TEX.test(text)) return false;
  const outsideCommands = text.replace(/\\(?:text[a-z]*|mbox|math[a-z]+|begin|end) ?\{[^{}]*\}|\\[a-z]+/gi, "1");
  return !/[a-z]{4}|[a-z]{2} [a-z]{2}/i.test(outsideCommands);
}
