import type { ChildProcess } from "node:child_process";
import { mask } from "./masking.js";

/** How long the output of a program that has ended is still read. One that it started may hold the pipe for ever. */
const LINGER_MS = 1000;
const LONGEST_LINE = 2 ** 16;

/** Passes what a user's program prints on to standard error, in whole lines so that its keys can be masked. */
export function relayOutput(child: ChildProcess, names: readonly ("stdout" | "stderr")[]): void {
  for (const stream of names.flatMap((name) => child[name] ?? [])) {
    let held = "";
    const pass = (length: number) => {
      if (length > 0) process.stderr.write(mask(held.slice(0, length)));
      held = held.slice(length);
    };
    stream.setEncoding("utf8").on("data", (text) => {
      held += text;
      const whole = Math.max(held.lastIndexOf("\n"), held.lastIndexOf("\r")) + 1;
      pass(held.length - whole > LONGEST_LINE ? held.length : whole);
    });
    stream.on("close", () => pass(held.length));
    child.on("exit", () => setTimeout(() => stream.destroy(), LINGER_MS).unref());
  }
}
