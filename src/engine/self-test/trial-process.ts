/** The process of `runApart`. It prints each op as it starts, so that a crash has a name, and then the outcome. */
import { takeSeat } from "../ranks/seats.js";
import { type Outcome, runTrial } from "./trial.js";

const { trial, seat } = JSON.parse(process.argv[2]!);
const say = (outcome: Outcome) => console.log(JSON.stringify(outcome));
// It is on its parent's cores already.
takeSeat({ ...seat, cores: undefined });
say(await runTrial(trial, (op) => say({ op })));
