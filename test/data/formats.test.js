import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import fc from "fast-check";
import { readDataFiles } from "#dist/data/formats/index.js";
import { loadProblems } from "#dist/tasks/load.js";
import { assertRefused } from "../helpers/refusals.js";
import { fileWith, jsonLines } from "../helpers/scratch.js";

const load = (content, name = "data.csv", options = {}) => loadProblems(fileWith(name, content), "train", options);
const rowsOf = async (...file) => (await load(...file)).map(({ row }) => row);
const fixture = (name) => fileURLToPath(new URL(`../fixtures/parquet/${name}.parquet`, import.meta.url));

const ROWS = [
  { question: "One, two;\nthree?", answer: "007" },
  { question: 'A 5" nail', answer: "2.5" },
];
const table = (d) => `question${d}answer\n"One, two;\nthree?"${d}007\n"A 5"" nail"${d}2.5\n`;

test("a table gives the same text cells however it was saved", async () => {
  for (const d of [",", ";", "\t", "|"]) {
    const text = table(d);
    for (const variant of [
      text,
      `\ufeff${text.replaceAll("\n", "\r\n")}`,
      text.replaceAll("\n", "\r").trim(),
      `sep=${d}\n${text}`,
      `\n${text.replace("007\n", `007\n\n \n${d}\n`)}${d}${d}\n`,
      `Questions, "March" 2024\n\n${text}`,
      `Question${d}\nExported${d}today\n${text}`,
      text.replace(`question${d}answer`, ` question ${d} answer`).replace(`${d}007`, `${d} 007`),
      text.replace(/(answer|007|2\.5)\n/g, `$1${d}${d}\n`),
      text.replace(/(007|2\.5)\n/g, `$1${d}\n`),
    ]) {
      for (const name of ["data.csv", "data.TSV"]) assert.deepEqual(await rowsOf(variant, name), ROWS, variant);
    }
  }
});

test("any quoted text comes back as it was, with the line that its row starts on", async () => {
  const cell = fc.string({ unit: fc.constantFrom(...'a1 ,;|\t"\né') });
  const property = fc.asyncProperty(fc.array(cell, { minLength: 1 }), fc.constantFrom(...",;\t|"), async (notes, d) => {
    const lines = notes.map((note) => `q${d}"${note.replaceAll('"', '""')}"${d}1\n`);
    const problems = await load(`question${d}note${d}answer\n${lines.join("")}`.replaceAll("\n", "\r\n"));
    assert.deepEqual(
      problems.map(({ row }) => row.note),
      notes,
    );
    assert.ok(problems.at(-1).origin.endsWith(` line ${lines.slice(0, -1).join("").split("\n").length + 1}`));
  });
  await fc.assert(property, { seed: 4, numRuns: 60 });
});

test("a lone column, an index column, bare quotes and the user's own column names are read", async () => {
  assert.deepEqual(await rowsOf("question\nWhy; or not?\n"), [{ question: "Why; or not?" }]);
  assert.deepEqual(await rowsOf(',question\n0,A 5" nail\n'), [{ "column 1": "0", question: 'A 5" nail' }]);
  const columns = { question: "Frage", answer: "Antwort" };
  assert.deepEqual(await rowsOf("Mai, 2024\nFrage;Antwort\na;1", "d.csv", { columns }), [{ Frage: "a", Antwort: "1" }]);
});

test("a broken table is refused with its line and cause", async () => {
  for (const [row, cause] of [
    ["a, b,5,x", "4 cells, but the header names 3"],
    ["a, b,5,", "4 cells, but the header names 3"],
    ["a", "1 cell, but the header names 3"],
    ['"a,1,x\nb,2,x', "a quote is never closed"],
    ['"a" b,1,x', "text follows a closing quote"],
    ['a "b",1,x', "a quote stands inside an unquoted cell"],
    ["Total,1,", "this looks like a row of totals"],
    ["question,answer,note", "the header is repeated"],
    [`a,1,${"x".repeat(1_000_001)}`, '"note" is over the limit of 1000000 characters'],
  ]) {
    const text = `Title\r\nquestion,answer,note\r\n"two\r\nlines",1,x\r\n\r\n${row}\r\n`;
    await assertRefused(() => load(text), new RegExp(`data.csv line 6: ${cause}`));
  }
  await assertRefused(() => load("question,answer, answer\na,1,2"), /line 1: two columns are named "answer"/);
  await assertRefused(() => load("a,b\nquestion,1\nc,2"), /line 2: no "question" field among \["a","b"\]/);
  await assertRefused(() => load("a,1\nb,2\nquestion,answer\nz,3"), /line 2: no "question" field/);
  for (const text of ["", "question,answer\n"]) await assertRefused(() => load(text), /has no rows/);
});

test("an answer that may have a decimal comma is never guessed", async () => {
  for (const answer of ["1.234", "1,234", "-3,5", "1.234,50 €", "1.234.567"]) {
    await assertRefused(() => load(`question;answer\na;1\nb;${answer}`), /line 3: the answer ".*" is ambiguous/);
  }
  await assertRefused(() => load("question\tanswer\na\t3,5"), /line 2: the answer "3,5" is ambiguous/);
  await assertRefused(() => load('question,answer\na,"3,5"\nb,1.234'), /line 3: the answer "1.234" is ambiguous/);
  const answers = async (text) => (await load(text)).map(({ answer }) => answer);
  assert.deepEqual(await answers("question;answer;price\na;1.2340;1,234\nb;0.125;3,5"), ["1.234", "0.125"]);
  assert.deepEqual(await answers('question,answer\na,"1,234"\nb,1.234'), ["1234", "1.234"]);
});

