import { InputError, messageOf, oneLine } from "../../support/errors.js";

/** Why a value does not fit a schema, or null if it does. */
export type SchemaCheck = (value: unknown) => string | null;

/** Compiles a JSON Schema of draft 2020-12, or of draft 7 if its `$schema` says so. A `$ref` is never fetched. */
export async function compileSchema(schema: Record<string, unknown>): Promise<SchemaCheck> {
  const Validator = String(schema.$schema).includes("draft-07")
    ? (await import("ajv")).Ajv
    : (await import("ajv/dist/2020.js")).Ajv2020;
  // An unknown keyword stays an error, since a misspelt one would check nothing.
  const ajv = new Validator({ strictTypes: false, strictTuples: false, ownProperties: true, logger: false });
  (await import("ajv-formats")).default.default(ajv);
  try {
    const fits = ajv.compile({ ...schema, $async: false });
    return (value) => (fits(value) ? null : ajv.errorsText(fits.errors, { dataVar: "answer" }));
  } catch (error) {
    throw new InputError(`The json reward's schema cannot be used: ${oneLine(messageOf(error))}. Fix it in "rewards".`);
  }
}
