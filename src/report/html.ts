/** Puts a report's data, code and style into one file that needs no network, and is allowed none. */

import { hash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { masked } from "../support/masking.js";
import { RUN_FILES } from "../support/run-layout.js";
import type { ReportData } from "./page/data.js";
import { STYLE } from "./style.js";

/** How every report begins, which tells it from a file of the user's. */
export const REPORT_START = "<!doctype html>\n<!-- A report of rl-train. -->\n";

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
 * lets no other script or style run, nothing be fetched, and no string become markup.
 */
export function pageHtml(entry: string, data: unknown, figuresFile: string): string {
  const [library, page] = [chartLibrary(), linked(new URL(`page/${entry}.js`, import.meta.url))];
  const policy = [
    "default-src 'none'",
    `script-src ${allowed(library)} ${allowed(page)}`,
    `style-src ${allowed(STYLE)}`,
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
    "require-trusted-types-for 'script'",
  ];
  return `${REPORT_START}<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>rl-train report</title>
<link rel="icon" href="data:,">
<style>${STYLE}</style>
</head>
<body>
<noscript>This report needs JavaScript. The figures are also in ${figuresFile}.</noscript>
<script type="application/json" id="data">${JSON.stringify(masked(data)).replaceAll("<", "\\u003c")}</script>
<script>${library}</script>
<script type="module">${page}</script>
</body>
</html>
`;
}

export function reportHtml(data: ReportData): string {
  return pageHtml("main", data, RUN_FILES.results);
}
