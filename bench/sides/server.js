/** `rl-train serve` under load. As with llama.cpp's server, each client sends token ids and waits for the whole reply. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { json, text } from "node:stream/consumers";
import pLimit from "p-limit";
import { stopwatch } from "#dist/support/time.js";
import { benchPath, inFolder } from "../process.js";

async function complete(url, { prompt, lengths: [length] }) {
  const sent = request(`${url}/v1/completions`, { method: "POST", agent: false });
  const [response] = await once(sent.end(JSON.stringify({ prompt, max_tokens: length, temperature: 0 })), "response");
  const { error, usage } = await json(response);
  if (error) throw new Error(`rl-train serve: ${error.message}`);
  return usage.completion_tokens;
}

/** The server has its default limits. `cliArgs` are added to its command, and `verbose` shows what it prints. */
export function runServer({ model, device, threads, steps, replay, clients }, { cliArgs = [], verbose } = {}) {
  return inFolder({ "job.json": JSON.stringify({ steps, replay }) }, async (cwd) => {
    const flags = Object.entries({ model, device, threads, port: 0 }).map(([name, value]) => `--${name}=${value}`);
    const hook = new URL("hook.js", import.meta.url).href;
    const args = ["--import", hook, benchPath("../dist/cli/main.js"), "serve", ...flags, ...cliArgs];
    const server = spawn(process.execPath, args, { cwd, env: { ...process.env, RL_TRAIN_API_KEY: "" } });
    const [printed, closed] = [text(server.stderr), once(server, "close")];
    try {
      const [url] = await Promise.race([once(createInterface(server.stdout), "line"), closed]);
      if (typeof url !== "string") throw new Error(`rl-train serve ended.\n${await printed}`);
      const seconds = stopwatch();
      const lengths = await pLimit(clients).map(steps[0], (group) => complete(url, group));
      return { seconds: seconds(), lengths: [lengths] };
    } finally {
      server.kill();
      await closed;
      if (verbose) process.stderr.write(await printed);
    }
  });
}