test("JSON gives the same rows in every layout, under either extension", async () => {
  const pretty = (value) => JSON.stringify(value, null, 2);
  for (const name of ["data.json", "data.jsonl"]) {
    for (const text of [JSON.stringify(ROWS), pretty(ROWS), pretty({ tags: ["a"], data: ROWS }), jsonLines(ROWS)]) {
      assert.deepEqual(await rowsOf(`\ufeff${text.replaceAll("\n", "\r\n")}`, name), ROWS);
    }
  }
  const chat = { messages: [{ role: "user", content: "Hi" }] };
  assert.deepEqual(await rowsOf(JSON.stringify(chat), "data.json"), [chat]);
  assert.deepEqual(await rowsOf(JSON.stringify({ rows: [chat] }), "data.json"), [chat]);
});

test("JSON that is not one list of rows is refused", async () => {
  for (const [text, pattern] of [
    [JSON.stringify({ train: ROWS, test: ROWS }), /several lists of rows: \["train","test"\]/],
    [JSON.stringify([ROWS[0], 1]), /data.json row 2: not a JSON object/],
    ['[\n{"question": "a"}\n{"question": "b"}]', /data.json line 3: not valid JSON/],
    ['[\n{"question": "a", "answer": NaN}]', /data.json line 2: not valid JSON .*"NaN"/],
    ["[".repeat(100_000), /data.json: not valid JSON/],
    [`${jsonLines(ROWS)}{"question"`, /data.json line 3: not valid JSON/],
    [`[{"question": "a", "deep": ${"[".repeat(99)}${"]".repeat(99)}}]`, /"deep" is over the limit of 64 levels/],
    [`[${"{},".repeat(1_000_000)}{}]`, /over the limit of 1000000 rows/],
  ]) {
    await assertRefused(() => load(text, "data.json"), pattern);
  }
});

test("Parquet is read in every usual compression, across row groups", async () => {
  const expected = [0, 1, 2, 3, 4].map((i) => ({ question: `Café ${i} + ${i}?`, answer: 2 * i }));
  for (const codec of ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]) {
    const problems = await loadProblems(fixture(codec), "train");
    assert.deepEqual(
      problems.map(({ row }) => row),
      expected,
    );
    assert.equal(problems[4].origin, `${fixture(codec)} row 5`);
  }
});

test("Parquet values become plain JSON values with no digit lost", async () => {
  const rows = (await loadProblems(fixture("types"), "train")).map(({ row }) => row);
  const columns = Object.fromEntries(Object.keys(rows[0]).map((name) => [name, rows.map((row) => row[name])]));
  assert.deepEqual(columns, {
    question: ["a", "b", "c"],
    long: [7, "-4611686018427387905", null],
    price: [-0.3, "12345678901234567890.12", null],
    single: [0.1, null, null],
    double: [2.5, "Infinity", null],
    day: ["2024-02-29", "1969-12-31", null],
    moment: ["2024-02-29T01:02:03.000Z", null, null],
    bytes: ["text", "/wA=", null],
    flag: [true, false, null],
    turns: [
      [
        { role: "user", content: "Hi" },
        { role: "assistant", content: null },
      ],
      [],
      null,
    ],
    nested: [{ ids: [1, 2], price: 1.5 }, { ids: null, price: null }, null],
  });
});

test("a Parquet file that is cut short or decodes to too much is refused", async () => {
  const cut = readFileSync(fixture("snappy")).subarray(0, 500);
  for (const bytes of [cut, ""]) await assertRefused(() => load(bytes, "d.parquet"), /not a readable Parquet file/);
  await assertRefused(() => loadProblems(fixture("gone"), "train"), /gone.parquet does not exist/);
  await assertRefused(() => loadProblems(fixture("many-rows"), "train"), /over the limit of 1000000 rows/);
  for (const name of ["large", "repeated"]) {
    await assertRefused(() => loadProblems(fixture(name), "train"), /once decoded, has 300.0 MiB, over the limit/);
  }
});

test("a file that is read in pieces gives the same rows wherever a piece ends", async () => {
  const tricky = (i) => `${"é".repeat(i % 7)}"],\\{${i},\n日`;
  const rows = Array.from({ length: 6000 }, (_, i) => ({ question: tricky(i), answer: `a${i}` }));
  const cell = (text) => `"${text.replaceAll('"', '""').replaceAll("\n", "\r\n")}"`;
  const files = {
    "a.json": JSON.stringify(rows, null, 1),
    "a.jsonl": rows.map((row) => `${JSON.stringify(row)}\r\n`).join(""),
    "a.csv": `question,answer\r\n${rows.map((row) => `${Object.values(row).map(cell)}\r\n`).join("")}`,
  };
  const rowsIn = (name, text) => readDataFiles([{ path: fileWith(name, text), name, isColumnName: () => false }], name);
  for (const [name, text] of Object.entries(files))
    assert.deepEqual(
      (await rowsIn(name, text)).map(({ row }) => row),
      rows,
      name,
    );
  assert.equal((await rowsIn("a.jsonl", files["a.jsonl"])).at(-1).origin, "a.jsonl line 6000");
  await assert.rejects(rowsIn("a.json", files["a.json"].replace(/\s*\]$/, ",]")), /a\.json line \d+: not valid JSON/);
});
