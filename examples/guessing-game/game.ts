import type { Environment } from "rl-train";

/** Guess a number from hints. With a gamma below 1, an earlier win is worth more. */
const game: Environment<{ secret: number; isWon: boolean }> = {
  start({ row, random }) {
    const highest = Number(row.highest);
    return {
      state: { secret: 1 + Math.floor(random() * highest), isWon: false },
      observation: `I am thinking of a number from 1 to ${highest}. Guess it, and write only the number.`,
    };
  },

  step(state, { reply }) {
    if (!/^\d+$/.test(reply)) return { observation: "Write only a number.", reward: -0.1 };
    state.isWon = Number(reply) === state.secret;
    if (state.isWon) return { reward: 1, done: true };
    return { observation: Number(reply) < state.secret ? "Higher." : "Lower." };
  },

  succeeded: (state) => state.isWon,
};

export default game;
