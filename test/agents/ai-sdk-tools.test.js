/** The AI SDK's tools in the built-in loop, against what the SDK's own loop sends to a server. */
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";
import { listenForKeys } from "#dist/chat/openai/server/app.js";
import { openTools, train } from "#dist/index.js";
import { assertRefused } from "../helpers/refusals.js";
import { tinyRunConfig } from "../helpers/runs.js";
import { tools } from "./ai-sdk-tools.js";

const MODULE = fileURLToPath(new URL("ai-sdk-tools.js", import.meta.url));
const CALLS = { weather: { city: "Oslo" }, old: { n: 2 }, plain: { word: "a" }, slow: {}, brief: {}, silent: {} };

test("the model is told of each tool, and given each result, as by the SDK's own loop", async (t) => {
  const asks = [];
  const answer = async (ask) => {
    const made = Object.entries(CALLS).map(([name, given]) => ({ id: name, name, arguments: JSON.stringify(given) }));
    const calls = asks.push(ask) === 1 ? made : [];
    return { replies: [{ text: "Done", calls, finishReason: "stop" }], promptTokens: 1, replyTokens: 1 };
  };
  const answerer = { name: "m", answer };
  const { baseURL, close } = await listenForKeys(() => answerer);
  t.after(close);
  await generateText({
    model: createOpenAI({ baseURL, apiKey: "k" })("m"),
    prompt: "Go",
    tools,
    stopWhen: stepCountIs(2),
  });
  const results = asks[1].messages.filter(({ role }) => role === "tool");
  assert.equal(results.length, Object.keys(CALLS).length);

  for (const given of [tools, [MODULE]]) {
    const opened = await openTools({ tools: given });
    t.after(opened.close);
    assert.equal(JSON.stringify(opened.specs), JSON.stringify(asks[0].tools));
    for (const { name, content } of results)
      assert.deepEqual(await opened.call(name, CALLS[name]), { text: content, isError: false }, name);
    for (const [name, key] of [
      ["weather", "city"],
      ["old", "n"],
    ]) {
      const { text, hasWrongArguments } = await opened.call(name, { [key]: null });
      assert.ok(hasWrongArguments && text.startsWith(`wrong arguments. ${key}: `), text);
    }
    assert.deepEqual(await opened.call("weather", { city: "Atlantis" }), { text: "No such city.", isError: true });
  }
});

test("a tool that cannot be run unattended is refused", async () => {
  const inputSchema = z.object({});
  const execute = () => "";
  for (const [given, reason] of [
    [{ ask: tool({ inputSchema }) }, /ask has no execute/],
    [{ pay: tool({ inputSchema, execute, needsApproval: true }) }, /pay has needsApproval/],
    [{ early: { parameters: inputSchema, execute } }, /early has no inputSchema/],
    [{ "two words": tool({ inputSchema, execute }) }, /"two words" is not/],
    [[tools, tools], /two tools are called "weather"/],
  ])
    await assertRefused(() => openTools({ tools: given }), reason);
});

test("a run takes them beside other tools, and stores their names", async () => {
  const config = tinyRunConfig({ tools: ["calculator", { plain: tools.plain }], threads: 1 });
  await train(config, { stages: ["prepare"] });
  const stored = JSON.parse(readFileSync(join(config.output_dir, "config.json"), "utf8"));
  assert.match(stored.tools.join(), /^calculator,plain /);
});
