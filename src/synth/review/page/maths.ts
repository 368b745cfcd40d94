/** Text with its formulas drawn by KaTeX, which builds elements and parses no markup. */
import type Katex from "katex";
import { isBareFormula, mathSpans } from "../../../data/math-spans.js";
import { element } from "../../../report/page/dom.js";

declare const katex: typeof Katex;

/** What would keep part of a text from the reviewer, though a model is trained on all of it. */
const HIDES = new RegExp(
  String.raw`\\(?:[hv]?phantom|(?:text|f)?color|(?:math)?[lrc]lap|[gex]?def|let|(?:re|provide)?(?:new)?command|m?kern|` +
    String.raw`[hm]skip|hspace|mathchoice|TextOrMath|(?:err)?message|href|url|includegraphics|html|@)|(?<!\\)%`,
);

/** KaTeX makes every column that `alignat` asks for, however many that is. */
const MANY_COLUMNS = /(?<!\\end\{)align(?:ed)?at(?!\*?\} *\{\d\d?\})/;

/** Laying out far deeper elements crashes a tab. A fraction takes about seven levels. */
const MAX_DEPTH = 200;
const isDeeper = (node: Element, depth: number): boolean =>
  depth < 0 || [...node.children].some((child) => isDeeper(child, depth - 1));

/** KaTeX lacks `\mbox` and `eqnarray`, which older sets of problems use. */
const modernised = (tex: string) =>
  tex
    .replace(/\\mbox\b/g, "\\text")
    .replace(/\\begin\{eqnarray\*?\}/g, "\\begin{darray}{rcl}")
    .replace(/\\end\{eqnarray\*?\}/g, "\\end{darray}");

/** A formula that cannot be drawn, or not whole, stays as it was written. */
function formula(tex: string, displayMode: boolean, source: string): HTMLElement {
  const drawn = element("span", displayMode ? "formula display" : "formula");
  try {
    if (HIDES.test(tex) || MANY_COLUMNS.test(tex)) return element("code", "", source);
    katex.render(modernised(tex), drawn, { displayMode, trust: false, strict: "ignore", maxSize: 10, maxExpand: 500 });
    return isDeeper(drawn, MAX_DEPTH) ? element("code", "", source) : drawn;
  } catch {
    return element("code", "", source);
  }
}

export function withMaths(text: string): (Node | string)[] {
  let done = 0;
  const plainUpTo = (end: number) => text.slice(done, end).replaceAll("\\$", "$");
  const parts = mathSpans(text).flatMap(({ start, end, tex, isDisplay }) => {
    const before = plainUpTo(start);
    // A displayed formula ends its line by itself.
    done = isDisplay ? end + /^(?: *\n)*/.exec(text.slice(end))![0].length : end;
    return [before, formula(tex, isDisplay, text.slice(start, end))];
  });
  return [...parts, plainUpTo(text.length)];
}

/** An answer is often a formula with no delimiters. */
export function answerWithMaths(text: string): (Node | string)[] {
  return mathSpans(text).length === 0 && isBareFormula(text) ? [formula(text, false, text)] : withMaths(text);
}
