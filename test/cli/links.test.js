/** The manual's links, and the pages that the code names, lead somewhere. */
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { PACKAGE_ROOT } from "#dist/support/package.js";

const read = (file) => readFileSync(join(PACKAGE_ROOT, file), "utf8");
const proseOf = (page) => read(page).replace(/^ *```[\s\S]*?^ *```/gm, "");

function filesIn(folder, pattern) {
  const names = readdirSync(join(PACKAGE_ROOT, folder), { recursive: true });
  return names.filter((name) => pattern.test(name) && !name.includes("node_modules")).map((name) => join(folder, name));
}

/** A page's headings, spelt as GitHub spells their anchors. */
function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

function isBroken({ file, anchor }) {
  return !existsSync(join(PACKAGE_ROOT, file)) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
}

function assertAllExist(links, atLeast) {
  const broken = links.filter(isBroken).map(({ source, text }) => `${source}: ${text}`);
  assert.deepEqual(broken, []);
  assert.ok(links.length >= atLeast);
}

test("every relative link in the Markdown files leads to a file, and to a heading if it names one", () => {
  const pages = ["README.md", "CHANGELOG.md", ...filesIn("docs", /\.md$/), ...filesIn("examples", /\.md$/)];
  const links = pages.flatMap((source) =>
    [...proseOf(source).matchAll(/\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]+))?\)/g)].map(([text, path, anchor]) => ({
      source,
      text,
      file: path ? join(dirname(source), path) : source,
      anchor,
    })),
  );
  assertAllExist(links, 100);
});

test("every page that a message or a comment names exists", () => {
  const folders = ["src", "native", "scripts", "bench", "configs", "examples"];
  const sources = folders.flatMap((folder) => filesIn(folder, /\.(ts|js|json|h|cpp|cuh?|sbatch|yaml)$/));
  const links = sources.flatMap((source) =>
    [...read(source).matchAll(/\b(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g)].map(([text, file, anchor]) => ({
      source,
      text,
      file,
      anchor,
    })),
  );
  assertAllExist(links, 5);
});
