import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { test } from "node:test";
import { stripVTControlCharacters } from "node:util";
import { Display } from "#dist/cli/display.js";

process.env.TERM = "xterm";

/** What a display writes when a step takes 20 seconds of a mocked clock. */
function shown(t, isTTY, act) {
  let now = 0;
  t.mock.method(performance, "now", () => now);
  const stream = Object.assign(new PassThrough(), { isTTY, columns: 100 });
  const display = new Display(stream);
  act(display, (done) => {
    now = done * 20_000;
    display.progress({ label: "SFT", done, total: 10, unit: "steps" });
  });
  return String(stream.read());
}

test("a terminal gets a bar with the rate and the time left, which stays below messages", (t) => {
  const text = shown(t, true, (display, step) => {
    step(0);
    step(5);
    display.info("hello");
  });
  assert.match(stripVTControlCharacters(text), /hello\nSFT █{8}░{8} 5\/10 steps, 20\.0 s each, 1 min 40 s left$/);
});

test("anything else gets plain lines", (t) => {
  const text = shown(t, false, (_, step) => [0, 5, 10].map(step));
  assert.equal(text, "SFT: 5/10 steps, 20.0 s each, 1 min 40 s left\nSFT: 10/10 steps, 20.0 s each, in 3 min 20 s\n");
});

test("a message cannot steer the terminal", (t) => {
  assert.equal(
    shown(t, true, (display) => display.warn("a\u001b[2Jb")),
    "warning: a\uFFFD[2Jb\n",
  );
});
