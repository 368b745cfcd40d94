import assert from "node:assert/strict";

/** For `assert.throws` and `assert.rejects`: an InputError of one line that matches `pattern`. */
export function inputError(pattern) {
  return (error) => {
    assert.equal(error.name, "InputError", error.stack);
    assert.match(error.message, pattern);
    assert.doesNotMatch(error.message, /[\r\n]/);
    return true;
  };
}

/** `action` must throw, or reject with, such an error. */
export const assertRefused = (action, pattern) => assert.rejects(async () => action(), inputError(pattern));
