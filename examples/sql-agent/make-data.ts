/**
 * Writes a made-up shop.sqlite, and questions about it in train.jsonl and test.jsonl. A few training rows show a whole
 * conversation, for a question that names its column. The others ask in everyday words, and have only the value that
 * is expected. No test question asks for a value that a training one does.
 */
import { writeFileSync } from "node:fs";
import { asSchema } from "ai";
import initSqlJs from "sql.js";

const SHOWN_OF_EACH_COLUMN = 3;
const TEST_ROWS = 300;

let state = 1;
function below(limit: number): number {
  state = (state * 48271) % 2147483647;
  return state % limit;
}
const pick = <T>(items: T[]) => items[below(items.length)]!;
const word = (words: string) => pick(words.split(" "));
const pairs = (first: string, second: string) =>
  first.split(" ").flatMap((a) => second.split(" ").map((b) => `${a} ${b}`));

const customers = pairs(
  "Amber Birch Cedar Delta Ember Flint Grove Harbor",
  "Cafe Hotel Studio Bakery Garage School Farm Clinic",
);
const products = pairs("red blue green black white small large steel", "lamp chair desk shelf clock mirror vase bowl");
const orders = customers.map((_, i) => 101 + 9 * i);

/** A column's values, and the ways in which people ask for it. */
type Column = [value: () => string | number, ...wordings: string[]];

const TABLES: Record<
  string,
  { key: string; keys: (string | number)[]; called: string; columns: Record<string, Column> }
> = {
  customers: {
    key: "name",
    keys: customers,
    called: "@",
    columns: {
      city: [() => word("Paris Rome Oslo Lima Cairo Tokyo Berlin Madrid"), "Where is @ based?", "In which town is @?"],
      joined: [() => 2005 + below(20), "Since when has @ bought from us?", "In which year did @ sign up?"],
      owner: [() => word("Adams Baker Chen Diaz Evans Fischer Garcia Haddad"), "Who runs @?", "Who is in charge of @?"],
      phone: [() => 1000 + below(9000), "How do I call @?", "Which number reaches @?"],
    },
  },
  products: {
    key: "name",
    keys: products,
    called: "the @",
    columns: {
      category: [() => word("office kitchen garden bedroom hall"), "Where is @ listed?", "What kind of thing is @?"],
      price: [() => 100 + below(400), "How much is @?", "What does @ cost?"],
      stock: [() => below(100), "How many of @ are left?", "How many of @ do we have?"],
      weight: [() => 500 + below(500), "How heavy is @?", "How many grams is @?"],
      supplier: [
        () => word("Northwood Lakeside Redhill Stonegate Fairview"),
        "Who makes @?",
        "Where do we get @ from?",
      ],
    },
  },
  orders: {
    key: "id",
    keys: orders,
    called: "order @",
    columns: {
      customer: [() => pick(customers), "Who placed @?", "Whose is @?"],
      product: [() => pick(products), "What was bought in @?", "What is @ for?"],
      quantity: [() => 1 + below(30), "How many items are in @?", "How large is @?"],
      status: [() => word("new packed shipped delivered returned"), "Where is @ now?", "How far along is @?"],
      carrier: [() => word("rail truck ship air van"), "How does @ travel?", "Who brings @?"],
    },
  },
};

const db = new (await initSqlJs()).Database();
const facts = Object.entries(TABLES).flatMap(([table, { key, keys, called, columns }]) => {
  db.run(`CREATE TABLE ${table}(${key} PRIMARY KEY, ${Object.keys(columns)})`);
  for (const each of keys) {
    const values = [each, ...Object.values(columns).map(([value]) => value())];
    db.run(`INSERT INTO ${table} VALUES (${values.map(() => "?")})`, values);
  }
  return Object.entries(columns).flatMap(([column, [, ...wordings]]) =>
    keys
      .map((each) => ({ each, order: below(1e9) }))
      .sort((a, b) => a.order - b.order)
      .map(({ each, order }, place) => {
        const isShown = place < SHOWN_OF_EACH_COLUMN;
        const wording = isShown ? pick([`What is the ${column} of @?`, `Look up the ${column} of @.`]) : pick(wordings);
        const sql = `SELECT ${column} FROM ${table} WHERE ${key} = ${key === "id" ? each : `'${each}'`}`;
        return { question: wording.replace("@", called.replace("@", `${each}`)), sql, isShown, place, order };
      }),
  );
});
facts.sort((a, b) => a.place - b.place || a.order - b.order);

const here = (name: string) => new URL(name, import.meta.url);
writeFileSync(here("shop.sqlite"), db.export());

// SFT must see the tool as the AI SDK sends it.
const { system, tools } = await import("./agent.js");
const { description, inputSchema } = tools.query;
const offered = [
  { type: "function", function: { name: "query", description, parameters: await asSchema(inputSchema).jsonSchema } },
];

function line({ question, sql, isShown }: (typeof facts)[number]): string {
  const found = db.exec(sql)[0]!.values;
  const expected = String(found[0]![0]);
  const asked = [
    { role: "system", content: system },
    { role: "user", content: question },
  ];
  const shown = [
    { role: "assistant", tool_calls: [{ name: "query", arguments: { sql } }] },
    { role: "tool", content: JSON.stringify(found) },
    { role: "assistant", content: expected },
  ];
  return `${JSON.stringify({ question, expected, messages: isShown ? [...asked, ...shown] : asked, tools: offered })}\n`;
}

writeFileSync(here("train.jsonl"), facts.slice(0, -TEST_ROWS).map(line).join(""));
writeFileSync(here("test.jsonl"), facts.slice(-TEST_ROWS).map(line).join(""));
console.log(`Wrote shop.sqlite, ${facts.length - TEST_ROWS} training questions and ${TEST_ROWS} test questions.`);
