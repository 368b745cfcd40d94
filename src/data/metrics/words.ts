/** Finds words. Chinese and Japanese have no spaces, so each of their characters is one, as in word processors. */

const UNSPACED = String.raw`\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}ー`;
/** Marks that part words with no space beside them: Chinese punctuation, the long dash and the ellipsis. */
const PARTING = /[、-〄〈-〠・！（），：；？［］｛｝～｡-･—…]/g;
const WORD = new RegExp(`[${UNSPACED}]\\p{M}*|[^\\s${UNSPACED}]+`, "gu");

export function withPartingAsSpace(text: string): string {
  return text.replace(PARTING, " ");
}

/** Each Chinese or Japanese character, and each run of other characters between spaces. */
export function splitWords(text: string): string[] {
  return text.match(WORD) ?? [];
}

/** The words that have a letter or a digit, so not a dash or a list's bullet. */
export function countWords(text: string): number {
  return splitWords(withPartingAsSpace(text)).filter((word) => /[\p{L}\p{N}]/u.test(word)).length;
}
