/** The part of a report that comes from `rollouts.jsonl`. */
import { leadingWithin } from "../../report/clip.js";
import { type GroupRules, groupOf, type LoggedGroup, leftOutNote } from "../../report/groups.js";
import type { LogSampler } from "../../report/logs.js";
import type { ReportData } from "../../report/page/data.js";
import { type Entry, isJudged, termName, withImpliedAccuracy } from "../../scoring/settings.js";
import { LOGGED_GROUPS } from "../../support/run-layout.js";
import { TASK_REWARDS } from "../../tasks/table.js";
import type { Config } from "../config/config.js";

/** So many of the latest groups are shown, and as many from the rest of the run. */
const GROUPS = 30;
const MAX_GROUP_CHARACTERS = 4e6;

function rulesOf({ rewards, grpo }: Config): GroupRules {
  const builtIn = grpo.scale_rewards === "group" ? "scaled" : "centred";
  const terms: readonly (Entry & { reward_cut_off?: boolean })[] = withImpliedAccuracy(rewards, TASK_REWARDS);
  const countsCutOff = terms.some(({ type, reward_cut_off }) => type === "accuracy" && reward_cut_off);
  const unpaid = terms.filter((entry) => entry.reward_cut_off === false && (!countsCutOff || isJudged(entry)));
  return {
    weights: new Map(terms.map((entry) => [termName(entry), entry.weight])),
    advantage: typeof grpo.advantage === "string" ? builtIn : "own",
    masksCutOff: grpo.mask_cut_off,
    unpaidWhenCutOff: unpaid.map(termName),
  };
}

export async function groupsOf(
  log: LogSampler<LoggedGroup>,
  config: Config,
): Promise<Pick<ReportData, "groups" | "groupLog">> {
  const rules = rulesOf(config);
  const { total, lines } = await log.sample(GROUPS);
  const all = lines.map(({ line, number }) => groupOf(line, number, rules));
  const groups = leadingWithin(all.reverse(), MAX_GROUP_CHARACTERS).reverse();
  const numbers = groups.map(({ number }) => number);
  const note = leftOutNote(numbers, total, LOGGED_GROUPS, config.grpo.batch_size);
  return { groups, groupLog: { total, weights: [...rules.weights], note } };
}
