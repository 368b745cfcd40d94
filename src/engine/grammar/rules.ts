/** A grammar in xgrammar's EBNF, as it is being written. Its expressions are plain strings. */

const MOST_RULES = 20_000;
/** The library tries the whole vocabulary in each state that takes many characters, which costs 10 to 70 ms. */
const MOST_WIDE_STATES = 200;

/** A schema asks for something that no grammar here enforces. */
export class Unsupported extends Error {}

export const NOTHING = '""';

export const literal = (text: string) => JSON.stringify(text);

export const either = (choices: readonly string[]) => `(${choices.join(" | ")})`;

export class Rules {
  readonly #names = new Map<string, string>();
  readonly #lines: string[] = [];
  #wideStates = 0;

  /** The name of the rule for `key`, which is written once. `body` may ask for the same key. */
  named(key: string, body: () => string): string {
    let name = this.#names.get(key);
    if (name) return name;
    if (this.#names.size === MOST_RULES) throw new Unsupported(`it is too large: it takes over ${MOST_RULES} rules`);
    name = `r${this.#names.size}`;
    this.#names.set(key, name);
    this.#lines.push(`${name} ::= ${body()}`);
    return name;
  }

  /** Counts a state that takes many characters, and returns whether the grammar can afford it. */
  affordsWideState(): boolean {
    return ++this.#wideStates <= MOST_WIDE_STATES;
  }

  grammar(root: string): string {
    return [`root ::= ${root}`, ...this.#lines].join("\n");
  }
}
