/** llama.cpp's server. It is given token ids, so tokenising is not in its time. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import pLimit from "p-limit";
import { largest, roundUp } from "#dist/support/numbers.js";
import { stopwatch } from "#dist/support/time.js";
import { inFolder } from "../process.js";
import { ggufCopy } from "./converters.js";
import { LLAMA_VERSION, llamaServerPath } from "./llama-build.js";
import { fastestSettings } from "./search.js";

const PARALLEL = 32;
/** The types that stand beside each of our precisions. */
const TYPES = { bf16: ["f16", "bf16"], int8: ["q8_0"], nf4: ["q4_0"] };

/** Posts `body`, or gets if there is none. */
async function call(socketPath, path, body) {
  const sent = request({ socketPath, path, method: body ? "POST" : "GET", agent: false });
  const [response] = await once(sent.end(body && JSON.stringify(body)), "response");
  return json(response);
}

/** Lends `work` a function that calls a ready server, on a socket in a folder of its own. */
export function withServer(flags, work, program = llamaServerPath()) {
  return inFolder({}, async (dir) => {
    const socket = join(dir, "server.sock");
    const server = spawn(program, [...flags.map(String), "--host", socket], {
      stdio: ["ignore", "ignore", "pipe"],
    });
    let printed = "";
    server.stderr.on("data", (text) => (printed = (printed + text).slice(-4000)));
    const closed = once(server, "close");
    try {
      while (!existsSync(socket) || (await call(socket, "/health").catch(() => ({}))).status !== "ok") {
        if (await Promise.race([closed, setTimeout(50)])) throw new Error(`llama-server ended.\n${printed}`);
      }
      return await work((path, body) => call(socket, path, body));
    } finally {
      server.kill();
      await closed;
    }
  });
}

async function run(job, { dtype, flashAttention, unifiedCache, tokensAtOnce }) {
  const [groups] = job.steps;
  const slots = Math.min(PARALLEL, groups.length);
  const context = roundUp(largest(groups.map(({ prompt }) => prompt.length)) + job.limit + 1, 256);
  const flags = [
    ["--model", await ggufCopy(job.model, dtype), "--threads", job.threads, "--threads-batch", job.threads],
    ["--parallel", slots, "--ctx-size", slots * context, "--ubatch-size", tokensAtOnce],
    ["--flash-attn", flashAttention ? "on" : "off", unifiedCache ? "--kv-unified" : "--no-kv-unified"],
    // A slot keeps its last prompt, so the system message is reused. Copies of whole prompts never would be.
    ["--cache-ram", 0, "--no-ui"],
  ];
  const greedy = { temperature: 0, top_k: 1, samplers: ["top_k"], cache_prompt: true };
  return withServer(flags.flat(), async (post) => {
    const complete = async ({ prompt, lengths: [length] }) => {
      const reply = await post("/completion", { ...greedy, prompt, n_predict: length, ignore_eos: job.replay });
      if (reply.error) throw new Error(`llama-server: ${reply.error.message}`);
      return reply;
    };
    // A few more requests than slots keep one waiting, without using up the server's HTTP threads.
    const limit = pLimit(job.clients ?? slots + 2);
    const seconds = stopwatch();
    const replies = await limit.map(groups, complete);
    const lengths = [replies.map((reply) => reply.tokens_predicted)];
    return { seconds: seconds(), lengths, texts: replies.map(({ content }) => content) };
  });
}

export const llama = {
  name: "llama.cpp",
  version: async () => LLAMA_VERSION,
  async probe(_, shallowJob) {
    const job = await shallowJob();
    const some = job.steps[0].slice(0, 1.5 * PARALLEL);
    const choices = {
      dtype: TYPES[job.precision ?? "bf16"],
      flashAttention: [true, false],
      unifiedCache: some.length > 1 ? [false, true] : [false],
      tokensAtOnce: some.length > 1 ? [512, 128] : [512],
    };
    return fastestSettings(choices, async (settings) => (await run({ ...job, steps: [some] }, settings)).seconds);
  },
  run,
};
