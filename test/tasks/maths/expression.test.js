import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import { promptSettings } from "#dist/data/prompt.js";
import { mathTask } from "#dist/tasks/maths/task.js";

const tex = String.raw;
const task = mathTask(promptSettings.parse());
const isPaid = (answer, completion, question = "Solve it.") => task.grade({ question, answer }, completion).correct;
const list = (text) => text.split(/ ;; |\n/).filter((each) => each.trim() !== "");

/** A reference, answers that are right, and answers that are wrong. Each is tried in a box and on a line. */
const KINDS = {
  "a whole number": [
    "8",
    tex`8.0 ;; +8 ;; 08 ;; \frac{16}{2} ;; 2^3 ;; 2**3 ;; \sqrt{64} ;; \sqrt[3]{512} ;; \log_2 256 ;; |-8| ;; \binom{8}{1}
x = 8 ;; 8 = x ;; AB = 8 ;; f(2) = 8 ;; x = 5 + 3 = 8 ;; 8 \text{ cm} ;; 8\,\mathrm{m}^2 ;; 8 m ;; 8kg ;; 8 km/h ;; \$8 ;; €8
8^\circ ;; 8°C ;; 8\% ;; 8th ;; 8^{\text{th}} ;; \textbf{8} ;; \text{8 apples} ;; 8 \text{ square units} ;; ８ ;; ٨ ;; ८ ;; 𝟖
8 tan cats ;; 8 negative reviews ;; 8 third graders ;; 8 root beers ;; 8-year-old ;; 8GB ;; 8 p.m. ;; \color{red}{8}
8 ✅ ;; 8个 ;; 8 яблок ;; \approx 8 ;; 16\sin 30^\circ ;; (\sqrt{2})^6 ;; \lfloor 8.5 \rfloor ;; 0.8e1 ;; 7.\overline{9}`,
    tex`-8 ;; - 8 ;; –8 ;; \pm 8 ;; ±8 ;; \mp 8 ;; +/-8 ;; 8i ;; 8 i ;; 8e ;; 8x ;; 8 x ;; 8m ;; 8k ;; 8 k ;; 8M ;; 8 M ;; 8B ;; 8ab ;; 8 xy ;; 8! ;; 8!!
8\pi ;; 8 pi ;; 8π ;; 8\alpha ;; 8\zeta ;; \pi/8 ;; 8/\pi ;; 8/pi ;; 8/x ;; 1/8 ;; \frac{1}{8} ;; 8^2 ;; 8² ;; 8^n ;; 2^8 ;; e^8 ;; x^8 ;; a_8 ;; x8 ;; 8_9
\ln 8 ;; ln 8 ;; ln(8) ;; \log 8 ;; log 8 ;; \sin 8 ;; \sin 8^\circ ;; \sqrt{8} ;; √8 ;; ∛8 ;; sqrt 8 ;; 8\sqrt{3} ;; 8 sqrt(3) ;; f(8) ;; erf(8) ;; \Gamma(8)
y + 8 ;; 8 - y ;; 8(x+1) ;; 8 (x + 1) ;; 8 times x ;; 8 plus x ;; 8 + ;; 8 \pm 1 ;; \overline{8} ;; 0.\overline{8} ;; .8 ;; 8.5 ;; 8.000001 ;; 8\frac12 ;; 8½
x < 8 ;; x \le 8 ;; x >= 8 ;; x \ne 8 ;; x != 8 ;; >8 ;; 2x = 8 ;; x^2 = 8 ;; x + y = 8 ;; 7 = 8 ;; x \equiv 8 ;; x \to 8
(8, 8) ;; (8, 0) ;; [8, \infty) ;; \{8\} ;; \{8, 9\} ;; 8, 9 ;; 9, 8 ;; 8 and 9 ;; 8 or 9 ;; 8 to 9 ;; 8:1 ;; 8:30 ;; 8 \pmod{9} ;; 8 mod 9 ;; 8, \ldots
negative 8 ;; minus 8 ;; 8 million ;; 8 millions ;; 8 Millionen ;; 8 millones ;; 8 mil ;; 8 Mio. ;; 8 тысяч ;; 8 млн ;; 8 lakh ;; 8 लाख ;; 8万 ;; 8千 ;; 8億 ;; 8만 ;; 8百
8 hundred ;; 8 dozen ;; 8 trillion ;; 8 quadrillion ;; 8 bn ;; 8 and a half ;; 8 and a quarter ;; 8 hours and a half ;; 8 thirds ;; 8 tenths ;; 8 squared ;; 8 factorial
not 8 ;; isn't 8 ;; cannot be 8 ;; not equal to 8 ;; at least 8 ;; at most 8 ;; over 8 ;; up to 8 ;; less than 8 ;; 8 or more ;; 8 apples or more ;; 8 is wrong
it is not really 8 ;; I don't think it's 8 ;; nicht 8 ;; 不是8 ;; 负8 ;; moins 8 ;; greater than or equal to 8 ;; 8 or so ;; 8 or nine
8 point five ;; 8 times ten ;; 8 divided by x ;; 8 (mod 9) ;; 8 (million) ;; 8 in base 9 ;; 8 pens, 9 pens
half of 8 ;; twice 8 ;; the square root of 8 ;; the cube root of 8 ;; 8 out of 9 ;; 8 over 3 ;; 8 divided by 3 ;; 8 to the power of 2 ;; 8 below zero ;; her age + 8 ;; 8 less than x`,
  ],
  "a negative number": [
    "-8",
    tex`- 8 ;; −8 ;; negative 8 ;; \sqrt[3]{-512} ;; (-2)^3 ;; -2^3 ;; -\$8 ;; It is -8`,
    tex`8 ;; \pm 8 ;; x - 8 ;; x-8 ;; -8i ;; -8^2`,
  ],
  zero: [
    "0",
    tex`-0 ;; \sin\pi ;; \ln 1`,
    tex`2a + 9b - 1 = 0 ;; The plane is 2a + 9b = 0 ;; e^{-1000} ;; 10^{-400} ;; 1/0 ;; 0/0 ;; \emptyset ;; \infty ;; x > 0 ;; 10^{30}\pi - 10^{30}\pi + 1`,
  ],
  thousands: [
    "3400",
    tex`3,400 ;; 3 400 ;; 3{,}400 ;; 3,\!400 ;; 3\,400 ;; 3.4 thousand ;; 3.4 \times 10^3 ;; 3.4千 ;; ٣٬٤٠٠`,
    tex`[3,400] ;; (3,400) ;; \{3,400\} ;; 3, 400 ;; 3.400 ;; 34,00`,
  ],
  "a long integer": [
    "12345678901234567890123",
    "12,345,678,901,234,567,890,123",
    "12345678901234567890124 ;; 1.2345678901234567890123e21 ;; 12345678901234500000000",
  ],
  "a large power": ["2^{200} - 1", "4^{100} - 1", "2^{200} ;; 2^{200} + 1"],
  "a power too large to work out": ["2^{2^{50}}", "2^{2^{50}} ;; 2 ^ {2^{50}}", "2^{2^{51}} ;; 3^{2^{50}}"],
  "a fraction": [
    tex`\frac{3}{11}`,
    tex`\frac3{11} ;; \dfrac{6}{22} ;; 3/11 ;; 0.\overline{27} ;; 0.272727272727273 ;; {3 \over 11}`,
    tex`11 ;; 3 ;; \frac{11}3 ;; 0.27 ;; 0.272727 ;; -\frac{3}{11} ;; \frac{3}{11}\pi`,
  ],
  "a mixed number": [
    "-1.5",
    tex`-1\frac12 ;; -1 1/2 ;; -1½ ;; -\frac32 ;; -1 and a half ;; -1{,}5`,
    tex`-\frac12 ;; -1\frac32 ;; -11/2`,
  ],
  "a root": [
    tex`\frac{\sqrt{3}}{3}`,
    tex`\frac{1}{\sqrt3} ;; 3^{-1/2} ;; √3/3 ;; sqrt(1/3) ;; \tan\frac{\pi}{6} ;; \sqrt3/3 \approx 0.577`,
    tex`\sqrt3 ;; 1/3 ;; 0.577 ;; 0.5773502692 ;; \frac{\sqrt[3]{3}}{3} ;; \frac{\sqrt3}{3} + 10^{-12}`,
  ],
  "roots that nearly cancel": [tex`577 - 408\sqrt{2}`, tex`(3 - 2\sqrt2)^4`, tex`0 ;; 577 + 408\sqrt2`],
  π: [
    tex`\frac{\pi}{2}`,
    tex`\pi/2 ;; 0.5π ;; pi/2 ;; \arcsin 1 ;; \sin^{-1}(1)`,
    tex`1.57 ;; \frac{2}{\pi} ;; \frac12 ;; \frac{11}{7} ;; \frac{\pi}{2} + k\pi`,
  ],
  "a complex number": [
    "6 - 5i",
    tex`-5i + 6 ;; 6 - \sqrt{-25} ;; \frac{61}{6 + 5i} ;; z = 6-5i`,
    "6 + 5i ;; 6 ;; 5 - 6i ;; 6 - 5x ;; 1",
  ],
  "a polynomial": [
    "x^2 + 4x + 4",
    "(x+2)^2 ;; 4 + x(x + 4) ;; (x + 2) (x + 2) ;; x² + 4x + 4 ;; f(x) = (x+2)^2",
    "(x-2)^2 ;; (y+2)^2 ;; (X+2)^2 ;; x^2 + 4x ;; (x+2)^2 = 0 ;; (|x|+2)^2 ;; 4 ;; (x+2)^2 + 10^{-30}",
  ],
  "several variables": ["ax + by", "by + ax ;; xa + yb", "ay + bx ;; ax - by"],
  "a function": [
    tex`\cot x`,
    tex`\frac{\cos x}{\sin x} ;; 1/tan(x) ;; \frac{\sin 2x}{2\sin^2 x}`,
    tex`\tan x ;; \cot 2x ;; |\cot x| ;; x`,
  ],
  "an absolute value": ["|x - 5|", tex`|5 - x| ;; \sqrt{(x-5)^2}`, "x - 5 ;; 5 - x"],
  "a sequence's term": ["(-1)^n n!", "n (n-1)! (-1)^{n+2}", "n! ;; -n!"],
  "an equation": [
    "y = 2x + 3",
    "2x - y + 3 = 0 ;; y - 3 = 2x ;; 2x + 3 ;; The line is y = 3 + 2x",
    "y = 2x - 3 ;; x = 2y + 3 ;; y > 2x + 3 ;; 3 ;; y = y ;; 0 = 0 ;; z = 2x + 3",
  ],
  "a solved equation": ["x = 5", "5 ;; x=10/2", tex`y = 5 ;; 2x = 10 ;; x \ge 5 ;; x = \pm 5`],
  "a point": [
    tex`\left( 3, \frac{\pi}{2} \right)`,
    tex`(3, \pi/2) ;; 3, \pi/2 ;; r = 3, \theta = \pi/2 ;; y = \pi/2, x = 3 ;; \langle 3, \pi/2 \rangle`,
    tex`(\pi/2, 3) ;; [3, \pi/2] ;; (3, \pi/2, 0) ;; 3 ;; \{3, \pi/2\} ;; 3 or \pi/2 ;; y = 3, x = \pi/2 ;; (3, \pi/2) or (3, \pi)`,
  ],
  "an interval": [
    "(2, 7]",
    tex`2 < x \le 7 ;; 7 \geq x > 2 ;; x \in (2,7] ;; \left(2, \frac{14}{2}\right]`,
    tex`[2, 7] ;; (2, 7) ;; [2, 7) ;; 2 \le x < 7 ;; 2, 7 ;; x \le 7 ;; 2 > x \le 7`,
  ],
  "a union": [
    tex`(-\infty, 2) \cup (2, \infty)`,
    tex`(2, +\infty) U (-∞, 2) ;; x < 2 \text{ or } x > 2 ;; \mathbb{R} \setminus \{2\}`,
    tex`(-\infty, 2) ;; (-\infty, 2] \cup (2, \infty) ;; x < 2 \text{ and } x > 2 ;; (-\infty, 2) \cap (2, \infty) ;; 2 ;; \mathbb{R}`,
  ],
  "a set": [
    tex`\{1 \pm \sqrt{5}, -2\}`,
    tex`-2, 1 + \sqrt5, 1 - \sqrt5 ;; x = -2 \text{ or } x = 1 \mp \sqrt{5} ;; 1 - √5, 1 + √5, and -2`,
    tex`1 \pm \sqrt5 ;; 1 + \sqrt5, -2 ;; \{1 \pm \sqrt5, \pm 2\} ;; -2, -2, 1 + \sqrt5 ;; -2`,
  ],
  "a matrix": [
    tex`\begin{pmatrix} 1/2 & 0 \\ 3 & -1 \end{pmatrix}`,
    tex`\begin{bmatrix} 0.5 & 0 \\ 3 & -1 \\ \end{bmatrix} ;; [[1/2, 0], [3, -1]]`,
    tex`\begin{pmatrix} 1/2 & 3 \\ 0 & -1 \end{pmatrix} ;; \begin{vmatrix} 1/2 & 0 \\ 3 & -1 \end{vmatrix} ;; \begin{pmatrix} 1/2 \\ 0 \\ 3 \\ -1 \end{pmatrix} ;; (1/2, 0, 3, -1)`,
  ],
  "a percentage": [tex`25\%`, "25 ;; 25 percent ;; 0.25 ;; 1/4", tex`0.25\% ;; 2500 ;; 25^\circ ;; 25 cm`],
  "a length": [
    tex`50 \text{ cm}`,
    "50 ;; 50cm ;; 50 centimetres ;; 0.5 m",
    tex`50 m ;; 50 kg ;; 50 \text{ cm}^2 ;; 50 square cm ;; 0.5 ;; 50 cm/s`,
  ],
  "an angle": [tex`30^\circ`, "30 ;; 30 degrees ;; 30º", "30 radians ;; 30°C ;; 60°"],
  "another base": ["52_8", "52 ;; 52_{8}", "42 ;; 52_9"],
  words: [tex`\text{east}`, tex`East ;; \textbf{east}`, "west ;; east or west ;; not east ;; north-east"],
  "a letter": [tex`\text{(C)}`, "C ;; (C)", "B ;; C or D ;; C, D ;; not C"],
  "a time": [tex`4:30 \text{ p.m.}`, "4:30 p.m.", "4:30 a.m. ;; 4 ;; 30"],
};

