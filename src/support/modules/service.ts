/** What stands between a user's module and the rest of us. It runs where the module does, and checks what that gives. */

/** Every other member is a method that takes one request, which can be sent to another process, and a signal. */
export interface Service {
  /** What callers need to know of the module. */
  readonly description: unknown;
}

/** The default export of the file at `url`. */
export interface ServiceMaker<S extends Service> {
  url: string;
  /** `exported` is the default export of the module in `file`. `role` tells apart the kinds of module that one file serves. */
  open(exported: unknown, role: string, file?: string): S | Promise<S>;
}

export type Method<S> = Exclude<keyof S, "description"> & string;
export type RequestOf<S, M extends Method<S>> = S[M] extends (request: infer R, ...rest: never) => unknown ? R : never;
export type ResultOf<S, M extends Method<S>> = S[M] extends (...all: never) => infer R ? Awaited<R> : never;

export async function dispatch<S extends Service, M extends Method<S>>(
  service: S,
  method: M,
  request: RequestOf<S, M>,
  signal: AbortSignal,
): Promise<ResultOf<S, M>> {
  return Reflect.apply(service[method] as () => ResultOf<S, M>, service, [request, signal]);
}
