/** Puts a report's data, code and style into one file that needs no network, and is allowed none. */

import { hash, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { masked } from "../support/masking.js";
import { clipped } from "./clip.js";
import { answerOpenPage } from "./page/answer.js";
import type { MarkedState } from "./page/state.js";
import { startAgain } from "./presence.js";
import { STYLE } from "./style.js";

/** How every report begins, which tells it from a file of the user's. */
export const REPORT_START = "<!doctype html>\n<!-- A report of rl-train. -->\n";

/** The state stands at one place and has one size, so that it can be written over. */
export const BEFORE_STATE = `${REPORT_START}<html lang="en">
<head>
<meta charset="utf-8">
<script type="application/json" id="state">`;
export const STATE_BYTES = 2 ** 15;
/** Even with six bytes for each character, a reason and a command of this length fit. */
const MAX_STATE_TEXT = 2400;

export interface Page {
  /** The name of its module in `page/`. */
  entry: string;
  data: unknown;
  /** Where a reader with no JavaScript finds the figures. */
  figuresFile: string;
}

const embedded = (value: unknown) => JSON.stringify(masked(value)).replaceAll("<", "\\u003c");

export function stateBlock({ reason, resume, progress, ...state }: MarkedState): string {
  const isLong = (resume?.command?.length ?? 0) > MAX_STATE_TEXT;
  const text = embedded({
    ...state,
    progress: progress.slice(0, 200),
    reason: reason && clipped(reason, MAX_STATE_TEXT),
    resume: isLong ? startAgain() : resume,
  });
  return text + " ".repeat(STATE_BYTES - Buffer.byteLength(text));
}

/**
 * A compiled module with what it imports, as one module: each import gives way to the code that it names. So the page's
 * modules import by relative paths, rename nothing, and share one set of top-level names.
 */
export function linked(url: URL, seen = new Set<string>()): string {
  if (seen.has(url.href)) return "";
  seen.add(url.href);
  return readFileSync(url, "utf8").replace(/^import [^;]* from "(.+)";$/gm, (_, path) =>
    linked(new URL(path, url), seen),
  );
}

function chartLibrary(): string {
  const dist = dirname(createRequire(import.meta.url).resolve("chart.js"));
  return readFileSync(join(dist, "chart.umd.min.js"), "utf8").replace(/\/\/# sourceMappingURL=.*\s*$/, "");
}

/** A browser hashes an element's text with its line ends made LF. */
const allowed = (text: string) => `'sha256-${hash("sha256", text.replace(/\r\n?/g, "\n"), "base64")}'`;

/**
 * Every text of the run travels as JSON, in which no `<` is left, and the page makes only text nodes of it. The policy
 * lets no other script or style run, no string become markup, and nothing be fetched. A frame may be loaded only from
 * where the page is, which is how it reads its own file again.
 */
export function pageHtml({ entry, data, figuresFile }: Page, state: MarkedState): string {
  const answer = `(${answerOpenPage})()`;
  const [library, page] = [chartLibrary(), linked(new URL(`page/${entry}.js`, import.meta.url))];
  const policy = [
    "default-src 'none'",
    `script-src ${allowed(answer)} ${allowed(library)} ${allowed(page)}`,
    `style-src ${allowed(STYLE)}`,
    "img-src data:",
    "frame-src 'self' file:",
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ];
  return `${BEFORE_STATE}${stateBlock(state)}</script>
<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
<meta name="version" content="${state.key ? randomUUID() : ""}">
<script>${answer}</script>
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>rl-train report</title>
<link rel="icon" href="data:,">
<style>${STYLE}</style>
</head>
<body>
<noscript>This report needs JavaScript. The figures are also in ${figuresFile}.</noscript>
<script type="application/json" id="data">${embedded(data)}</script>
<script>${answer}</script>
<script>${library}</script>
<script type="module">${page}</script>
</body>
</html>
`;
}
