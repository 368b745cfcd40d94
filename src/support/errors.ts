import { maskFailure } from "./masking.js";

/** Something the user gave is wrong. The message is one line: what, where, and what to do. The CLI exits with 2. */
export class InputError extends Error {
  override name = "InputError";
}

/** The message of anything that was thrown. */
export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function oneLine(text: string): string {
  return text.replace(/[\s\p{Cc}]+/gu, " ").trim();
}

/** The start of an error's message, on one line and with no key. */
export function briefly(error: unknown): string {
  const text = oneLine(maskFailure(messageOf(error)));
  // A module's process does not know every key. One that is not cut in two is masked when it arrives.
  return text.length > 300 ? text.slice(0, 300).replace(/[^\s"']{1,200}$/, "") : text;
}
