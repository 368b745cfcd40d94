/** Rank 0's view of ranks that have the same job. */
import { isDeepStrictEqual } from "node:util";
import type { Tensor } from "../../engine/device/tensor.js";
import type { Sums } from "../../engine/ranks/sums.js";
import { InputError } from "../../support/errors.js";
import { ALONE_ADVICE } from "../../support/launch.js";
import { settingsDifference } from "../folder/continuity.js";
import type { Fingerprints } from "../folder/results.js";
import type { Crew } from "./crew.js";
import type { Identity } from "./member.js";
import type { Answer, Call, Method } from "./messages.js";
import { type Piece, shareOut } from "./shares.js";
import { Waits } from "./waits.js";

/** How another rank's job differs from rank 0's, as the rest of a sentence about that rank. */
export function disagreement(own: Identity, { identity, choice }: Answer<"describe">): string | undefined {
  const setting = settingsDifference(own.settings, identity.settings);
  if (setting) return `has other settings than rank 0: ${setting}. ${ALONE_ADVICE}`;
  if (!isDeepStrictEqual(own.stages, identity.stages)) return `has other stages than rank 0. ${ALONE_ADVICE}`;
  const names = Object.keys({ ...own.fingerprints, ...identity.fingerprints }) as (keyof Fingerprints)[];
  const content = names.find((name) => own.fingerprints[name] !== identity.fingerprints[name]);
  if (content) return `differs from rank 0 in its ${content.replace("_", " ")}. Give every host the same files`;
  if (own.kind !== identity.kind)
    return `has another kind of device than rank 0. ${choice} Start one rank for each GPU, or set device to "cpu"`;
  const stage = (["sft", "dpo"] as const).find((each) => identity.longest[each] < own.longest[each]);
  if (stage)
    return (
      `has less memory than rank 0, too little for its ${stage.toUpperCase()} examples of ${own.longest[stage]} tokens. ` +
      `Set ${stage}.max_length to ${identity.longest[stage]}`
    );
  return undefined;
}

export class Team {
  readonly size: number;
  readonly waits: Waits;
  /** The rank that sampled each list of tokens. */
  readonly homes = new WeakMap<readonly number[], number>();

  constructor(
    readonly crew: Crew,
    readonly sums: Sums,
  ) {
    this.size = crew.world.size;
    this.waits = new Waits(this.size);
  }

  /** Waits until every rank has opened its job, refuses one that differs, and connects their devices. */
  async muster(own: Identity): Promise<void> {
    const { crew, sums } = this;
    for (const [i, other] of (await crew.askAll("describe")).entries()) {
      const how = disagreement(own, other);
      if (how) throw new InputError(`Rank ${crew.ranks[i]} ${how}.`);
    }
    const invitation = sums.invite();
    await Promise.all([crew.askAll("join", invitation), crew.unlessStopped(() => sums.join(invitation))]);
  }

  /** Rank 0's part in a sum that the others were told of. */
  sum(tensor: Tensor): Promise<void> {
    return this.waits.during(
      "sum",
      this.crew.unlessStopped(() => this.sums.sum(tensor)),
    );
  }

  /**
   * Shares the pieces out. Rank 0 does its own with `here`, and the others get the calls of `there`. Gives each rank's
   * indices, and its answers.
   */
  share<M extends Method>(
    pieces: readonly Piece[],
    here: (indices: number[]) => Promise<Answer<M>>[],
    there: (indices: number[]) => Call<M>[],
  ): { rank: number; indices: number[]; answers: Promise<Answer<M>>[] }[] {
    const shares = [...shareOut(pieces, this.size).entries()].filter(([, indices]) => indices.length > 0);
    // The others are set to work before rank 0 is busy.
    return shares.reverse().map(([rank, indices]) => {
      const answers = rank === 0 ? here(indices) : this.crew.ask(rank, there(indices));
      return { rank, indices, answers: answers.map((answer) => this.waits.during(rank, answer)) };
    });
  }
}
