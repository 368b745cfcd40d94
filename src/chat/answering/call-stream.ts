/** Keeps tool calls out of a reply's text as it streams. */
import { SYNTAXES } from "../../engine/text/call-syntaxes.js";
import { type CallSyntax, type ParsedReply, writtenCalls } from "../../engine/text/tool-calls.js";
import { openEnd } from "./text-stream.js";

/** The text that starts a call, up to its arguments. With no `name`, up to where the model writes one. */
export function callOpening(syntax: CallSyntax, name: string | undefined): string {
  const { first, afterName } = SYNTAXES[syntax];
  return name === undefined ? first : (first + name + afterName).trimEnd();
}

/** A call as OpenAI's API gives it. */
export interface WrittenCall {
  name: string;
  arguments: string;
}

/** A call that the prompt began and the model spoiled. The caller asked for it, so it gets what the model wrote. */
function spoiledCall(text: string, syntax: CallSyntax): WrittenCall | undefined {
  const { first, afterName, close, last } = SYNTAXES[syntax];
  const mark = afterName.trimEnd();
  const end = text.indexOf(mark, first.length);
  if (end <= first.length) return undefined;
  const upToClose = (part: string) => (close ? part.split(close)[0]! : part).trim();
  const [written, ending] = [upToClose(text.slice(end + mark.length)), upToClose(last)];
  // That ending closes the call, and not its arguments.
  const given = written.endsWith(ending) ? written.slice(0, written.length - ending.length) : written;
  return { name: text.slice(first.length, end), arguments: given.trim() };
}

export class CallStream {
  #given = "";
  #held: string;
  #isInCall: boolean;

  /** `opening` is the start of a call that the prompt has written for the model. */
  constructor(
    private readonly syntax: CallSyntax,
    private readonly parse: (text: string) => ParsedReply,
    private readonly opening = "",
  ) {
    this.#held = opening;
    this.#isInCall = opening !== "";
  }

  /** Takes more of the reply, and gives what cannot be part of a call. From the first call on, all waits for the end. */
  push(text: string): string {
    this.#held += text;
    if (this.#isInCall) return "";
    const openings = this.syntax === "json" ? ["{", "<|python_tag|>"] : [SYNTAXES[this.syntax].open];
    const found = openings.map((opening) => this.#held.indexOf(opening)).filter((at) => at >= 0);
    this.#isInCall = found.length > 0;
    const end = Math.min(...found, this.#held.length - openEnd(this.#held, openings));
    // Space before a call is no part of the text.
    const said = this.#held.slice(0, end).trimEnd();
    this.#held = this.#held.slice(said.length);
    this.#given += said;
    return said;
  }

  /** The rest of the text, and the calls. A call that cannot be read stays in the text, unless it was asked for. */
  end(): { text: string; calls: WrittenCall[] } {
    const parsed = this.parse(this.#given + this.#held);
    const calls = writtenCalls(parsed);
    if (calls.length === 0) {
      const forced = this.opening !== "" && spoiledCall(this.#held, this.syntax);
      return forced ? { text: "", calls: [forced] } : { text: this.#held, calls };
    }
    const unreadable = parsed.calls.flatMap((call) => call.invalid?.text ?? []);
    const content = [parsed.content, ...unreadable].filter(Boolean).join("\n");
    return { text: content.slice(this.#given.trimStart().length), calls };
  }
}
