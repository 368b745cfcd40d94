/** Replies on disk, each filed under all that it depends on. So one that is found is good whatever else has changed. */
import { hash } from "node:crypto";
import { openSampleJournal } from "../../support/journal.js";

export function nameOf(request: unknown): string {
  return hash("sha256", JSON.stringify(request)).slice(0, 24);
}

/** `conditions` are what all the replies depend on. */
export async function openReplyJournal<Entry extends object>(path: string, conditions: unknown) {
  const { earlier, onSample } = await openSampleJournal<Entry & { name: string }>(path, conditions, true);
  const found = new Map(earlier.map(({ name, ...entry }) => [name, entry as Entry]));
  return {
    size: found.size,
    find: (request: unknown): Entry | undefined => found.get(nameOf(request)),
    add(request: unknown, entry: Entry): Entry {
      onSample({ name: nameOf(request), ...entry });
      return entry;
    },
  };
}
export type ReplyJournal<Entry extends object> = Awaited<ReturnType<typeof openReplyJournal<Entry>>>;
