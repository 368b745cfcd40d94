/** Why a request gets no answer. */
import type { z } from "zod";
import { InputError, messageOf } from "../../support/errors.js";
import { validated } from "../../support/validate.js";
import { errorBody } from "../openai/errors.js";

export class Refusal extends Error {
  /** `code` is for programs, and `param` names the key at fault. */
  constructor(
    readonly status: number,
    readonly code: string,
    message: string,
    readonly details: { param?: string; headers?: Record<string, string> } = {},
  ) {
    super(message);
  }

  /** Bad input is the client's to fix. The cause of any other failure stays with the server. */
  static of(error: unknown): Refusal {
    if (error instanceof Refusal) return error;
    if (error instanceof InputError) return new Refusal(400, "invalid_request", error.message);
    return new Refusal(500, "server_error", "The server failed. Its log has the cause.");
  }

  /** In the shape of OpenAI's errors. */
  get body() {
    return errorBody(this.status, this.code, this.message, this.details.param);
  }

  get response(): Response {
    return Response.json(this.body, { status: this.status, headers: this.details.headers });
  }
}

export const cancelled = () => new Refusal(499, "cancelled", "The request was cancelled.");

export function invalid(param: string, message: string): Refusal {
  return new Refusal(400, "invalid_value", `${param}: ${message}`, { param });
}

/** `value` without its keys that are null, which clients send for what they leave unset. */
export function withoutNulls(value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).filter(([, each]) => each !== null));
}

/** A request's body as `schema` reads it. Otherwise a Refusal names the key at fault. */
export function parseRequest<Schema extends z.ZodType>(schema: Schema, body: unknown): z.output<Schema> {
  const given = withoutNulls(body);
  try {
    return validated(schema, given, "The request");
  } catch (error) {
    const { issues } = schema.safeParse(given).error!;
    const unknown = issues.find((issue) => issue.code === "unrecognized_keys");
    const param = (unknown ? [...unknown.path, unknown.keys[0]] : issues[0]!.path).join(".");
    throw new Refusal(400, unknown ? "unknown_parameter" : "invalid_value", messageOf(error), { param });
  }
}
