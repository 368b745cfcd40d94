/** The tools of a tool-using case, as rl-train loads them. bench/python/tools.py makes the peer's from the same table. */
import { z } from "zod";

/** A modest toolbox, whose description takes about 500 tokens. Every argument is a text. */
// biome-ignore format: one argument a line
const TABLE = [
  ["multiply", "Multiplies two whole numbers exactly. Use it for every product, however small.", {
    left: "The first factor, in digits, with no separators.",
    right: "The second factor, in digits, with no separators.",
  }],
  ["convert_units", "Converts a quantity between two units of length, mass, volume or time.", {
    amount: "The quantity, as a decimal number.",
    source: "The unit that it is given in, such as feet.",
    target: "The unit that is wanted, such as metres.",
  }],
  ["search", "Searches a library of worked examples, and returns the three passages that fit best.", {
    query: "A few keywords or a short question.",
  }],
  ["days_between", "Counts the days from one date to another, with leap years taken into account.", {
    start: "The earlier date, as YYYY-MM-DD.",
    end: "The later date, as YYYY-MM-DD.",
  }],
];

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

/** The tools as the model sees them. */
export const TOOL_SPECS = TABLE.map(([name, description, args]) => {
  const properties = mapValues(args, (text) => ({ type: "string", description: text }));
  return { name, description, parameters: { type: "object", properties, required: Object.keys(args) } };
});

/** The replayed turns call only this one. */
export const multiply = ({ left, right }) => String(left * right);

export default TABLE.map(([name, description, args]) => ({
  name,
  description,
  parameters: z.object(mapValues(args, (text) => z.string().describe(text))),
  run(given) {
    if (name === "multiply") return multiply(given);
    throw new Error(`The benchmark's plan never calls ${name}.`);
  },
}));
