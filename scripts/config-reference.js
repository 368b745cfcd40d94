/** The table of keys in docs/config.md, from the config's JSON Schema. */
import { configJsonSchema } from "#dist/index.js";

export const REFERENCE_HEADING = "## Keys\n";

function rowsOf({ properties = {} }, prefix = "") {
  return Object.entries(properties).flatMap(([name, schema]) => {
    if (schema.properties) return rowsOf(schema, `${prefix}${name}.`);
    const shown = "default" in schema ? `\`${JSON.stringify(schema.default)}\`` : "";
    const choices = schema.enum ? ` One of ${schema.enum.map((value) => `\`${value}\``).join(", ")}.` : "";
    return `| \`${prefix}${name}\` | ${shown} | ${schema.description}${choices} |\n`;
  });
}

export function configReference() {
  const head = "`npm run schema` writes this table.\n\n| Key | Default | Meaning |\n| --- | --- | --- |\n";
  return `${REFERENCE_HEADING}\n${head}${rowsOf(configJsonSchema()).join("")}`;
}
