/** A thread that compiles grammars and makes masks. It answers its jobs in order, and is replaced after any failure. */
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { parentPort, workerData } from "node:worker_threads";
import type { Answer, Job } from "./jobs.js";
import { LengthLimit } from "./length.js";
import { replyGrammar, UnsupportedTool } from "./reply.js";
import { Unsupported } from "./rules.js";
import { Spellings, type Vocabulary } from "./vocabulary.js";

interface Disposable {
  dispose(): void;
}

interface GrammarMatcher extends Disposable {
  acceptToken(token: number): boolean;
  _acceptString(text: string): boolean;
  findJumpForwardString(): string;
  getNextTokenBitmask(): Promise<Int32Array<ArrayBuffer>>;
}

// The library's own declarations do not resolve under Node's module rules.
interface Library {
  TokenizerInfo: {
    createTokenizerInfo(
      tokens: Uint8Array[],
      type: "raw",
      space: false,
      size: number,
      stops: number[],
    ): Promise<unknown>;
  };
  GrammarCompiler: {
    createGrammarCompiler(
      info: unknown,
      caches: false,
    ): Promise<{ compileGrammar(grammar: Disposable): Promise<Disposable> }>;
  };
  Grammar: { fromEBNF(text: string): Promise<Disposable> };
  GrammarMatcher: { createGrammarMatcher(compiled: Disposable): Promise<GrammarMatcher> };
}

/** The package calls its one file a module, though it is CommonJS. So neither `import` nor `require` can load it. */
function loadLibrary(): Library {
  const require = createRequire(import.meta.url);
  const path = require.resolve("@mlc-ai/web-xgrammar");
  const scope = { exports: {}, module: {}, require, __filename: path, __dirname: dirname(path) };
  new Function(...Object.keys(scope), readFileSync(path, "utf8"))(...Object.values(scope));
  return scope.exports as Library;
}

async function open(vocabulary: Vocabulary) {
  const library = loadLibrary();
  const spellings = new Spellings(vocabulary);
  // A stop token needs some text, or it would count as no token.
  const tokens = spellings.bytes.map((bytes, token) =>
    Buffer.from(vocabulary.stopTokens.includes(token) ? "." : bytes, "latin1"),
  );
  const stops = vocabulary.stopTokens.filter((token) => token < tokens.length);
  const info = await library.TokenizerInfo.createTokenizerInfo(tokens, "raw", false, tokens.length, stops);
  return { library, spellings, compiler: await library.GrammarCompiler.createGrammarCompiler(info, false) };
}

/** It is opened for the first schema that is not refused. */
let opened: Awaited<ReturnType<typeof open>> | undefined;
const grammars = new Map<string, Disposable>();
const replies = new Map<number, { matcher: GrammarMatcher; limit?: LengthLimit | undefined }>();

async function compiled(form: string): Promise<Disposable> {
  if (grammars.has(form)) return grammars.get(form)!;
  const text = replyGrammar(JSON.parse(form));
  opened ??= await open(workerData);
  const grammar = await opened.library.Grammar.fromEBNF(text);
  grammars.set(form, await opened.compiler.compileGrammar(grammar));
  grammar.dispose();
  return grammars.get(form)!;
}

async function nextMask(id: number): Promise<Int32Array<ArrayBuffer>> {
  const reply = replies.get(id)!;
  let mask = await reply.matcher.getNextTokenBitmask();
  const found = mask.some((word) => word !== 0) ? undefined : LengthLimit.at(reply.matcher.findJumpForwardString());
  if (found) {
    reply.matcher._acceptString(found.mark);
    reply.limit = found.limit;
    mask = await reply.matcher.getNextTokenBitmask();
  }
  reply.limit?.restrict(mask, opened!.spellings);
  return mask;
}

async function answer(job: Job): Promise<Answer> {
  if (job.kind === "compile") await compiled(job.form);
  if (job.kind === "forget") {
    grammars.get(job.form)?.dispose();
    grammars.delete(job.form);
  }
  if (job.kind === "close") {
    replies.get(job.id)?.matcher.dispose();
    replies.delete(job.id);
  }
  if (job.kind !== "mask") return {};
  const started = performance.now();
  if (job.start) {
    const grammar = await compiled(job.start.form);
    const matcher = await opened!.library.GrammarMatcher.createGrammarMatcher(grammar);
    if (job.start.opening) matcher._acceptString(job.start.opening);
    replies.set(job.id, { matcher });
  }
  const reply = replies.get(job.id)!;
  for (const [i, token] of job.tokens.entries()) {
    // A reply that is taken over from a lost thread passes its marks as it did there.
    if (job.start || i > 0) await nextMask(job.id);
    if (!reply.matcher.acceptToken(token)) throw new Error(`the grammar does not take the token ${token}`);
    if (!reply.limit?.take(opened!.spellings.bytes[token]!)) reply.limit = undefined;
  }
  return { mask: await nextMask(job.id), ms: performance.now() - started };
}

let last = Promise.resolve();
parentPort!.on("message", (job: Job) => {
  last = last.then(async () => {
    const result = await answer(job).catch((error): Answer => {
      if (error instanceof RangeError && /call stack/.test(error.message))
        return { failure: "it is nested too deeply" };
      if (!(error instanceof Unsupported)) return { failure: String(error?.message ?? error) };
      return { refusal: error.message, ...(error instanceof UnsupportedTool && { tool: error.tool }) };
    });
    parentPort!.postMessage(result, result.mask && [result.mask.buffer]);
  });
});
