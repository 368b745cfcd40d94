/** A page on disk. It is replaced whole when its figures change, and its state alone is written in place. */
import { randomUUID } from "node:crypto";
import { closeSync, openSync, readSync, writeSync } from "node:fs";
import { basename, dirname } from "node:path";
import { InputError, messageOf } from "../support/errors.js";
import { writeFileAtomic } from "../support/files.js";
import { requireOwn } from "../support/own-files.js";
import { command, option } from "../support/wording.js";
import { BEFORE_STATE, type Page, pageHtml, REPORT_START, STATE_BYTES, stateBlock } from "./html.js";
import type { PageState } from "./page/state.js";

/** Lends `use` the file and its key, if it is a page that has one. Any other file is left as it is. */
function withKey<T>(path: string, use: (key: string, file: number) => T): T | undefined {
  let file: number | undefined;
  try {
    file = openSync(path, "r+");
    const head = Buffer.alloc(BEFORE_STATE.length + STATE_BYTES);
    readSync(file, head);
    const text = head.toString();
    const key = text.startsWith(BEFORE_STATE) && JSON.parse(text.slice(BEFORE_STATE.length)).key;
    return key ? use(key, file) : undefined;
  } catch {
    // A page that cannot be marked falls silent, and writing the whole of it reports the cause.
    return undefined;
  } finally {
    if (file !== undefined) closeSync(file);
  }
}

/** It takes no new room on the disk and does not wait, so it also works when the disk is full or the process is exiting. */
export function markPage(path: string, state: PageState): void {
  withKey(path, (key, file) => writeSync(file, stateBlock({ ...state, key, at: Date.now() }), BEFORE_STATE.length));
}

/** Replaces no file but an earlier report. Where it `isKept` current, pages that are open on the earlier one follow it. */
export async function writePage(path: string, page: Page, state: PageState, isKept: boolean): Promise<void> {
  const isReport = (content: Buffer) => content.indexOf(REPORT_START) === 0;
  const elsewhere = `give ${command("report")} another file with ${option("out")}`;
  const advice = `Move it, or ${elsewhere}.`;
  await requireOwn(dirname(path), { maker: "report", marks: { [basename(path)]: isReport }, advice });
  const key = isKept ? (withKey(path, (earlier) => earlier) ?? randomUUID()) : undefined;
  await writeFileAtomic(path, pageHtml(page, { ...state, key, at: Date.now() })).catch((error) => {
    throw new InputError(`Cannot write ${path} (${messageOf(error)}). Mend that, or ${elsewhere}.`);
  });
}
