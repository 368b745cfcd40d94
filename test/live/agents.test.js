/** Agents in the frameworks that people use, at their default settings, as rollouts. */
import assert from "node:assert/strict";
import { test } from "node:test";
import { call } from "../helpers/episodes.js";
import { player, scriptedTokens, trainedTexts } from "../helpers/rollouts.js";
import { CLIENTS } from "./agent-clients.js";

const END = "<|im_end|>";
const CALLS = `<think>\nhm\n</think>\n\nLet me see.\n${call("t")}\n${call("t")}`;

function script(prompt) {
  const results = prompt.split("<tool_response>").length - 1;
  return /sub (\d)/.exec(prompt)?.[1] ?? { 0: CALLS, 2: call("t"), 3: " 7\n" }[results];
}

/** Keeps the clients from every other address until the test ends, and gives the bodies of their requests. */
function onlyLoopback(t) {
  const [send, bodies] = [fetch, []];
  t.mock.method(globalThis, "fetch", (url, init) => {
    assert.equal(new URL(url).hostname, "127.0.0.1");
    bodies.push(init.body);
    return send(url, init);
  });
  return bodies;
}

const WAYS = [...Object.keys(CLIENTS).map((name) => [name]), ["AI SDK", "chat"]];
for (const [name, api] of WAYS) {
  for (const stream of [false, true]) {
    test(`${name}${api ? ", chat" : ""}${stream ? ", streaming" : ""}: a tool loop is one sequence, and each sub-agent another`, async (t) => {
      const bodies = onlyLoopback(t);
      const play = await player(t, ({ llm }) => {
        let count = 0;
        const tool = async (ask) => (await Promise.all([ask(`sub ${++count}`), ask(`sub ${++count}`)])).join();
        return CLIENTS[name](llm, "Q", { tool, stream, api });
      });
      const reply = await play(scriptedTokens(script, { thinking: true }));
      assert.equal(reply.transcript.ending, "done", JSON.stringify(reply.transcript));
      const [main, ...others] = trainedTexts(reply);
      assert.equal(main, [CALLS, call("t"), " 7\n", ""].join(END));
      assert.deepEqual(
        others.sort(),
        ["1", "2", "3", "4", "5", "6"].map((text) => text + END),
      );
      assert.deepEqual([reply.text.trim(), reply.transcript.model_calls], ["7", 9]);
      assert.equal(JSON.parse(bodies[0]).stream ?? false, stream);
    });
  }
}
