/** Units, and words that multiply a number. */
import Fraction from "fraction.js";

/** Each family's units, with their sizes in its smallest. */
const FAMILIES: readonly Record<string, number>[] = [
  { "second sec": 1, "minute min": 60, "hour hr": 3600, day: 86400, "week wk": 604800 },
  { month: 1, "year yr": 12, decade: 120 },
  { "cent penny pennie ¢": 1, nickel: 5, dime: 10, quarter: 25, "$ dollar": 100 },
  { "inch inche": 1, "foot feet ft": 12, "yard yd": 36, mile: 63360 },
  { "mm millimeter": 1, "cm centimeter": 10, "m meter metre": 1000, "km kilometer kilometre": 1e6 },
  { "mg milligram": 1, "g gram": 1000, "kg kilogram": 1e6 },
  { "oz ounce": 1, "lb pound": 16, ton: 32000 },
  { "oz ounce": 1, cup: 8, pint: 16, quart: 32, gallon: 128 },
  { "ml milliliter": 1, "l liter litre": 1000 },
];

/** For each family, the size of each name. */
export const MEASURES = FAMILIES.map(
  (family) => new Map(Object.entries(family).flatMap(([names, size]) => names.split(" ").map((name) => [name, size]))),
);

/** Units that are changed into no other. */
const LONE_UNITS = new Set("% ° °c °f radian € am pm j n v w kw hz kb mb gb tb".split(" "));
const ALIASES = new Map(
  Object.entries({
    percent: "%",
    "per cent": "%",
    degree: "°",
    deg: "°",
    rad: "radian",
    euro: "€",
    s: "second",
    h: "hour",
    in: "inch",
    mi: "mile",
    millimetre: "mm",
    centimetre: "cm",
    millilitre: "ml",
  }),
);

export const singular = (word: string) => (word.length > 2 && word.endsWith("s") ? word.slice(0, -1) : word);

/** Two values with units can be compared if their `family` is the same. */
export interface Unit {
  family: string;
  size: Fraction;
}

export const loneUnit = (family: string): Unit => ({ family, size: new Fraction(1) });

export function unitNamed(word: string): Unit | undefined {
  const written = singular(word.toLowerCase());
  const name = ALIASES.get(written) ?? written;
  if (LONE_UNITS.has(name)) return loneUnit(name);
  if (name === "mph") return unitPer(unitNamed("mile")!, unitNamed("hour")!);
  const family = MEASURES.findIndex((sizes) => sizes.has(name));
  return family < 0 ? undefined : { family: String(family), size: new Fraction(MEASURES[family]!.get(name)!) };
}

export const unitToThe = ({ family, size }: Unit, exponent: number): Unit =>
  exponent === 1 ? { family, size } : { family: `${family}^${exponent}`, size: size.pow(exponent) };

export const unitPer = (a: Unit, b: Unit): Unit => ({ family: `${a.family}/${b.family}`, size: a.size.div(b.size) });

const LANGUAGES = "en de fr es pt it nl pl ru uk tr id vi sw ar fa hi bn te th zh zh-TW ja ko".split(" ");
/** Those that the platform lacks, or has only in full. */
const OTHER_SCALES: readonly [string, number][] = [
  ["dozen", 12],
  ["hundred 百 백", 100],
  ["тыс tsd 千", 1e3],
  ["lakh", 1e5],
  ["mln mio млн", 1e6],
  ["crore", 1e7],
  ["bn bln mrd млрд", 1e9],
];
/** Scales of other languages that are everyday words or units in English. */
const NO_SCALES = /^(?:bin|[a-z]{1,2})$/;

/** "thousand", "Millionen", "万" and the like, from the platform's own data. The first language that has a word decides. */
function listScales(): Map<string, number> {
  const scales = new Map(OTHER_SCALES.flatMap(([words, size]) => words.split(" ").map((word) => [word, size])));
  for (const language of LANGUAGES) {
    const format = new Intl.NumberFormat(language, { notation: "compact", compactDisplay: "long" });
    for (const size of [1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e12]) {
      // A language may have a form for each of these counts.
      for (const count of [1, 2, 5]) {
        const parts = format.formatToParts(count * size);
        const word = parts.find(({ type }) => type === "compact")?.value.toLowerCase();
        const isOneDigit = parts.find(({ type }) => type === "integer")?.value.length === 1;
        if (word && isOneDigit && !NO_SCALES.test(word) && !scales.has(word)) scales.set(word, size);
      }
    }
  }
  return scales;
}

let scales: Map<string, number> | undefined;

/** What a word multiplies the number before it by, if it does. In Chinese and Korean a noun follows with no blank. */
export function scaleOf(word: string): number | undefined {
  scales ??= listScales();
  const lower = word.toLowerCase();
  if (!/^[\p{sc=Han}\p{sc=Hangul}]/u.test(word)) return scales.get(lower) ?? scales.get(singular(lower));
  // 千米 and 千克 are the kilometre and the kilogram.
  const signs = /^[百千백천]?[万萬亿億兆만억조]?(?![米克](?<=千.))/u.exec(word)?.[0] ?? "";
  return signs === "" ? undefined : [...signs].reduce((size, sign) => size * (scales!.get(sign) ?? 1), 1);
}
