import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";
import { programFor } from "#dist/cli/program.js";

const program = await programFor(undefined, {});
const commands = [program, ...program.commands];
const flagsOf = (command) => command.options.map(({ long }) => long);
const named = (name) => commands.find((command) => command.name() === name);

const DEVICE = ["--device", "--precision", "--threads", "--memory-budget"];
/** These run no model. Any new command is taken to run one until it is listed. */
const WITHOUT_MODEL = ["init", "doctor", "fetch", "analyze", "compare", "report", "export", "review"];

test("every command has --json, and each that runs a model has the same options for its device", () => {
  const spelt = (command, flag) => {
    const { flags, description, argChoices } = command.options.find(({ long }) => long === flag) ?? {};
    return { flags, description, argChoices };
  };
  for (const command of commands) {
    const name = command.name();
    assert.ok(flagsOf(command).includes("--json"), name);
    for (const { long, description } of command.options) assert.match(description, /\w/, `${name} ${long}`);
    if (WITHOUT_MODEL.includes(name)) continue;
    for (const flag of DEVICE) assert.deepEqual(spelt(command, flag), spelt(program, flag), `${name} ${flag}`);
  }
});

test("every option that the docs give a command exists", () => {
  const docs = new URL("../../docs/", import.meta.url);
  const pages = [
    "../README.md",
    "../examples/README.md",
    ...readdirSync(docs, { recursive: true }).filter((name) => name.endsWith(".md")),
  ];
  let count = 0;
  for (const page of pages) {
    const text = readFileSync(new URL(page, docs), "utf8").replaceAll("\\\n", " ");
    for (const [line, word] of text.matchAll(/\brl-train ([a-z]+|(?=--))[^\n`#&|]*/g)) {
      const command = word ? named(word) : program;
      for (const [flag] of command ? line.matchAll(/(?<=[\s[])--[a-z-]+/g) : []) {
        assert.ok([...flagsOf(command), "--help"].includes(flag), `${page}: ${line}`);
        count++;
      }
    }
  }
  assert.ok(count > 50);
});

test("a command that is named is the only one loaded, and gets its options under their settings' keys", async () => {
  const [serve, ...others] = (await programFor("serve", {})).commands;
  serve.parseOptions("--model m --no-thinking --allow-host a --allow-host b --max-queue 0".split(" "));
  assert.deepEqual(serve.opts(), { model: "m", thinking: false, allow_hosts: ["a", "b"], max_queue: 0 });
  assert.deepEqual(others, []);
});
