/** The routes of the review page. Problems reach it only as JSON. */
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, dirname, join } from "node:path";
import { Hono } from "hono";
import { z } from "zod";
import { Refusal } from "../../chat/answering/refusal.js";
import { type App, jsonBody, readBody } from "../../chat/openai/server/exchange.js";
import { isSameVerdict } from "../../data/review-terms.js";
import { wholeVerdict } from "../../data/verdicts.js";
import { linked } from "../../report/html.js";
import { STYLE } from "../../report/style.js";
import { ownPageOnly } from "../../serve/guards.js";
import { InputError, messageOf } from "../../support/errors.js";
import type { Observer } from "../../support/observer.js";
import { validated } from "../../support/validate.js";
import { isOfAnotherAccount } from "./account.js";
import { ProblemGone, type ReviewFiles } from "./files.js";
import { DESTINATIONS, GONE, MAX_SEARCH, SHOWN } from "./page/view.js";
import { REVIEW_STYLE } from "./style.js";
import { viewOf } from "./views.js";

const MAX_BODY_BYTES = 2 ** 17;

const viewQuery = z.object({
  to: z.enum(DESTINATIONS).default("unreviewed"),
  number: z.coerce.number().int().min(0).default(0),
  key: z.string().optional(),
  standing: z.enum(SHOWN).default("all"),
  search: z.string().max(MAX_SEARCH).default(""),
});
const verdictChange = z.strictObject({ seen: wholeVerdict, verdict: wholeVerdict });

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

const pageOf = (identity: string) => `<!doctype html>
<html lang="en" data-review="${identity}">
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
function assets(identity: string): [path: string, type: string, content: string | Buffer<ArrayBuffer>][] {
  const katex = dirname(createRequire(import.meta.url).resolve("katex"));
  const read = (...path: string[]) => readFileSync(join(katex, ...path));
  const fonts = readdirSync(join(katex, "fonts")).filter((font) => font.endsWith(".woff2"));
  return [
    ["/", "text/html", pageOf(identity)],
    ["/page.js", "text/javascript", linked(new URL("page/main.js", import.meta.url))],
    ["/page.css", "text/css", STYLE + REVIEW_STYLE],
    ["/katex.js", "text/javascript", read("katex.min.js")],
    ["/katex.css", "text/css", read("katex.min.css")],
    ...fonts.map((font): ReturnType<typeof assets>[number] => [`/fonts/${font}`, "font/woff2", read("fonts", font)]),
  ];
}

/** `identity` stands for the file. It is no secret: it only keeps a page of one file from writing to another. */
export function reviewApp(files: ReviewFiles, identity: string, observer: Observer): App {
  const app: App = new Hono();
  app.use(ownPageOnly, async (c, next) => {
    if (await isOfAnotherAccount(c.env.incoming.socket))
      throw new Refusal(403, "account_not_allowed", "Only the account that started the review may open it.");
    if ((c.req.header("review") ?? identity) !== identity)
      throw new Refusal(409, "other_file", "This port now serves another file. Start this one again, or reload.");
    for (const [header, value] of Object.entries(HEADERS)) c.header(header, value);
    return next();
  });
  for (const [path, type, content] of assets(identity))
    app.get(path, (c) => c.body(content, 200, { "Content-Type": type }));
  app.get("/view", async (c) => {
    const { standing, search, ...move } = validated(viewQuery, c.req.query(), "The view");
    return c.json({ file: basename(files.file), ...viewOf(await files.snapshot(), move, { standing, search }) });
  });
  // Nothing is replaced that the page has not seen, so a write may also be sent twice. The reply is what is stored.
  app.put("/verdicts/:key", async (c) => {
    c.set("body", await readBody(c, MAX_BODY_BYTES));
    const { seen, verdict } = validated(verdictChange, jsonBody(c), "The verdict");
    return c.json(await files.change(c.req.param("key"), (stored) => (isSameVerdict(stored, seen) ? verdict : stored)));
  });
  app.notFound(() => new Refusal(404, "not_found", "There is no such route.").response);
  let lastWarning = Number.NEGATIVE_INFINITY;
  app.onError((error) => {
    if (error instanceof ProblemGone) return new Refusal(410, GONE, error.message).response;
    if (error instanceof Refusal || error instanceof InputError) return Refusal.of(error).response;
    // The person at the page is the one who must free the disk, or make the folder writable. The page keeps trying.
    if (performance.now() - lastWarning > 60_000) {
      observer.warn?.(`A request failed: ${messageOf(error)}`);
      lastWarning = performance.now();
    }
    return new Refusal(500, "server_error", messageOf(error)).response;
  });
  return app;
}
