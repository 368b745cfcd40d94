import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { firstFalseEquation } from "#dist/eval/analysis/equations.js";

const tex = String.raw;

/** The false equation stands between ⟦ and ⟧, and is followed by what its calculation comes to. */
const FALSE = {
  plain: [
    ["So ⟦3 + 4 = 8⟧.", "7"],
    ["2 + 2 = 4, then ⟦4*5=21⟧, then 1+1=3", "20"],
    ["⟦2 + 3 * 4 = 15⟧", "14"],
    ["⟦2(3 + 4) = 15⟧", "14"],
    ["⟦2^5 = 10⟧", "32"],
    ["⟦3 - 5 = 2⟧", "-2"],
    ["⟦-3 + 5 = 9⟧", "2"],
    ["⟦12 = 3 * 5⟧", "15"],
    ["⟦6 times 7 = 43⟧", "42"],
    ["⟦20 divided by 4 = 6⟧", "5"],
    ["⟦9007199254740993 + 1 = 9007199254740993⟧", "9007199254740994"],
    ["He has some (⟦3 + 4 = 8⟧) left", "7"],
  ],
  chains: [
    ["2 * 3 + 4 = ⟦6 + 4 = 11⟧", "10"],
    ["⟦2 * 3 + 4 = 7 + 4⟧ = 11", "10"],
    ["3 + 4 = ⟦7 * 2 = 15⟧", "14"],
    ["Total = ⟦5 + 6 = 12⟧", "11"],
    ["Total\n= ⟦5 + 6\n= 12⟧", "11"],
  ],
  "units and money": [
    ["⟦3 boxes * 4 red pens per box = 13⟧ pens", "12"],
    ["⟦60 miles/hour x 2 hours = 100⟧ miles", "120"],
    ["It is ⟦$1,200.50 + $300 = $1,600.50⟧.", "1500.5"],
    ["⟦5 (apples) + 3 (pears) = 9⟧", "8"],
    ["⟦3 * 20 minutes = 5⟧ hours", "60"],
    ["⟦10 - 4 = 5⟧ more than Sam", "6"],
    ["⟦5kg + 3kg = 9⟧kg", "8"],
    ["⟦5 lbs. + 3 lbs. = 9⟧ lbs.", "8"],
    ["⟦3 * 30 = 2.5⟧ hours", "90"],
  ],
  "percentages, fractions and rounding": [
    ["⟦20% of 50 = 12⟧", "10"],
    ["⟦80 * 25% = 25⟧", "20"],
    ["⟦4 / 20 * 100% = 25%⟧", "20%"],
    ["⟦1/2 + 1/3 = 2/5⟧", "0.8333333333"],
    ["⟦3/4 x 1/4 = 1/2⟧", "0.1875"],
    ["⟦1 1/2 * 4 = 5⟧", "6"],
    ["⟦2½ × 4 = 9⟧", "10"],
    ["⟦2/3 of 30 = 15⟧", "20"],
    ["⟦10 / 3 = 3.5⟧", "3.333333333"],
    ["⟦100 / 3 ≈ 50⟧", "33.33333333"],
    ["⟦17 / 5 = 3 remainder 4⟧", "3 remainder 2"],
  ],
  "LaTeX, Markdown and notes": [
    [tex`\( ⟦\frac{12}{4} \times 5 = 16⟧ \)`, "15"],
    [tex`\[ ⟦\$1{,}000 \cdot 3 = \$3{,}100⟧ \]`, "3000"],
    [tex`$$⟦3 \text{ hours} \times 4 = \boxed{13⟧}$$`, "12"],
    [tex`$⟦\left(2 + 3\right) \div 5 = 2⟧$`, "1"],
    [tex`\text{Total} = ⟦\frac{1 + \frac{1}{2}}{3} = 2⟧`, "0.5"],
    ["\\begin{aligned} t &= ⟦4 + 4 \\\\\n &= 9⟧ \\end{aligned}", "8"],
    ["- **⟦3 × 4** = **13⟧**", "12"],
    ["1. ⟦3x4=13⟧", "12"],
    ["1) 2 + 2 = 4\n2) ⟦3 * 4 = 13⟧", "12"],
    [tex`⟦3 \* 4 = 13⟧`, "12"],
    ["She has <<⟦3*4=13⟧>>13 pens", "12"],
    ["⟦3*4 = <<3*4=12>>13⟧", "12"],
    ["😀 ⟦1 + 1 = 3⟧", "2"],
  ],
};

