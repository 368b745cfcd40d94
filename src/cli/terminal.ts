/** What the process does when its terminal closes. */
import { closeSync, fstatSync, readSync, statSync } from "node:fs";
import { devNull } from "node:os";
import { basename } from "node:path";
import { isatty } from "node:tty";

/** In place of a terminal, GNU's `nohup` gives its command a `/dev/null` that cannot be read. */
function hasNohupsInput(): boolean {
  const input = fstatSync(0);
  if (!input.isCharacterDevice() || input.rdev !== statSync(devNull).rdev) return false;
  try {
    readSync(0, Buffer.alloc(1));
    return false;
  } catch {
    return true;
  }
}

/**
 * `nohup` has SIGHUP ignored, which Node undoes before any of our code runs. So it is known by what else it leaves: a log
 * that goes to a file, with its own name as the shell's command or, where it has started a script, with its input.
 */
export function isUnderNohup(): boolean {
  const log = fstatSync(2);
  if (isatty(2) || log.isFIFO() || log.isSocket()) return false;
  return basename(process.env._ ?? "") === "nohup" || hasNohupsInput();
}

/** Lets the process save and exit in order, though nothing that it prints can be read any more. */
export function outliveTerminal(): void {
  process.stderr.on("error", () => {});
  const terminals = [0, 1, 2].filter(isatty);
  // As it exits, Node restores each terminal that is still open, and aborts if that one has hung up.
  process.on("exit", () => {
    for (const stream of terminals) if (!isatty(stream)) closeSync(stream);
  });
}
