import assert from "node:assert/strict";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { programFor } from "#dist/cli/program.js";
import { loadConfig, train } from "#dist/index.js";
import { flagName } from "#dist/support/flags.js";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { command, option, setting, writeMessagesFor } from "#dist/support/wording.js";
import { cli, tinyProject } from "../helpers/runs.js";

const program = await programFor(undefined, {});
const FLAGS = new Set([program, ...program.commands].flatMap(({ options }) => options.map(({ long }) => long)));

/** The library's code, without its comments. Pages are left out, as people read those wherever they were written. */
const SOURCES = readdirSync(join(PACKAGE_ROOT, "src"), { recursive: true })
  .filter((path) => path.endsWith(".ts") && !/^cli\/|\/page\/|\/(style|wording|adapter-card)\.ts$/.test(path))
  .map((path) => {
    const text = readFileSync(join(PACKAGE_ROOT, "src", path), "utf8");
    return { path, code: text.replace(/^\s*(\/\/|\/?\*).*/gm, "") };
  });
const EITHER = /\beither\(\s*(["`]).*?\1,\s*(["`])(?<onCommandLine>.*?)\2/g;
const OTHER_PROGRAMS = /.*\b(llama-server|ollama|cmake|npm|pip)\b.*/g;
const flagsIn = (text) => text.match(/(?<![\w(-])--[a-z][a-z-]*/g) ?? [];

test("the library spells a flag only through support/wording.ts", () => {
  const spelt = SOURCES.flatMap(({ path, code }) =>
    flagsIn(code.replace(EITHER, "").replace(OTHER_PROGRAMS, ""))
      .filter((flag) => FLAGS.has(flag) && flag !== "--version")
      .map((flag) => `${path}: ${flag}`),
  );
  assert.deepEqual(spelt, []);
});

test("every flag and command that a message names exists", async () => {
  const all = (pattern) => SOURCES.flatMap(({ code }) => [...code.matchAll(pattern)]);
  const flags = [
    ...all(/(?<![\w.])option\("(\w+)"/g).map(([, key]) => `--${flagName(key)}`),
    ...all(EITHER).flatMap(({ groups }) => flagsIn(groups.onCommandLine)),
  ];
  assert.ok(flags.length > 30);
  assert.deepEqual(
    flags.filter((flag) => !FLAGS.has(flag)),
    [],
  );
  const library = await import("#dist/index.js");
  for (const [call, name, inCode = name] of all(/(?<![\w.])command\("(\w+)"(?:, "(\w+)")?\)/g))
    assert.ok(inCode in library && program.commands.some((each) => each.name() === name), call);
});

test("options, settings and commands are written as each reader would type them", (t) => {
  const all = () => [
    option("stageA"),
    option("resume", true),
    option("stages", ["prepare", "sft"]),
    option("key_env", null),
    setting("output_dir", "DIR"),
    command("export", "exportRun"),
  ];
  assert.equal(
    all().join(" | "),
    'the option stageA | resume: true | stages: ["prepare","sft"] | key_env: null | output_dir: DIR | exportRun()',
  );
  writeMessagesFor("command line");
  t.after(() => writeMessagesFor("code"));
  assert.equal(
    all().join(" | "),
    "--stage-a | --resume | --stages prepare,sft | --key-env none | --set output_dir=DIR | rl-train export",
  );
});

test("one refusal names a key to a program, and a flag to the command line", async () => {
  const cwd = tinyProject();
  writeFileSync(join(cwd, "run"), "");
  await assert.rejects(train(await loadConfig(join(cwd, "job.json"))), /For a new run, use output_dir: DIR\.$/);
  const { stderr } = await cli(["--config", "job.json"], { cwd });
  assert.match(stderr, /For a new run, use --set output_dir=DIR\.\n$/);
});
