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
    String.raw`\$(?<inline>(?:[^$\\]|\\[^]){1,1000})\$(?!\d)`,
    String.raw`\\[\\$]`,
  ].join("|"),
  "g",
);

/** Between two prices stand words, or a blank comes before the second sign. */
function isFormula(inline: string): boolean {
  if (/\\[a-z]{2}|[\^_]/i.test(inline)) return !/^[\d.,]+ [a-z]{2}/i.test(inline);
  return /^\s/.test(inline) === /\s$/.test(inline) && !/\n|[a-z]{2} [a-z]{2}|^[\d.,]+ [a-z]{2}/.test(inline);
}

export function mathSpans(text: string): MathSpan[] {
  const spans: MathSpan[] = [];
  const pattern = new RegExp(DELIMITED);
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    const { dollars, brackets, block, parens, inline } = match.groups!;
    const display = dollars ?? brackets ?? block;
    const tex = display ?? parens ?? inline;
    if (inline !== undefined && !isFormula(inline)) pattern.lastIndex = match.index + 1;
    else if (tex !== undefined)
      spans.push({ start: match.index, end: pattern.lastIndex, tex, isDisplay: display !== undefined });
  }
  return spans;
}
