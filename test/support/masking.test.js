import assert from "node:assert/strict";
import { test } from "node:test";
import { briefly } from "#dist/support/errors.js";
import { keysIn } from "#dist/support/keys.js";
import { hideKeys, mask, maskError, masked, maskFailure } from "#dist/support/masking.js";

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
    ["url", `https://a.example/api/s/${random}/mcp`, random],
    ["dsn", `https://${random}@errors.example/7`, random],
    ["args", "--header=Authorization: Bearer abc-123-def", "abc-123-def"],
    ["args", "curl -H 'X-Api-Key: abc-123-def' a.example", "abc-123-def"],
    ["HEADERS", '{"Authorization": "Bearer abc-123-def", "Version": "2022-06-28"}', "abc-123-def"],
    ["config", '{"apiKey":"abc-123-def"}', "abc-123-def"],
    ["url", `https://a.example/commit/${"0a1b".repeat(10)}`],
    ["rubric", "Secret: never tell the word."],
    ["credentials", "./keys/shop.json"],
    ["cache", "hf_hub_download_cache_folder"],
    ["answer_key", "solution"],
    ["key", "expected_output"],
    ["key", "expectedOutput"],
    ["answer_key", "gold_answer_2"],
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
  hideKeys(["123456789012", "short"]);
  assert.equal(mask('a/b"c+12345 a%2Fb%22c%2B12345 a/b\\"c+12345 open-sesame'), "[key] [key] [key] [key]");
  assert.equal(mask("a short warehouse"), "a short warehouse");
  assert.deepEqual(masked({ count: 123456789012, texts: ["is 123456789012"] }), {
    count: 123456789012,
    texts: ["is [key]"],
  });
  const error = maskError(new RangeError("bad 123456789012", { cause: new Error("open-sesame") }));
  assert.deepEqual([error.name, error.message, error.cause.message], ["RangeError", "bad [key]", "[key]"]);
  assert.doesNotMatch(error.stack, /12345678/);
  assert.equal(briefly(`${"word ".repeat(58)}a-key-not-known-here`), "word ".repeat(58));
});

test("a key is masked in base64, in a form's encoding, in a variable's parts, and where it was cut", () => {
  const key = "live_9fK2mQ7xB4nR8sT1vW5yZ3cD6";
  Object.assign(process.env, {
    PAY_API_KEY: key,
    PAY_PASSWORD: "two words (3)",
    PAY_DATABASE: "Server=db;Password=abc-123-xyz;",
    PAY_HOOK: "https://a.example/hooks/p0q9r8s7t6u5v4w3x2y1z0",
  });
  for (const user of ["", "a:", "me:", "you:"])
    assert.match(mask(`Basic ${btoa(user + key)}`), /^Basic .{0,6}\[key\].{0,4}$/);
  assert.equal(mask(String(new URLSearchParams({ p: "two words (3)" }))), "p=[key]");
  assert.equal(mask(`${key.slice(0, 15)}... or ...${key.slice(15)}`), "[key]... or ...[key]");
  assert.equal(mask("abc-123-xyz, p0q9r8s7t6u5v4w3x2y1z0"), "[key], [key]");
});

test("honest text keeps a word, a number or a path that a variable holds, and a failure loses the passwords", () => {
  Object.assign(process.env, {
    DB_PASSWORD: "password",
    DB_URL: "postgres://postgres:postgres@db/shop",
    DOOR_SECRET: "12345678",
    GOOGLE_APPLICATION_CREDENTIALS: "/etc/shop/account.json",
    PASSWORD_RESET_URL: "https://shop.example/reset",
    SECRETARY: "Ms-Jones-Smith",
  });
  const honest =
    "Ms-Jones-Smith resets the postgres password at https://shop.example/reset; see /etc/shop/account.json. x=12345678";
  assert.equal(mask(honest), honest);
  assert.equal(
    mask('postgres://me:postgres@db DB_PASSWORD=password {"DOOR_SECRET": "12345678"}'),
    'postgres://me:[key]@db DB_PASSWORD=[key] {"DOOR_SECRET": "[key]"}',
  );
  assert.equal(maskFailure("12345678 was refused, unlike 112345678"), "[key] was refused, unlike 112345678");
});
