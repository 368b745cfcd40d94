// Writes train.csv and test.csv: invented shop orders, each with the JSON to extract. Every run gives the same files.
import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";

const NAMES = "Anna Ben Clara David Emma Frank Grace Henry Iris Jack Kate Leo Maria Nick Olga Paul".split(" ");
const ITEMS = "lamp chair mug pillow candle plate towel clock basket mirror kettle rug".split(" ");
const DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday".split(" ");
const COUNTS = "two three four five six seven eight nine".split(" ");

// Some texts mention a second person, day or number, which is not the one to extract.
const TEMPLATES = [
  (o) => `${o.name} wants ${o.goods} by ${o.day}.`,
  (o) => `Please send ${o.goods} to ${o.name} on ${o.day}.`,
  (o) => `For ${o.day}: ${o.goods}, ordered by ${o.name}.`,
  (o) => `Hi ${o.otherName}, it's ${o.name}. I need ${o.goods} on ${o.day}.`,
  (o) => `${o.name} called on ${o.otherDay} and needs ${o.goods} for ${o.day}.`,
  (o) => `${o.name} will collect ${o.goods} on ${o.day}, not ${o.otherDay}.`,
  (o) => `${o.otherName} says that ${o.name} ordered ${o.goods} for ${o.day}.`,
  (o) => `${o.name} asked for ${o.otherCount}, but now wants ${o.goods} on ${o.day}.`,
];

let draws = 0;
function pick(list, except) {
  const choices = list.filter((item) => item !== except);
  return choices[createHash("sha256").update(`orders ${draws++}`).digest().readUInt32BE() % choices.length];
}

function order() {
  const [name, item, word, day] = [NAMES, ITEMS, COUNTS, DAYS].map((list) => pick(list));
  const count = COUNTS.indexOf(word) + 2;
  const others = { otherName: pick(NAMES, name), otherDay: pick(DAYS, day), otherCount: pick(COUNTS, word) };
  const text = pick(TEMPLATES)({ name, day, goods: `${pick([word, count])} ${item}s`, ...others });
  return [text, `{"name": "${name}", "item": "${item}", "count": ${count}, "day": "${day}"}`];
}

const orders = new Map();
while (orders.size < 300) orders.set(...order());
const lines = [...orders].map((cells) => `${cells.map((cell) => `"${cell.replaceAll('"', '""')}"`).join(",")}\n`);
for (const [file, part] of Object.entries({ "train.csv": lines.slice(0, 250), "test.csv": lines.slice(250) })) {
  writeFileSync(new URL(file, import.meta.url), `text,order\n${part.join("")}`);
}
