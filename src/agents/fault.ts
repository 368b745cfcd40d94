/**
 * A failure that is not the policy's doing, such as a server that cannot be reached. Its episode is left out and counted. A
 * tool may throw one, or any error with the name "Fault". Its other errors go back to the model.
 */
export class Fault extends Error {
  override name = "Fault";
}

/** A call that was begun and then timed out, crashed or threw. The policy may have caused it, so its episode has failed. */
export class BrokenCall extends Fault {}

/** Goes by the name, since a user's module may hold another copy of the class, or none. */
export function isFault(error: unknown): error is Fault {
  return (error as Partial<Error> | null | undefined)?.name === "Fault";
}
