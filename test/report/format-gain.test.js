import assert from "node:assert/strict";
import { test } from "node:test";
import { formatGainNotes } from "#dist/report/scores.js";

const scored = (name, accuracy, lenient_accuracy) => [name, { accuracy, lenient_accuracy }];

test("a gain is called format where most of it is gone by the lenient reading", () => {
  const notes = formatGainNotes([scored("base", 0.25, 0.5), scored("SFT", 0.45, 0.45), scored("GRPO", 0.9, 0.9)]);
  assert.equal(notes.length, 1);
  assert.match(notes[0], /^The gain of SFT over base is mostly format: \+20\.0 points, but -5\.0 /);
  assert.deepEqual(formatGainNotes([scored("base", 0.25), scored("SFT", 0.9)]), []);
});
