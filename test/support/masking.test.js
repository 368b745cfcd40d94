import assert from "node:assert/strict";
import { test } from "node:test";
import { briefly } from "#dist/support/errors.js";
import { hideKeys, keysIn, mask, maskError, masked } from "#dist/support/masking.js";

test("keys are found by their name, their form or their place", () => {
  const random = "a8f3k2m9q1z7x4c6v5b0n3";
  for (const [name, value, ...keys] of [
    ["apiKey", "plainwords", "plainwords"],
    ["GITHUB_PAT", "abc-def-123", "abc-def-123"],
    ["password", "hunter2", "hunter2"],
    ["token", "supersecretvalue", "supersecretvalue"],
    ["Authorization", "Bearer abc.def.123", "abc.def.123"],
    ["shop", `sk-${random}`, `sk-${random}`],
    ["shop", random, random],
    ["url", "postgres://me:p%40ss@db:5432/shop", "p%40ss"],
    ["url", "https://a.example/mcp?api-version=2024-02-15-preview&apiKey=abc123&page=2", "abc123"],
    ["url", "https://a.example/mcp?code=Zm9v-YmFy_YmF6-cXV4", "Zm9v-YmFy_YmF6-cXV4"],
    ["args", "--access-token=abc-123-def", "abc-123-def"],
    ["args", "Authorization: Bearer abc-123-def", "abc-123-def"],
    ["db", "host=db password=abc-123-def user=me", "abc-123-def"],
    ["db", "Server=db;Password=abc-123-def;", "abc-123-def"],
    ["answer_key", "solution"],
    ["key", "expected_output"],
    ["stop_token", "Final Answer:"],
    ["stop_token", "<|endoftext|>"],
    ["max_tokens", "512"],
    ["key_env", "SHOP_API_KEY"],
    ["model", "Qwen/Qwen3-235B-A22B-Instruct-2507"],
    ["args", `/data/${random}/server.js`],
    ["Authorization", `Bearer \${SHOP_KEY}`],
  ])
    assert.deepEqual([...new Set(keysIn(name, value))], keys, `${name}: ${value}`);
});

test("the environment's keys and those that were met are masked, however they are spelt", () => {
  Object.assign(process.env, {
    SHOP_API_KEY: 'a/b"c+12345',
    SHOP_URL: "redis://:open-sesame@db",
    SHOP_DIR: "warehouse",
  });
  hideKeys(["12345678", "short"]);
  assert.equal(mask('a/b"c+12345 a%2Fb%22c%2B12345 a/b\\"c+12345 open-sesame'), "[key] [key] [key] [key]");
  assert.equal(mask("a short warehouse"), "a short warehouse");
  assert.deepEqual(masked({ count: 12345678, texts: ["is 12345678"] }), { count: 12345678, texts: ["is [key]"] });
  const error = maskError(new RangeError("bad 12345678", { cause: new Error("open-sesame") }));
  assert.deepEqual([error.name, error.message, error.cause.message], ["RangeError", "bad [key]", "[key]"]);
  assert.doesNotMatch(error.stack, /12345678/);
  assert.equal(briefly(`${"word ".repeat(58)}a-key-not-known-here`), "word ".repeat(58));
});
