/** The tables of keys in docs/config.md, from the config's JSON Schema. */
import { configJsonSchema } from "#dist/index.js";

export const REFERENCE_HEADING = "## Keys\n";

const defaultOf = (schema) => ("default" in schema ? `\`${JSON.stringify(schema.default)}\`` : "");

function meaningOf({ description, enum: values }) {
  return values ? `${description} One of ${values.map((value) => `\`${value}\``).join(", ")}.` : description;
}

function rowsOf(entries, prefix = "") {
  return entries.flatMap(([name, schema]) =>
    schema.properties
      ? rowsOf(Object.entries(schema.properties), `${prefix}${name}.`)
      : [[`\`${prefix}${name}\``, defaultOf(schema), meaningOf(schema)]],
  );
}

function table(rows, defaults = ["Default"]) {
  const header = ["Key", ...defaults, "Meaning"];
  return [header, header.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |\n`).join("");
}

/** The keys that stand alone, a table for each section, and one for the keys that all training stages have. */
export function configReference() {
  const entries = Object.entries(configJsonSchema().properties);
  const alone = entries.filter(([, schema]) => !schema.properties);
  const sections = entries.filter(([, schema]) => schema.properties);
  const stages = Object.fromEntries(sections.filter(([, { properties }]) => properties.learning_rate));
  const [first, ...others] = Object.values(stages).map(({ properties }) => properties);
  const shared = Object.keys(first).filter((key) =>
    others.every((other) => other[key]?.description === first[key].description),
  );

  const sectionText = ([name, { description, properties }]) => {
    const own = Object.entries(properties).filter(([key]) => !(name in stages && shared.includes(key)));
    const more = name in stages ? " It also has the [training keys](#training-keys)." : "";
    return `### ${name}\n\n${description}${more}\n\n${table(rowsOf(own, `${name}.`))}`;
  };
  const sharedRows = shared.map((key) => [
    `\`${key}\``,
    ...[first, ...others].map((stage) => defaultOf(stage[key])),
    meaningOf(first[key]),
  ]);
  return [
    REFERENCE_HEADING,
    "<!-- `npm run schema` writes the rest of this page from the schema. -->\n",
    table(rowsOf(alone)),
    ...sections.map(sectionText),
    "### Training keys\n\nEach training stage has these keys, as in `grpo.learning_rate`. The columns give its defaults.\n",
    table(sharedRows, Object.keys(stages)),
  ].join("\n");
}
