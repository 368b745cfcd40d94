/** Servers on a free local port, which end with their test: of the tiny model, or of one that says what it is told. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { setImmediate, setTimeout } from "node:timers/promises";
import { OpenAI } from "openai";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { serve } from "#dist/index.js";
import { DidGate } from "#dist/serve/did-gate.js";
import { listen } from "#dist/serve/http.js";
import { Service } from "#dist/serve/service.js";
import { serveSettings } from "#dist/serve/settings.js";
import { EXECUTABLE, tinyModelFolder } from "./runs.js";

export const { chat: tinyChat } = await openModelFolder(tinyModelFolder);

export const clientOf = (url, apiKey = "none") => new OpenAI({ baseURL: `${url}/v1`, apiKey, maxRetries: 0 });
export const user = (content) => [{ role: "user", content }];

export async function tinyServer(t, settings) {
  const server = await serve({ model: tinyModelFolder, name: "tiny", port: 0, device: "cpu", threads: 1, ...settings });
  t.after(server.close);
  return { ...server, client: clientOf(server.url, settings?.api_key) };
}

/** The executable, serving the tiny model. */
export function serverProcess(t, args = [], env = {}) {
  const own = ["--model", tinyModelFolder, "--name", "tiny", "--device", "cpu", "--threads", "1"];
  return startServer(t, [...own, ...args], { env: { ...process.env, ...env } });
}

/** `rl-train serve` on a free port. `options` are those of `spawn`. */
export async function startServer(t, args, options) {
  const child = spawn(process.execPath, [EXECUTABLE, "serve", "--port", "0", ...args], options);
  t.after(() => child.kill("SIGKILL"));
  const printed = text(child.stderr);
  const ended = once(child, "close");
  const [url] = await Promise.race([once(createInterface(child.stdout), "line"), ended]);
  if (typeof url !== "string") assert.fail(await printed);
  return { url, child, ended, printed };
}

/**
 * `script` is given each prompt's text, and the request. It returns the reply, or a promise of it, which is then sampled
 * a token at a time. `prompts` gains each prompt's tokens.
 */
export async function scriptedServer(t, script, { chat = tinyChat, defaults = {}, ...given } = {}) {
  const settings = serveSettings.parse({ model: "scripted", port: 0, context: 2048, ...given });
  const [prompts, warnings] = [[], []];
  async function sample(asked) {
    const { prompt, maxNewTokens, signal, onTokens } = asked;
    prompts.push(prompt);
    const aborted = once(signal, "abort").then(() => signal.throwIfAborted());
    const reply = await Promise.race([script(chat.spell(prompt), asked), aborted]);
    const tokens = [...chat.encodeRaw(reply), chat.endOfTurn].slice(0, maxNewTokens);
    for (const token of tokens) {
      await setImmediate();
      signal.throwIfAborted();
      onTokens([token], [-1]);
    }
    return {
      tokens,
      logProbs: tokens.map(() => -1),
      finishReason: tokens.at(-1) === chat.endOfTurn ? "stop" : "length",
    };
  }
  const { name = "scripted", description, context, max_batch: batch, max_queue: queue } = settings;
  const observer = { warn: (message) => warnings.push(message) };
  const served = { name, description, aliases: [], chat, vocab: 272, defaults, sample, context, batch, queue };
  const service = new Service(served, observer);
  const dids = settings.allow_dids.length > 0 ? await DidGate.open(settings, observer) : undefined;
  const { url, close } = await listen(service, settings, dids, observer);
  let closed;
  const closeOnce = () => (closed ??= close());
  t.after(closeOnce);
  return { url, close: closeOnce, service, prompts, warnings, client: clientOf(url, given.api_key) };
}

/** A reply that never comes. */
export const never = () => new Promise(() => {});

/** A request with any headers, even those that `fetch` keeps to itself. A `body` that is an object is sent as JSON. */
export async function call(url, { body, headers, method = body === undefined ? "GET" : "POST" } = {}) {
  const isRaw = body === undefined || typeof body === "string" || Buffer.isBuffer(body);
  const sent = request(url, { method, headers, agent: false }).end(isRaw ? body : JSON.stringify(body));
  const [response] = await once(sent, "response");
  const whole = await text(response);
  const isJson = response.headers["content-type"]?.includes("json");
  return { status: response.statusCode, headers: response.headers, body: isJson ? JSON.parse(whole) : whole };
}

/** Waits for `isSo()`. The bound only keeps a failing test from hanging. */
export async function until(isSo) {
  for (let i = 0; !(await isSo()); i++) {
    assert.ok(i < 6000, `It never became true that ${isSo}`);
    await setTimeout(10);
  }
}

/** Sets environment variables until the test ends. */
export function withEnv(t, values) {
  Object.assign(process.env, values);
  t.after(() => {
    for (const name of Object.keys(values)) delete process.env[name];
  });
}
