/** The steps of a guide, read from its Markdown. */
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "#dist/support/package.js";

/**
 * A block after "Save this as `NAME`" is `{ file, text }`, each line of an `sh` block is `{ command }`, and a `text`
 * block is the `{ output }` of the commands before it.
 */
export function stepsOf(guide) {
  const page = readFileSync(join(PACKAGE_ROOT, "docs/guides", `${guide}.md`), "utf8");
  return [...page.matchAll(/(.*?)^```(\w+)\n(.*?)^```$/gms)].flatMap(([, before, language, text]) => {
    if (language === "text") return { output: text };
    if (language === "sh") return text.match(/.+/g).map((command) => ({ command }));
    const file = /Save\s+(?:this|it)\s+as\s+`([^`]+)`/.exec(before)?.[1];
    if (!file) throw new Error(`${guide}.md does not say where to save this block:\n${text}`);
    return { file, text };
  });
}
