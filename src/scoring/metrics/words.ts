/** Finds words. Chinese and Japanese have no spaces, so each of their characters is one, as in word processors. */

/** Marks that part words with no space beside them: Chinese punctuation, the long dash and the ellipsis. */
const PARTING = /[、-〄〈-〠・！（），：；？［］｛｝～｡-･—…]/g;

export function withPartingAsSpace(text: string): string {
  return text.replace(PARTING, " ");
}

const [SPACE, UNSPACED, ACCENT, LETTER, SYMBOL] = [1, 2, 3, 4, 5];
/** Each code point's kind, once it has been met. A pattern for every character of a text takes several times as long. */
const KINDS = new Uint8Array(0x110000);

function learnKind(code: number): number {
  const character = withPartingAsSpace(String.fromCodePoint(code));
  const patterns = [/\s/, /[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}ー]/u, /\p{M}/u, /[\p{L}\p{N}]/u];
  KINDS[code] = [SPACE, UNSPACED, ACCENT, LETTER].find((_, i) => patterns[i]!.test(character)) ?? SYMBOL;
  return KINDS[code]!;
}

/** Visits each unspaced character, with its code point, and each run of other characters between spaces. */
function scan(
  text: string,
  onCharacter: (code: number) => void,
  onRun: (start: number, end: number, hasLetter: boolean) => void,
): void {
  let start = -1;
  let hasLetter = false;
  for (let i = 0; i < text.length; i++) {
    const code = text.codePointAt(i)!;
    const kind = KINDS[code] || learnKind(code);
    if (kind === SPACE || kind === UNSPACED) {
      if (start >= 0) onRun(start, i, hasLetter);
      if (kind === UNSPACED) onCharacter(code);
      start = -1;
      hasLetter = false;
    } else if (kind !== ACCENT) {
      if (start < 0) start = i;
      hasLetter ||= kind === LETTER;
    }
    if (code > 0xffff) i++;
  }
  if (start >= 0) onRun(start, text.length, hasLetter);
}

/** An unspaced character stands as its code point, which needs no string. */
export type Word = string | number;

export function splitWords(text: string): Word[] {
  const words: Word[] = [];
  scan(
    text,
    (code) => words.push(code),
    (start, end) => words.push(text.slice(start, end)),
  );
  return words;
}

/** The words that have a letter or a digit, so not a dash or a list's bullet. */
export function countWords(text: string): number {
  let count = 0;
  scan(
    text,
    () => count++,
    (_start, _end, hasLetter) => hasLetter && count++,
  );
  return count;
}