for (const [topic, cases] of Object.entries(FALSE)) {
  test(`finds and places a false equation: ${topic}`, () => {
    for (const [marked, actual] of cases) {
      const [start, end] = [marked.indexOf("⟦"), marked.indexOf("⟧") - 1];
      const text = marked.replace(/[⟦⟧]/g, "");
      assert.deepEqual(firstFalseEquation(text), { start, end, text: text.slice(start, end), actual }, marked);
    }
  });
}

const TRUE_OR_UNREAD = {
  exact: [
    "0.1 + 0.2 = 0.3",
    "6*.10=0.6000000000000001",
    "1,000 + 2,500 = 3,500",
    "2**3 = 8",
    "5 - -3 = 8",
    "-2^2 = -4",
  ],
  running: ["3 + 4 = 7 * 2 = 14", "3 + 4 * 2 = 14", "10 - 2 = 8 / 4 = 2 + 1 = 3", "2 + 3 = 5, 5 + 1 = 6"],
  units: [
    "3 * 20 minutes = 1 hour",
    "1 hour + 30 minutes = 90 minutes",
    "50 minutes * 3 = 2 hours 30 minutes",
    "3 * 30 = 1.5 hours",
    "5 * 14 = 5 feet 10 inches",
    "5 oz. * 3 * 2 = 30",
    "5 in. x 3 x 2 = 30",
    "4 * 25 cents = $1",
    "4 * 25 = $1",
    "2 * 3 dozen = 72",
    "1.5 million * 2 = 3,000,000",
    "1 hour = 60 * 60 seconds",
    "2 hours = 120 minutes",
    "3 packs of 12 + 2 = 38",
    "2 adults + 3 children = $50",
  ],
  percentages: [
    "20/50 * 100 = 40%",
    "20/50 = 40%",
    "50 + 10% = 55",
    "100% - 40% = 60",
    "17 % 5 = 2",
    "15 percent of 200 = 30",
  ],
  fractions: [
    "10 / 1/2 = 20",
    "12 x 1 and 1/4 = 15",
    "7/2 = 3 1/2",
    "2/3 of the class = 20",
    tex`2\frac{1}{2} \times 2 = 5`,
  ],
  rounding: [
    "10/3 = 3.33",
    "20/3 = 6.66",
    "7/2 = 4 buses",
    "0.33 * 90 = 30",
    "66.67 * 3 = 200",
    "100/3 ≈ 35",
    "49 * 2 = about 100",
    "49 * 2 = 100 (approx.)",
    "49 * 2 = 100 approximately",
    "1/3 = 0.333...",
  ],
  remainders: ["17 / 5 = 3 remainder 2", "17 ÷ 5 = 3 R 2", "17/5 = 3 with a remainder of 2", "17 mod 5 + 1 = 3"],
  clocks: [
    "3:30 + 45 = 4:15",
    "5 pm - 9 am = 8 hours",
    "11 + 3 = 2 pm",
    "0900-0130 = 0730",
    "11 + 3 hours = 2 p.m.",
    "5 p.m. - 9 a.m. = 8",
  ],
  algebra: [
    "x + 3 + 4 = 10",
    "2x + 3 = 11",
    "4 + 2x = 10",
    "4 + 2 x = 10",
    "3x - 2 * 4 = 7",
    "x - 3 - 4 = 10",
    "x -3 + 4 = 10",
    "3 + 4 = 2x + 1",
    "3 + 4 = 5 + y",
    "Tom's age + 3 * 2 = 10",
    "1 + (his age - 1) x 2 = 15",
    "2(cost) + 1 = 15",
    "f(2) + 3 = 10",
    "x_1 + 2 = 10",
    "x2 + 3 = 12",
    "x^2 + 3 = 12",
    tex`\frac{x}{2} + 3 = 10`,
  ],
  prose: [
    "Day 2 - 5 * 3 = 15",
    "Week 1 = 3 + 4",
    "half of 10 + 2 = 7",
    "the average of 4 + 6 = 5",
    "The sum of the 3 is -4 + 7 = 3",
    "- 3 + 4 = 7",
    "12\n+ 30\n+ 5 = 47",
    "12 +\n30 + 5 = 47",
    "12 +  \r\n30 + 5 = 47",
    "(12 +\n30) * 2 + 5 = 89",
    "350 000 x 5/100 = 17500",
    "1,5 + 1 = 2,5",
  ],
  "other notation": [
    tex`\sqrt{16} + 9 = 13`,
    "√16 + 9 = 13",
    "3! + 1 = 7",
    "3 + 4 ≠ 8",
    "3 + 4 != 8",
    "3 + 4 <= 8",
    "3 + 4 >= 2",
    "3² + 1 = 10",
    "1e3 + 1 = 1001",
    "1 / 0 = 5",
    "1 + 2 + ... + 10 = 55",
    "|3 - 5| = 2",
    "9^9^9 = 1",
  ],
};

