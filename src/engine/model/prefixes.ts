/** Finds the tokens that prompts share, so that they are computed once, in sampling and in training alike. */
import { sum } from "../../support/numbers.js";

/** Items whose prompts have the same first `shared` tokens. */
export interface Family<T> {
  members: T[];
  shared: number;
}

/** Families whose prompts all have the same first `shared` tokens, which may be none. */
export interface Clan<T> {
  families: Family<T>[];
  shared: number;
}

/** A shorter prefix saves too little to pay for a second level of segments. */
export const LONG_PREFIX = 64;

/** The items that have one prompt. */
interface Group<T> {
  members: T[];
  prompt: readonly number[];
}

export function commonLength(a: readonly number[], b: readonly number[], limit: number): number {
  let length = 0;
  while (length < limit && a[length] === b[length]) length++;
  return length;
}

function groupBy<T>(items: readonly T[], keyOf: (item: T) => unknown): T[][] {
  const groups = new Map<unknown, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (groups.has(key)) groups.get(key)!.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

function groupsOf<T>(items: readonly T[], promptOf: (item: T) => readonly number[]): Group<T>[] {
  // A group's items mostly come one after another, and comparing is far quicker than making a key.
  let last = { prompt: [] as readonly number[], key: "" };
  const keyOf = (item: T) => {
    const prompt = promptOf(item);
    const isSame =
      prompt.length === last.prompt.length && commonLength(prompt, last.prompt, prompt.length) === prompt.length;
    if (!isSame) last = { prompt, key: prompt.join() };
    return last.key;
  };
  return groupBy(items, keyOf).map((members) => ({ members, prompt: promptOf(members[0]!) }));
}

/** A prompt's last token is never shared, as its row predicts each item's own first token. */
function sharedLength(groups: readonly Group<unknown>[]): number {
  const first = groups[0]!.prompt;
  return groups.reduce((most, { prompt }) => commonLength(prompt, first, Math.min(most, prompt.length - 1)), Infinity);
}

/** The sets of groups with a long prefix in common that save the most tokens. A group is in one set at most. */
function kindred<T>(groups: Group<T>[]): { groups: Group<T>[]; shared: number }[] {
  if (groups.length < 2) return [];
  const shared = sharedLength(groups);
  const longer = groups.filter(({ prompt }) => prompt.length - 1 > shared);
  const finer = groupBy(longer, ({ prompt }) => prompt[shared]).flatMap(kindred);
  const saved = (sets: typeof finer) => sum(sets.map((set) => (set.groups.length - 1) * set.shared));
  const whole = [{ groups, shared }];
  return shared >= LONG_PREFIX && saved(whole) >= saved(finer) ? whole : finer;
}

/** A group of several is a family. Items with a prompt of their own are one more, and share what they all begin with. */
function familiesOf<T>(groups: readonly Group<T>[]): Family<T>[] {
  const loners = groups.filter(({ members }) => members.length === 1);
  return [...groups.filter(({ members }) => members.length > 1).map((group) => [group]), loners]
    .filter((set) => set.length > 0)
    .map((set) => ({ members: set.flatMap(({ members }) => members), shared: sharedLength(set) }));
}

/** Two levels of sharing: a long prefix, such as a description of tools, and under it each group's prompt. */
export function clansOf<T>(items: readonly T[], promptOf: (item: T) => readonly number[]): Clan<T>[] {
  if (items.some((item) => promptOf(item).length === 0)) throw new Error("A prompt is empty.");
  const groups = groupsOf(items, promptOf);
  const sets = kindred(groups);
  const taken = new Set(sets.flatMap((set) => set.groups));
  return [...sets, { groups: groups.filter((group) => !taken.has(group)), shared: 0 }]
    .filter((set) => set.groups.length > 0)
    .map((set) => ({ families: familiesOf(set.groups), shared: set.shared }));
}
