/**
 * Times the grading of MATH-500 beside Math-Verify's: its 500 solutions, and Qwen3's 500 answers. Neither side's imports
 * are timed. RL_TRAIN_TEST_DATA names the folder that holds math500/.
 */
import { math500, ourVerdicts, theirVerdicts } from "../test/live/math-verify.js";

const pairs = [
  ...math500("test.json").map(({ answer, solution }) => [answer, solution]),
  ...math500("qwen3_answers.json").map(({ answer, prediction }) => [answer, prediction]),
];
const [ours, theirs] = [ourVerdicts(pairs).seconds, theirVerdicts(pairs).seconds];
console.log(
  `rl-train ${ours.toFixed(2)} s, Math-Verify ${theirs.toFixed(2)} s: ${(theirs / ours).toFixed(1)} times as fast`,
);
