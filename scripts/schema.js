/** `npm run schema`: writes the JSON Schema that editors use, and the table of keys in the docs. */
import { readFileSync, writeFileSync } from "node:fs";
import { configJsonSchema } from "#dist/index.js";
import { jsonText } from "#dist/support/files.js";
import { configReference, REFERENCE_HEADING } from "./config-reference.js";

writeFileSync("configs/schema.json", jsonText(configJsonSchema()));
writeFileSync("docs/config.md", readFileSync("docs/config.md", "utf8").split(REFERENCE_HEADING)[0] + configReference());