for (const [topic, texts] of Object.entries(TRUE_OR_UNREAD)) {
  test(`accuses nothing that may be true: ${topic}`, () => {
    assert.deepEqual(
      texts.filter((text) => firstFalseEquation(text)),
      [],
    );
  });
}

test("agrees with BigInt arithmetic on bracketed sums", () => {
  const OPERATIONS = { "+": (a, b) => a + b, "-": (a, b) => a - b, "×": (a, b) => a * b };
  const leaf = fc.bigInt(1n, 10n ** 8n).map((value) => ({ value, text: value.toLocaleString("en-US") }));
  const join = (side) =>
    fc.tuple(side, fc.constantFrom(...Object.keys(OPERATIONS)), side).map(([a, operator, b]) => ({
      value: OPERATIONS[operator](a.value, b.value),
      text: `(${a.text} ${operator} ${b.text})`,
    }));
  const sums = join(fc.oneof(leaf, join(fc.oneof(leaf, join(leaf)))));
  const property = fc.property(sums, fc.bigInt(1n, 9n), ({ value, text }, error) => {
    assert.equal(firstFalseEquation(`So ${text} = ${value}.`), null);
    assert.equal(firstFalseEquation(`So ${text} = ${value + error}.`).actual, String(value));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

const PIECES = [
  "1",
  "0",
  "2.5",
  "1,000",
  " ",
  "\n",
  "x",
  "of",
  "%",
  "$",
  "=",
  "≈",
  "(",
  ")",
  "{",
  "}",
  "<<",
  ">>",
  "½",
].concat([..."+-*/^.,:"], [tex`\frac{`, tex`\text{`, "hours", "remainder", "\ud800"]);

test("takes any text, and quotes only what is in it", () => {
  const texts = fc.array(fc.constantFrom(...PIECES), { maxLength: 30, size: "max" }).map((pieces) => pieces.join(""));
  const property = fc.property(texts, (text) => {
    const found = firstFalseEquation(text);
    assert.ok(found === null || (text.slice(found.start, found.end) === found.text && /[=≈]/.test(found.text)));
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test("reads on after runaway text", () => {
  for (const piece of ["9", "(", "1+", "-", "9^", "1,000", tex`\frac{`, "<<", "a ", "1=", "\n"]) {
    assert.equal(firstFalseEquation(`${piece.repeat(20_000)}.\n\n2 + 2 = 5`)?.text, "2 + 2 = 5", piece);
  }
});

test("a tick or an emoji beside an equation hides no mistake, but one inside it may stand for a number", () => {
  for (const mark of ["✅", "✔️", "✓", "🎉🎉", "👍🏽", "★", "\\checkmark", "。"])
    assert.equal(firstFalseEquation(`So **3 + 4 = 9** ${mark}`)?.actual, "7", mark);
  for (const text of ["3 + 4 + 🍎 = 9", "3 + 4 = 9 - 🍎", "3 + 4 = 9 ➖ 2"])
    assert.equal(firstFalseEquation(text), null);
});
