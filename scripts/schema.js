/** `npm run schema`: writes the config's JSON Schema, which editors use, from the zod schema. */
import { writeFileSync } from "node:fs";
import { configJsonSchema } from "#dist/index.js";
import { jsonText } from "#dist/support/files.js";

writeFileSync(new URL("../configs/schema.json", import.meta.url), jsonText(configJsonSchema()));
