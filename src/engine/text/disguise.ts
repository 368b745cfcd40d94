import { anyOf } from "./tokenizer.js";

/** Hides some strings behind stand-ins that no tokenizer knows, and brings them back. */
export class Disguise {
  /** A Unicode noncharacter, then a private-use character that numbers the string. The mark itself is hidden too. */
  static readonly MARK = "\uFDD0";
  private static readonly FIRST = 0xf0000;
  private readonly texts: string[];
  private readonly usual: RegExp;
  private readonly all: RegExp;
  private readonly inReply: RegExp;

  /** `hide` hides `usual`, `hideAll` hides `others` too, and `hideInReply` leaves the marks that replies are written with. */
  constructor(usual: readonly string[], others: readonly string[], replyMarks: readonly string[]) {
    this.texts = [...new Set([Disguise.MARK, ...usual, ...others])];
    this.usual = anyOf([Disguise.MARK, ...usual]);
    this.all = anyOf(this.texts);
    this.inReply = anyOf([Disguise.MARK, ...usual.filter((text) => !replyMarks.includes(text))]);
  }

  hideInReply(text: string): string {
    return text.replace(this.inReply, this.standIn);
  }

  hide(text: string): string {
    return text.replace(this.usual, this.standIn);
  }

  hideAll(text: string): string {
    return text.replace(this.all, this.standIn);
  }

  /** A copy of a JSON value, with `hide` applied to every string and key. */
  hideIn<T>(value: T): T {
    if (typeof value === "string") return this.hide(value) as T;
    if (Array.isArray(value)) return value.map((item) => this.hideIn(item)) as T;
    if (typeof value !== "object" || value === null) return value;
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [this.hide(key), this.hideIn(item)])) as T;
  }

  readonly restore = (text: string): string =>
    text.replace(/\uFDD0(.)/gu, (found, number) => this.texts[number.codePointAt(0) - Disguise.FIRST] ?? found);

  private readonly standIn = (found: string): string =>
    Disguise.MARK + String.fromCodePoint(Disguise.FIRST + this.texts.indexOf(found));
}
