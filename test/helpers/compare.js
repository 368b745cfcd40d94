import assert from "node:assert/strict";

function differences(actual, expected) {
  assert.equal(actual.length, expected.length, "the lists differ in length");
  assert.ok(expected.length > 0, "there is nothing to compare");
  return Array.from(expected, (value, i) => actual[i] - value);
}

const norm = (values) => Math.sqrt(values.reduce((total, value) => total + value * value, 0));

/** The largest absolute difference between two lists. It is NaN if either holds NaN. */
export function largestError(actual, expected) {
  return differences(actual, expected).reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
}

/** The root mean square of the differences. */
export function rmsError(actual, expected) {
  return norm(differences(actual, expected)) / Math.sqrt(expected.length);
}

/** The norm of the difference, over the norm of `expected`. */
export function relativeError(actual, expected) {
  return norm(differences(actual, expected)) / norm(Array.from(expected));
}

/** Fails on NaN too. */
export function assertAtMost(error, bound, what) {
  assert.ok(error <= bound, `${what} is ${error}, above ${bound}`);
}
