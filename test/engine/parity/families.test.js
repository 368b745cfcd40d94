import { fileURLToPath } from "node:url";
import { testBackends } from "../../helpers/backends.js";
import { describeOthers } from "./checks.js";

/** It uses every variant of the ops that the others do, but partial RoPE, which the op table covers. */
const ON_EVERY_BACK_END = ["gemma4"];

// To save time the others run on the best CPU back end and on a real GPU, unless RL_TRAIN_TEST_BACKENDS names more.
const all = await testBackends();
const some = process.env.RL_TRAIN_TEST_BACKENDS ? all : all.filter(({ name }, i) => i === 0 || name === "cuda");
await describeOthers(fileURLToPath(new URL("../../fixtures/parity", import.meta.url)), (name) =>
  ON_EVERY_BACK_END.includes(name) ? all : some,
);