for (const [kind, [reference, right, wrong]] of Object.entries(KINDS)) {
  test(`${kind} is judged by its value`, () => {
    const misjudged = (answers, expected) =>
      list(answers)
        .flatMap((answer) => [`So \\boxed{${answer}}.`, `Final Answer: ${answer}`])
        .filter((completion) => isPaid(reference, completion) !== expected);
    assert.deepEqual({ unpaid: misjudged(right, true), paid: misjudged(wrong, false) }, { unpaid: [], paid: [] });
  });
}

test("several boxes are a list where one is asked for, and otherwise a hedge", () => {
  const both = tex`So $x = \boxed{1}$ or $x = \boxed{-2}$.`;
  assert.deepEqual([isPaid("-2, 1", both), isPaid("1", both), isPaid("-2", both)], [true, false, false]);
  assert.equal(isPaid("8", tex`\boxed{\operatorname{sgn} 8}`), false);
  assert.equal(isPaid("8", tex`It is not \boxed{8}.`), false);
  assert.ok(isPaid("(1, 2)", "\\boxed{\\begin{pmatrix}\n1 \\\\\n2\n\\end{pmatrix}}"));
  assert.ok(isPaid("(1, 2)", "Final Answer: \\begin{pmatrix}\n1 \\\\\n2\n\\end{pmatrix}"));
});

