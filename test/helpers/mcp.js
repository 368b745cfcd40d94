/** `rl-train mcp` in a folder of its own, driven by the official client. */
import assert from "node:assert/strict";
import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { EXECUTABLE, tinyModelFolder, tinyProject } from "./runs.js";
import { jsonLines, scratchFolder } from "./scratch.js";

/** A folder with a tiny model, data, `job.json` with built-in rewards, and `stored.jsonl` with 4 of 6 right answers. */
export function servedProject() {
  const dir = tinyProject({ model: { base_model: "model" }, rewards: [{ type: "closeness" }], threads: 1 });
  cpSync(tinyModelFolder, join(dir, "model"), { recursive: true });
  const completions = [102, 103, 104, 105, 7].map((n) => `Final Answer: ${n}`).concat("No idea.");
  writeFileSync(join(dir, "stored.jsonl"), jsonLines(completions.map((completion) => ({ completion }))));
  return dir;
}

/** No server of a test can reach the hub or W&B. */
export const offline = () => ({ ...process.env, HF_HUB_OFFLINE: "1", HF_HOME: scratchFolder(), WANDB_MODE: "offline" });

export async function connect(dir, ...flags) {
  const client = new Client({ name: "test", version: "1" });
  const args = [EXECUTABLE, "mcp", dir, ...flags];
  await client.connect(new StdioClientTransport({ command: process.execPath, args, env: offline(), stderr: "ignore" }));
  const answer = (name, input, options) => client.callTool({ name, arguments: input }, undefined, options);
  return {
    client,
    answer,
    /** The result of a call that must succeed. */
    async call(...request) {
      const { isError, content, structuredContent } = await answer(...request);
      assert.ok(!isError, content[0].text);
      assert.deepEqual(JSON.parse(content[0].text), structuredContent);
      return structuredContent;
    },
    /** The call must fail with a message that matches `pattern`, which is returned. */
    async refuses(name, input, pattern) {
      const { isError, content } = await answer(name, input);
      assert.ok(isError, `${name} accepted ${JSON.stringify(input)}`);
      assert.match(content[0].text, pattern);
      return content[0].text;
    },
  };
}
