/** Finds the tokens that prompts share, so that they are computed once, in sampling and in training alike. */

/** Items whose prompts have the same first `shared` tokens. */
export interface Family<T> {
  members: T[];
  shared: number;
}

function commonLength(a: readonly number[], b: readonly number[], limit: number): number {
  let length = 0;
  while (length < limit && a[length] === b[length]) length++;
  return length;
}

/**
 * Items with one prompt share all of it but the last token, whose row predicts each one's own first token. Those with
 * a prompt of their own still share whatever they all begin with, such as a system prompt.
 */
export function familiesOf<T>(items: readonly T[], promptOf: (item: T) => readonly number[]): Family<T>[] {
  const byPrompt = new Map<string, Family<T>>();
  for (const item of items) {
    const prompt = promptOf(item);
    if (prompt.length === 0) throw new Error("A prompt is empty.");
    const key = prompt.join();
    if (!byPrompt.has(key)) byPrompt.set(key, { members: [], shared: prompt.length - 1 });
    byPrompt.get(key)!.members.push(item);
  }
  const groups = [...byPrompt.values()].filter(({ members }) => members.length > 1);
  const loners = [...byPrompt.values()].flatMap(({ members }) => (members.length > 1 ? [] : members));
  if (loners.length === 0) return groups;
  const prompts = loners.map(promptOf);
  const shared = prompts.reduce((most, p) => commonLength(p, prompts[0]!, Math.min(most, p.length - 1)), Infinity);
  return [...groups, { members: loners, shared }];
}
