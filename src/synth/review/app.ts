/** The routes of the review page. Problems reach it only as JSON. */
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { Hono } from "hono";
import { Refusal } from "../../chat/answering/refusal.js";
import { type App, jsonBody, readBody } from "../../chat/openai/server/exchange.js";
import { verdictInput } from "../../data/verdicts.js";
import { linked } from "../../report/html.js";
import { STYLE } from "../../report/style.js";
import { ownPageOnly } from "../../serve/guards.js";
import { InputError, messageOf } from "../../support/errors.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { meanScore, PASS, qualityOf, reaches, standingOf } from "../quality.js";
import { isOfAnotherAccount } from "./account.js";
import type { View } from "./page/view.js";
import type { Review } from "./review.js";
import { REVIEW_STYLE } from "./style.js";

const MAX_BODY_BYTES = 2 ** 17;

const HEADERS = {
  // Nothing inline runs, nothing is fetched from elsewhere, no string becomes markup, and no page can frame or steer this one.
  // KaTeX sets the sizes of what it draws in style attributes.
  "Content-Security-Policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; font-src 'self'; " +
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
    "require-trusted-types-for 'script'",
  "Cross-Origin-Resource-Policy": "same-origin",
  "Cross-Origin-Opener-Policy": "same-origin",
  "X-Content-Type-Options": "nosniff",
  "Cache-Control": "no-store",
};

const PAGE = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>rl-train review</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="katex.css">
<link rel="stylesheet" href="page.css">
<script src="katex.js" defer></script>
<script src="page.js" type="module"></script>
</head>
<body><noscript>This page needs JavaScript.</noscript></body>
</html>
`;

/** Every file that is served, by its path, with its type. */
function assets(): [path: string, type: string, content: string | Buffer<ArrayBuffer>][] {
  const katex = dirname(createRequire(import.meta.url).resolve("katex"));
  const read = (...path: string[]) => readFileSync(join(katex, ...path));
  const fonts = readdirSync(join(katex, "fonts")).filter((font) => font.endsWith(".woff2"));
  return [
    ["/", "text/html", PAGE],
    ["/page.js", "text/javascript", linked(new URL("page/main.js", import.meta.url))],
    ["/page.css", "text/css", STYLE + REVIEW_STYLE],
    ["/katex.js", "text/javascript", read("katex.min.js")],
    ["/katex.css", "text/css", read("katex.min.css")],
    ...fonts.map((font): ReturnType<typeof assets>[number] => [`/fonts/${font}`, "font/woff2", read("fonts", font)]),
  ];
}

/** At the problem of that number, from 1, or else at the first that is unreviewed. */
async function viewOf(review: Review, number: number | undefined): Promise<View> {
  const problems = await review.problems();
  const standings = problems.map(standingOf);
  const index = Math.max(0, Math.min(number ? number - 1 : standings.indexOf("unreviewed"), problems.length - 1));
  const problem = problems[index]!;
  const score = meanScore(problem.judge);
  const { topics: _, ...quality } = qualityOf(problems);
  return {
    file: basename(review.file),
    number: index + 1,
    problem,
    judged: score === null ? null : { score, passes: reaches(score, PASS) },
    marks: standings.map((standing) => standing[0]).join(""),
    quality,
  };
}

export function reviewApp(review: Review, observer: Observer): App {
  const app: App = new Hono();
  app.use(ownPageOnly, async (c, next) => {
    if (await isOfAnotherAccount(c.env.incoming.socket))
      throw new Refusal(403, "account_not_allowed", "Only the account that started the review may open it.");
    for (const [header, value] of Object.entries(HEADERS)) c.header(header, value);
    return next();
  });
  for (const [path, type, content] of assets()) app.get(path, (c) => c.body(content, 200, { "Content-Type": type }));
  app.get("/view", async (c) => c.json(await viewOf(review, Math.trunc(Number(c.req.query("number"))))));
  app.put("/verdicts/:key", async (c) => {
    c.set("body", await readBody(c, MAX_BODY_BYTES));
    await review.save(c.req.param("key"), validated(verdictInput, jsonBody(c), "The verdict"));
    return c.body(null, 204);
  });
  app.notFound(() => new Refusal(404, "not_found", "There is no such route.").response);
  app.onError((error) => {
    if (error instanceof Refusal || error instanceof InputError) return Refusal.of(error).response;
    // The person at the page is the one who must free the disk, or make the folder writable.
    observer.warn?.(`A request failed: ${messageOf(error)}`);
    return new Refusal(500, "server_error", messageOf(error)).response;
  });
  return app;
}