test("the question's own sum, left undone, is no answer", () => {
  assert.equal(isPaid("7", tex`\boxed{3 + 4}`, "Ann has 3 cups and buys 4."), false);
  assert.equal(isPaid("120", tex`\boxed{x = \binom{10}{3}}`, tex`Compute $\binom{10}{3}$.`), false);
  assert.equal(isPaid("1024", tex`\boxed{2^{10}}`, "How many subsets have 10 things?"), true);
});

test("dozens are counted where the question speaks of them", () => {
  assert.equal(isPaid("7", "Final Answer: 7 dozen", "How many dozen eggs?"), true);
  assert.equal(isPaid("84", "Final Answer: 7 dozen", "How many eggs?"), true);
});

test("a product equals its expansion, and no other", () => {
  const small = fc.integer({ min: -30, max: 30 });
  const property = fc.property(fc.constantFrom(..."abnrtxyz"), small, small, (x, a, b) => {
    const product = tex`\boxed{(${x} + ${a})(${x} + ${b})}`;
    assert.equal(isPaid(`${x}^2 + ${a + b}${x} + ${a * b}`, product), true);
    assert.equal(isPaid(`${x}^2 + ${a + b}${x} + ${a * b + 1}`, product), false);
  });
  fc.assert(property, { seed: 4, numRuns: 50 });
});

