/** What rank 0 and the other ranks say to each other during one run. */
import { InputError, messageOf } from "../../support/errors.js";
import { errorCode } from "../../support/files.js";
import type { Results } from "../folder/results.js";
import type { Member } from "./member.js";

export type Method = keyof Member;
export type Answer<M extends Method> = Awaited<ReturnType<Member[M]>>;
export type Call<M extends Method = Method> = { [Each in M]: [Each, ...Parameters<Member[Each]>] }[M];

export interface Failure {
  message: string;
  isInput: boolean;
  code?: string;
}

export type RunEnd = { results: Results } | { failure: Failure };

/** From rank 0. A list's calls start at once, after all earlier ones have ended. `end` is the last message. */
export type Order = { firstId: number; calls: Call[] } | { end: RunEnd };

/** To rank 0. A failure with no `id` stops the run. `left` answers `end`, and is the last message. */
export type Report = { id: number; value: unknown } | { id?: number; failure: Failure } | "save" | "left";

export function failureOf(error: unknown): Failure {
  return { message: messageOf(error), isInput: error instanceof InputError, code: errorCode(error) };
}

export function errorOf({ message, isInput, code }: Failure, from?: number): Error {
  const error = new (isInput ? InputError : Error)(from === undefined ? message : `${message} (on rank ${from})`);
  return code ? Object.assign(error, { code }) : error;
}
