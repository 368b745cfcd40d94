import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";
import { loadProblems } from "#dist/data/sources.js";

const root = mkdtempSync(join(tmpdir(), "rl-train-"));
after(() => rmSync(root, { recursive: true, force: true }));

export const newFolder = () => mkdtempSync(join(root, "case-"));

/** Writes a file into a new folder, and gives its path. */
export function fileWith(name, content) {
  const path = join(newFolder(), name);
  writeFileSync(path, content);
  return path;
}

export const jsonLines = (rows) => rows.map((row) => `${JSON.stringify(row)}\n`).join("");

/** Rows whose answers count up from `from`. */
export function numberedRows(count, from = 0) {
  return Array.from({ length: count }, (_, i) => ({
    question: `Say ${from + i}.`,
    answer: `Copy it.\n#### ${from + i}`,
  }));
}

export const numberedProblems = (count, from = 0) => loadProblems(numberedRows(count, from), "test");

/** For `assert.rejects`: an InputError of one line that matches. */
export function inputError(pattern) {
  return (error) => error.name === "InputError" && !error.message.includes("\n") && pattern.test(error.message);
}

/** Serves on a local port until the test ends, and gives the URL. */
export async function serve(t, handler) {
  const server = createServer(handler);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** Sets environment variables until the test ends. An empty value stands for none. */
export function setEnvironment(t, values) {
  const before = { ...process.env };
  Object.assign(process.env, values);
  t.after(() => {
    for (const name of Object.keys(values)) delete process.env[name];
    Object.assign(process.env, before);
  });
}