test("what would take long to work out is given up", () => {
  const slow = [
    "9^{9^{9^9}}",
    "(9!)!",
    "1e999999999",
    tex`\binom{10^{9}}{10^{8}}`,
    "(x+1)^{99999999}",
    `${"9^{999}/7^{999}+".repeat(25)}x`,
    "(".repeat(100000),
    tex`\frac{`.repeat(300),
    `${"\\{\\pm".repeat(100)}1${"\\}".repeat(100)}`,
  ];
  for (const answer of slow) assert.equal(isPaid("8", `\\boxed{${answer}}`), false, answer.slice(0, 30));
});

test("no mix of notation throws", () => {
  const pieces = list(
    tex`\frac ;; \sqrt ;; \log ;; \sin ;; ^ ;; _ ;; { ;; } ;; ( ;; ) ;; [ ;; ] ;; \{ ;; \} ;; | ;; , ;; = ;; < ;; \pm ;; \cup ;; \setminus ;; \in ;; x ;; i ;; 0 ;; 2 ;; .5 ;; 1e999 ;; 9^{1200} ;; - ;; / ;; ! ;; \% ;; \infty ;; \approx ;;  or  ;;  cm ;;  million ;; \begin{pmatrix} ;; \end{pmatrix} ;; & ;; \\ ;; 万`,
  );
  const text = fc.array(fc.constantFrom(...pieces), { maxLength: 8 }).map((parts) => parts.join(""));
  const property = fc.property(
    text,
    text,
    (a, b) => void isPaid(a, `Final Answer: ${b}\n`) ?? void isPaid(a, `\\boxed{${b}}`),
  );
  fc.assert(property, { seed: 5, numRuns: Number(process.env.N ?? 500) });
});
