/** Takes the thinking that a reply begins with apart from its answer, as the reply streams. */
import { THINKING_TAGS } from "../../engine/text/thinking.js";
import { openEnd } from "./text-stream.js";

const [OPEN, CLOSE] = THINKING_TAGS as [string, string];

export class ThinkingStream {
  /** Where the answer starts in the reply, once that is known. */
  answerAt: number | undefined;
  #place: "start" | "opened" | "thinking" | "closed" = "start";
  #held = "";
  #length = 0;

  /** Takes more of the reply, and gives what is certain. The blanks around the thinking belong to neither part. */
  push(more: string, isLast = false): { thinking: string; text: string } {
    if (this.answerAt !== undefined) return { thinking: "", text: more };
    this.#held += more;
    this.#length += more.length;
    if (this.#place === "start") {
      const start = this.#held.trimStart();
      if (start.startsWith(OPEN)) [this.#place, this.#held] = ["opened", start.slice(OPEN.length)];
      else return { thinking: "", text: OPEN.startsWith(start) && !isLast ? "" : this.#answer() };
    }
    const thinking = this.#place === "closed" ? "" : this.#think(isLast);
    if (this.#place !== "closed") return { thinking, text: "" };
    this.#held = this.#held.trimStart();
    return { thinking, text: this.#held === "" ? "" : this.#answer() };
  }

  #think(isLast: boolean): string {
    const held = this.#place === "opened" ? this.#held.trimStart() : this.#held;
    const close = held.indexOf(CLOSE);
    const thinking = held.slice(0, close >= 0 ? close : held.length - (isLast ? 0 : openEnd(held, [CLOSE]))).trimEnd();
    this.#held = held.slice(close >= 0 ? close + CLOSE.length : thinking.length);
    if (close >= 0) this.#place = "closed";
    else if (thinking !== "") this.#place = "thinking";
    return thinking;
  }

  #answer(): string {
    this.answerAt = this.#length - this.#held.length;
    return this.#held;
  }
}
