/** The tables of keys in docs/config.md, from the config's JSON Schema. */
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

function table(properties) {
  return `| Key | Default | Meaning |\n| --- | --- | --- |\n${rowsOf({ properties }).join("")}`;
}

/** The keys that stand alone, and then a table for each section. */
export function configReference() {
  const entries = Object.entries(configJsonSchema().properties);
  const alone = Object.fromEntries(entries.filter(([, schema]) => !schema.properties));
  const sections = entries
    .filter(([, schema]) => schema.properties)
    .map(([name, schema]) => `### ${name}\n\n${schema.description}\n\n${table({ [name]: schema })}`);
  const note = "<!-- `npm run schema` writes the rest of this page from the schema. -->\n";
  return [REFERENCE_HEADING, note, table(alone), ...sections].join("\n");
}
