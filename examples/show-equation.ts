import type { RewardFunction } from "rl-train";

/** 1 for a completion that shows its working as an equation, such as "12 + 7 = 19". */
const showsEquation: RewardFunction = ({ completion }) => (/\d ?[-+*/×÷] ?[\d.]+ ?= ?\d/.test(completion) ? 1 : 0);

export default showsEquation;
