import { loadProblems } from "#dist/tasks/load.js";

/** Rows whose answers count up from `from`. */
export function numberedRows(count, from = 0) {
  return Array.from({ length: count }, (_, i) => ({
    question: `Say ${from + i}.`,
    answer: `Copy it.\n#### ${from + i}`,
  }));
}

export const numberedProblems = (count, from = 0) => loadProblems(numberedRows(count, from), "test");

/** Sets environment variables until the test ends. An empty value stands for none. */
export function setEnvironment(t, values) {
  const before = { ...process.env };
  Object.assign(process.env, values);
  t.after(() => {
    for (const name of Object.keys(values)) delete process.env[name];
    Object.assign(process.env, before);
  });
}
