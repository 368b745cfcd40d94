import assert from "node:assert/strict";
import { mkdirSync, realpathSync, symlinkSync } from "node:fs";
import { join, resolve } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { configJsonSchema } from "#dist/run/config/config.js";
import { parseConfig } from "#dist/run/config/file.js";
import { ALLOWED, checkAllowed, REFUSED } from "#dist/serve/mcp/allowed.js";
import { checkPath } from "#dist/serve/mcp/folder.js";
import { inputError } from "../helpers/refusals.js";
import { scratchFolder } from "../helpers/scratch.js";

const dir = scratchFolder();
process.chdir(dir);

/** Each form that a value of a config can take, with its key. */
function formsOf(schema, key) {
  const below = (inner, name) => formsOf(inner, key ? `${key}.${name}` : name);
  const options = schema.anyOf ?? schema.oneOf;
  if (options) return options.flatMap((option) => formsOf(option, key));
  if (schema.properties) return Object.entries(schema.properties).flatMap(([name, inner]) => below(inner, name));
  return schema.items && ALLOWED[key] !== "data" ? below(schema.items, "*") : [{ key, schema }];
}

const forms = formsOf(configJsonSchema(), "");
const isUnder = (key, listed) => key === listed || key.startsWith(`${listed}.`);
const isRefused = (key) => Object.keys(REFUSED).some((listed) => isUnder(key, listed));

test("every key of the schema is in exactly one list", () => {
  const unsorted = forms.filter(({ key }) => key in ALLOWED === isRefused(key)).map(({ key }) => key);
  const advice = "Decide whether each can name code, a command, an address or a path: see src/serve/mcp/allowed.ts";
  assert.deepEqual(unsorted, [], `${unsorted.join(", ")}. ${advice}`);
  const listed = [...Object.keys(ALLOWED), ...Object.keys(REFUSED)];
  assert.deepEqual(
    listed.filter((each) => !forms.some(({ key }) => isUnder(key, each))),
    [],
  );
});

test("no key that is listed as plain takes free text or an object", () => {
  const isPlain = ({ type, enum: choices }) =>
    choices || [type].flat().every((each) => ["number", "integer", "boolean", "null"].includes(each));
  assert.deepEqual(
    forms.filter(({ key, schema }) => ALLOWED[key] === "plain" && !isPlain(schema)),
    [],
  );
});

test("a key or a form that is added later is refused until it is listed", () => {
  const config = parseConfig({ model: { base_model: "owner/name" } });
  checkAllowed(config);
  for (const [changes, name] of [
    [{ upload: { to: ["hub"] } }, /^upload\.to\.0 /],
    [{ upload: {} }, /^upload /],
    [{ upload: null }, /^upload /],
    [{ constructor: 1 }, /^constructor /],
    [{ eval: { ...config.eval, judge: "a" } }, /^eval\.judge /],
    [{ seed: { module: "a.js" } }, /^seed\.module /],
    [{ rewards: [{ type: "judge" }] }, /^rewards\.0\.type /],
    [{ rewards: [{ type: "accuracy", url: "a" }] }, /^rewards\.0\.url /],
    [{ tools: ["shell"] }, /^tools\.0 /],
  ]) {
    assert.throws(() => checkAllowed({ ...config, ...changes }), inputError(name));
  }
});

test("every allowed choice passes, with the defaults that it brings", () => {
  for (const loss of ALLOWED["grpo.loss"]) {
    const rewards = ALLOWED["rewards.*.type"].map((type) => ({ type, ...(type === "length" && { max: 9 }) }));
    const config = {
      model: { base_model: "a" },
      grpo: { loss },
      rewards,
      tools: ALLOWED["tools.*"],
      export: { formats: ALLOWED["export.formats.*"] },
    };
    assert.doesNotThrow(() => checkAllowed(parseConfig(config)));
  }
});

test("a folder that is made at an accepted path is inside, as the system and as resolve read that path", () => {
  const outside = scratchFolder();
  mkdirSync(join(dir, "a/a"), { recursive: true });
  mkdirSync(join(outside, "a"));
  for (const folder of [dir, join(dir, "a"), outside]) {
    const targets = { in: join(dir, "a/a"), out: join(outside, "a"), broken: join(outside, "absent"), top: dir };
    for (const [name, target] of Object.entries(targets)) symlinkSync(target, join(folder, name));
  }
  const names = fc.array(fc.constantFrom("a", "new", "..", "..a", ".", "", "in", "out", "broken", "top"), {
    maxLength: 5,
  });
  const verdicts = { accepted: 0, refused: 0 };
  const property = fc.property(fc.constantFrom(".", dir, outside), names, (start, rest) => {
    const path = [start, ...rest].join("/");
    try {
      checkPath(path, "path");
    } catch (error) {
      verdicts.refused++;
      return inputError(/^path /)(error);
    }
    verdicts.accepted++;
    mkdirSync(path, { recursive: true });
    return [path, resolve(path)].every((each) => `${realpathSync.native(each)}/`.startsWith(`${dir}/`));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
  assert.ok(verdicts.accepted > 100 && verdicts.refused > 100, JSON.stringify(verdicts));
});
