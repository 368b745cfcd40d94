/** Shares work out among ranks by its length. */
import { sum } from "../../support/numbers.js";

export interface Piece {
  /** Pieces of one family have a prompt in common, which a rank computes once. */
  family: unknown;
  /** The lengths of that prompt and of the rest. */
  shared: number;
  own: number;
  /** The rank that sampled it, and so may have kept its activations. */
  home?: number;
}

interface Share {
  load: number;
  /** The indices of its pieces, by family. */
  families: Map<unknown, number[]>;
}

const lightestOf = (shares: Share[]) => shares.reduce((a, b) => (b.load < a.load ? b : a));

/** Moves the piece that most lightens the heaviest share, without making another as heavy. False if there is none. */
function improve(shares: Share[], pieces: readonly Piece[]): boolean {
  const [from, to] = [shares.reduce((a, b) => (b.load > a.load ? b : a)), lightestOf(shares)];
  let best = { peak: from.load, index: -1, saved: 0, added: 0 };
  for (const [family, members] of from.families) {
    for (const index of members) {
      const { shared, own } = pieces[index]!;
      const [saved, added] = [own + (members.length === 1 ? shared : 0), own + (to.families.has(family) ? 0 : shared)];
      const peak = Math.max(from.load - saved, to.load + added);
      if (peak < best.peak) best = { peak, index, saved, added };
    }
  }
  if (best.index < 0) return false;
  const { family } = pieces[best.index]!;
  const left = from.families.get(family)!.filter((index) => index !== best.index);
  if (left.length > 0) from.families.set(family, left);
  else from.families.delete(family);
  to.families.set(family, [...(to.families.get(family) ?? []), best.index]);
  from.load -= best.saved;
  to.load += best.added;
  return true;
}

/**
 * For each rank, the indices of its pieces, in order. Families go whole, the longest first, each to its home or else to
 * the rank that has least. Then one is split wherever that shortens the longest share, although its prompt is then computed twice.
 */
export function shareOut(pieces: readonly Piece[], ranks: number): number[][] {
  const families = new Map<unknown, { members: number[]; load: number }>();
  for (const [index, { family, shared }] of pieces.entries()) {
    if (!families.has(family)) families.set(family, { members: [], load: shared });
    families.get(family)!.members.push(index);
  }
  for (const each of families.values()) each.load += sum(each.members.map((index) => pieces[index]!.own));
  const shares = Array.from({ length: ranks }, (): Share => ({ load: 0, families: new Map() }));
  for (const [family, { members, load }] of [...families].sort(([, a], [, b]) => b.load - a.load)) {
    const share = shares[pieces[members[0]!]!.home ?? -1] ?? lightestOf(shares);
    share.families.set(family, members);
    share.load += load;
  }
  while (improve(shares, pieces));
  return shares.map(({ families }) => [...families.values()].flat().sort((a, b) => a - b));
}
