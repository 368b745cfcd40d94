/** The programs that run exports, driven as their users drive them. Each gives log-probabilities of fixed tokens. */
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { promisify } from "node:util";
import { withServer } from "../../bench/sides/llama.js";
import { scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";
import { ggufRuntime, transformersJsPrefix } from "./setup.js";

/** Lends `work` a function that posts to llama.cpp's server, which has loaded a GGUF export with its defaults. */
export function withLlamaCpp(dir, work, program = ggufRuntime("llama-server")) {
  return withServer(["--model", join(dir, "model.gguf"), "--ctx-size", 2048, "--threads", 1], work, program);
}

/** Puts a `gguf` export beside a `gguf-lora` export as its base, after llama.cpp has rounded it to `type`. */
export function placeBase(base, dir, type, overrides = []) {
  const program = join(ggufRuntime("llama-server"), "../llama-quantize");
  const flags = overrides.flatMap((each) => ["--override-kv", each]);
  return promisify(execFile)(program, [...flags, join(base, "model.gguf"), join(dir, "../base.gguf"), type, "1"]);
}

/** As `withLlamaCpp`, for a `gguf-lora` export, with the command that its card gives. */
export function withLlamaCppAdapter(dir, work, program = ggufRuntime("llama-server")) {
  const [, command] = /^llama-server (.*?)\n```/ms.exec(readFileSync(join(dir, "README.md"), "utf8"));
  const flags = command.split(/[\s\\]+/).map((word) => (/\.(gguf|jinja)$/.test(word) ? join(dir, word) : word));
  return withServer([...flags, "--ctx-size", 2048, "--threads", 1], work, program);
}

/** Asks for a token at a time, so each comes from the cache. Every token must be among the likeliest `top`. */
export async function llamaCppLogProbs(post, prompt, tokens, top) {
  const logProbs = [];
  for (const [i, token] of tokens.entries()) {
    // The token that is sampled is not used. The grammar keeps it a whole character, which the server needs.
    const request = { prompt: [...prompt, ...tokens.slice(0, i)], n_predict: 1, n_probs: top, grammar: 'root ::= "a"' };
    const reply = await post("/completion", request);
    assert.ok(reply.completion_probabilities, JSON.stringify(reply));
    logProbs.push(reply.completion_probabilities[0].top_logprobs.find(({ id }) => id === token).logprob);
  }
  return logProbs;
}

/** Starts llama.cpp's server on a GGUF export until the test `t` ends, and gives its URL. */
export async function startLlamaCpp(t, out, ...more) {
  const { url, close } = await serve(t, () => {});
  close();
  const flags = ["--model", join(out, "model.gguf"), "--host", "127.0.0.1", "--port", new URL(url).port];
  const sizes = ["--ctx-size", "512", "--parallel", "1", "--threads", "1"];
  const server = spawn(ggufRuntime("llama-server"), [...flags, ...sizes, ...more], { stdio: "ignore" });
  t.after(() => server.kill());
  while (!(await fetch(`${url}/health`).catch(() => ({}))).ok) {
    assert.equal(server.exitCode ?? server.signalCode, null);
    await setTimeout(50);
  }
  return url;
}

/** Starts Ollama until the test `t` ends. `create` imports an export, and `post` calls its API. */
export async function startOllama(t) {
  const spare = await serve(t, () => {});
  spare.close();
  // Whatever it would send to another host comes here instead.
  const proxy = await serve(t, (_, response) => response.writeHead(403).end());
  const own = { HOME: scratchFolder(), OLLAMA_HOST: spare.url, OLLAMA_NO_CLOUD: "1" };
  const env = { PATH: process.env.PATH, ...own, HTTP_PROXY: proxy.url, HTTPS_PROXY: proxy.url };
  const program = ggufRuntime("ollama");
  const server = spawn(program, ["serve"], { env, stdio: "ignore" });
  const closed = once(server, "close");
  t.after(() => server.kill() && closed);
  while (!(await fetch(spare.url).catch(() => undefined))) {
    assert.ok(!(await Promise.race([closed, setTimeout(50)])), "Ollama ended");
  }
  return {
    url: spare.url,
    create: (name, dir) => promisify(execFile)(program, ["create", name, "--file", join(dir, "Modelfile")], { env }),
    async post(path, body) {
      const response = await fetch(spare.url + path, { method: "POST", body: JSON.stringify(body) });
      assert.ok(response.ok, response.ok || (await response.text()));
      return response.json();
    },
  };
}

export function transformersJs() {
  const library = createRequire(join(transformersJsPrefix(), "package.json"))("@huggingface/transformers");
  library.env.allowRemoteModels = false;
  return library;
}

/** The environment in which rl-train's executable finds ONNX Runtime. */
export const withOnnxRuntime = () => ({ NODE_PATH: join(transformersJsPrefix(), "node_modules") });

/** Scores `tokens` in one call of a pipeline's model. */
export async function transformersJsLogProbs({ model }, prompt, tokens) {
  const { Tensor, log_softmax } = transformersJs();
  const ids = [...prompt, ...tokens];
  const row = (values) => new Tensor("int64", BigInt64Array.from(values, BigInt), [1, values.length]);
  const { logits } = await model({ input_ids: row(ids), attention_mask: row(ids.map(() => 1)) });
  return tokens.map((token, i) => log_softmax(logits[0][prompt.length - 1 + i].data)[token]);
}
