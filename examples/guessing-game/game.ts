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
    const guess = /\d+/.exec(reply)?.[0];
    if (guess === undefined) return { observation: "Write a number." };
    state.isWon = Number(guess) === state.secret;
    if (state.isWon) return { reward: 1, done: true };
    return { observation: Number(guess) < state.secret ? "Higher." : "Lower." };
  },

  succeeded: (state) => state.isWon,
};

export default game;
