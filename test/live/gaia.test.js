import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomInt } from "node:crypto";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { gaiaMatch } from "#dist/tasks/gaia/match.js";
import { installed, pythonPath, runInstaller } from "./setup.js";

const VERSION = "0.26.0";
const CASES = 20_000;

function officialVerdicts(pairs) {
  const wanted = `inspect-evals==${VERSION}`;
  const folder = installed("inspect-evals", wanted, (prefix) =>
    runInstaller(pythonPath(), ["-m", "pip", "download", "--quiet", "--no-deps", "--dest", prefix, wanted]),
  );
  const script = fileURLToPath(new URL("gaia_scorer.py", import.meta.url));
  const wheel = join(folder, `inspect_evals-${VERSION}-py3-none-any.whl`);
  return JSON.parse(execFileSync(pythonPath(), [script, wheel], { input: JSON.stringify(pairs) }));
}

const NUMBERS = "0 -0 7 +7 007 1.5 1.50 .5 5. 1e3 1E-3 1000 1,000 1_000 0x10 1e999 9007199254740993 inf -Infinity nan";
const WORDS = "the a Paris sea-gull St. o'clock İ ı ß ẞ Σ ΟΔΟΣ é e\u0301 北京 ４２ ٣ 𝟡 ² ½ 🙂";
const SPACES = " \t\n\r\v\x1c\x1f\x85\xa0\u180e\u2003\u200b\u2028\u3000\ufeff";
const mark = fc.constantFrom(...SPACES, ..." ,,;$$%%..__e-+€“”—，；", ...String.raw`!"#&'()*/:<=>?@[\]^{|}~`, "`");
const item = fc.oneof(
  fc.constantFrom(...NUMBERS.split(" ")),
  fc.constantFrom(...WORDS.split(" ")),
  fc.double().map(String),
  fc.array(fc.oneof(mark, fc.constantFrom(...WORDS.split(" "), ..."0123456789"))).map((parts) => parts.join("")),
);
const separator = fc.constantFrom(", ", ",", "; ", " ");
const list = fc.tuple(fc.array(item, { minLength: 2, maxLength: 3 }), separator).map(([all, by]) => all.join(by));
const expected = fc.oneof(item, item, list);

/** Changes of the kind that turn a right answer into a nearly right one. */
const change = fc.oneof(
  fc.tuple(fc.nat(), mark).map(([n, added]) => (text) => {
    const characters = [...text];
    return characters.toSpliced(n % (characters.length + 1), 0, added).join("");
  }),
  fc.nat().map((n) => (text) => [...text].toSpliced(n % (text.length + 1), 1).join("")),
  fc.constantFrom(
    (text) => text.toUpperCase(),
    (text) => text.toLowerCase(),
    (text) => text.split(",").reverse().join(";"),
    (text) => `$${text}.0`,
    (text) => String(Number(text)),
  ),
);
const nearPair = fc
  .tuple(expected, fc.oneof(fc.tuple(change), fc.tuple(change), fc.tuple(change, change, change)))
  .map(([wanted, changes]) => [changes.reduce((text, apply) => apply(text), wanted), wanted]);

const pair = fc.oneof({ arbitrary: nearPair, weight: 9 }, fc.tuple(expected, expected));

test("the GAIA match agrees with the official scorer", (t) => {
  const seed = Number(process.env.RL_TRAIN_TEST_SEED ?? randomInt(2 ** 31));
  const pairs = fc.sample(pair, { seed, numRuns: CASES });
  const verdicts = officialVerdicts(pairs);
  const right = verdicts.filter(Boolean).length;
  t.diagnostic(`Seed ${seed}: ${right} of ${CASES} are right.`);
  assert.ok(right > CASES / 4 && right < (3 * CASES) / 4);
  assert.deepEqual(pairs.filter(([answer, wanted], i) => gaiaMatch(answer, wanted) !== verdicts[i]).slice(0, 10), []);
});
