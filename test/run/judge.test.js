import assert from "node:assert/strict";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { z } from "zod";
import { compare, dryRun, evaluate, judgeAnswers, judgePairs, loadConfig, train } from "#dist/index.js";
import { scriptedModel, tagged, verdict } from "../helpers/judges.js";
import { assertRefused } from "../helpers/refusals.js";
import { cli, tinyModelFolder, tinyRunConfig } from "../helpers/runs.js";
import { fileWith, jsonLines, readJson, readLines, scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";
import { scriptedServer } from "../helpers/serving.js";

const ROWS = Array.from({ length: 8 }, (_, i) => ({
  question: `Tell of town ${i}.`,
  answer: "It is good.",
  context: `It is good.\n${"And so on. ".repeat(30)}`,
}));
const [GOOD, BAD] = ["It is good.", "It is bad."].map((text) => ROWS.map(() => text));
const CRITERIA = { criteria: ["helpfulness"] };

/** Likes the word "good", and cannot answer about the word "odd". */
function liking(prompt) {
  const likes = (tag) => tagged(prompt, tag)?.includes("good");
  if (prompt.includes("odd")) return "?";
  if (tagged(prompt, "claim_1"))
    return JSON.stringify({
      claim_1: { reason: "So.", verdict: likes("claim_1") && likes("context") ? "supported" : "unsupported" },
    });
  if (tagged(prompt, "answer_A"))
    return verdict({ winner: likes("answer_A") === likes("answer_B") ? "tie" : likes("answer_A") ? "A" : "B" });
  return tagged(prompt, "answer") ? verdict({ score: likes("answer") ? 5 : 2 }) : '{"steps": ["Read."]}';
}
const likingJudge = () => ({ chatModel: scriptedModel(liking), retries: 0 });

async function stored(predictions) {
  const out = scratchFolder();
  await evaluate({ predictions }, { data: { test: ROWS } }, { out });
  return out;
}

test("every judge is a term from 0 to 1, and an error leaves its sample out", async () => {
  const judge = likingJudge();
  const rewards = ["judge", "g_eval", "pairwise", "faithfulness", "context_recall"].map((type) => ({ type, judge }));
  const settings = { data: { test: ROWS.slice(0, 3) }, rewards, eval: { metric: "reward" } };
  const { samples, summary } = await evaluate({ predictions: [GOOD[0], BAD[0], "It is odd."] }, settings);
  assert.deepEqual(
    samples.map(({ reward, reward_terms }) => [reward, ...Object.values(reward_terms)]),
    [
      [4.5, 1, 1, 0.5, 1, 1],
      [1.5, 0.25, 0.25, 0, 0, 1],
      [null, null, null, null, null, 1],
    ],
  );
  assert.deepEqual(samples[1].judgements.faithfulness.unsupported, [BAD[0]]);
  const { score, criteria, errors } = summary.judges.judge;
  assert.deepEqual([score, criteria.helpfulness, errors, summary.score], [3.5, 3.5, { unreadable: 1 }, 3]);
  assert.deepEqual([summary.judges.pairwise.win_rates.loss.rate, summary.reward_failures], [0.5, 1]);
});

test("an evaluation reports emptied answers and self-judging, and pays for no sampled try", async () => {
  const chatModel = scriptedModel((prompt) =>
    tagged(prompt, "answer") ? liking(prompt) : prompt.includes("0") ? { text: "", finishReason: "length" } : GOOD[0],
  );
  const warnings = [];
  const rewards = [{ type: "judge", ...CRITERIA, judge: { chatModel } }];
  const settings = { data: { test: ROWS }, rewards, eval: { k: 3 } };
  const { summary, samples } = await evaluate({ chatModel }, settings, { observer: { warn: (w) => warnings.push(w) } });
  assert.deepEqual(
    [summary.emptied, samples[0].judgements.judge.emptied, summary.judges.judge.usage.calls],
    [1, true, 7],
  );
  assert.match(warnings.join("\n"), /judging its own answers.*\n1 of 8 answers were emptied by the token limit/);
});

test("in an episode, the context is what the tools gave", async () => {
  const tools = [{ name: "find", description: "Finds.", parameters: z.object({}), run: () => "All is good." }];
  const call = { text: "", toolCalls: [{ name: "find", arguments: {} }] };
  const chatModel = scriptedModel((prompt) => (prompt.includes("0") && !prompt.includes("All") ? call : GOOD[0]));
  const test = ROWS.slice(0, 2).map(({ context, ...row }) => row);
  const settings = { data: { test }, tools, rewards: [{ type: "context_recall", judge: likingJudge() }] };
  assert.deepEqual(
    (await evaluate({ chatModel }, settings)).samples.map(({ reward }) => reward),
    [1, 0],
  );
  await assertRefused(() => evaluate({ chatModel }, { ...settings, tools: [] }), /row 1: no "context" field/);
});

const grpoConfig = (reward, changes) =>
  tinyRunConfig({
    rewards: [{ type: "judge", ...CRITERIA, ...reward }],
    grpo: { max_steps: 2, max_new_tokens: 4, eval_steps: null },
    ...changes,
  });
const STAGES = { stages: ["prepare", "grpo"] };

test("GRPO trains on a local judge beside the policy, whose memory counts in the budget", async () => {
  const judge = { model: tinyModelFolder, max_prompt_tokens: 1000 };
  const config = grpoConfig({ judge, reward_cut_off: true }, { threads: 1, memory_budget: 0.5 });
  const { warnings } = await train(config, STAGES);
  const steps = readLines(config.output_dir, "metrics.jsonl");
  assert.ok(steps.length === 2 && steps.every(({ reward, grad_norm }) => reward > 0 && reward < 1 && grad_norm > 0));
  assert.match(warnings.join(), /judging its own answers/);
  const { memory } = await dryRun(config, STAGES);
  const taken = 2 ** 29 - memory.budget;
  assert.ok(taken > memory.bytes.weights);
  await assertRefused(() => dryRun({ ...config, memory_budget: (1.1 * taken) / 2 ** 30 }, STAGES), /for judges/);
});

test("in GRPO a cut-off completion earns 0 unasked, an error is no reward, and too many stop the run", async () => {
  const chatModel = scriptedModel((_, call) => (call % 2 ? "?" : verdict({ score: 5 })));
  const judge = { chatModel, retries: 0 };
  const samplesOf = async (config) => {
    await train(config, STAGES);
    return readLines(config.output_dir, "rollouts.jsonl").flatMap(({ samples }) => samples);
  };
  const cut = (await samplesOf(grpoConfig({ judge }))).filter(({ finish_reason }) => finish_reason === "length");
  assert.ok(cut.length > 0 && cut.every(({ reward, judgements }) => reward === 0 && !judgements));
  const config = grpoConfig({ judge, reward_cut_off: true });
  const failed = (await samplesOf(config)).filter(({ judgements }) => judgements.judge.error);
  assert.ok(failed.length > 0 && failed.every(({ reward, advantage }) => reward === null && advantage === null));
  assert.equal(readJson(config.output_dir, "config.json").rewards[0].judge.chatModel, "(given in code)");
  await assert.rejects(
    train(grpoConfig({ judge, reward_cut_off: true, max_failures: 1 }), STAGES),
    /"judge" failed in 2/,
  );
});

test("a judge that cannot be reached stops a run before it begins", async (t) => {
  const { url } = await serve(t, (_, response) => response.writeHead(503).end());
  const config = grpoConfig({ judge: { endpoint: url, model: "m", retries: 0 } });
  await assertRefused(() => train(config), /The judge m cannot be used: .*503/);
  assert.equal(existsSync(config.output_dir), false);
});

test("a judge's paths start at the config file, and a name at an endpoint is no path", async () => {
  const judges = [{ model: "./own" }, { endpoint: "http://127.0.0.1:1", model: "./own", cache: "kept" }];
  const rewards = judges.map((judge, i) => ({ type: "judge", name: `j${i}`, judge }));
  const file = fileWith("job.json", JSON.stringify({ model: { base_model: "a/b" }, rewards }));
  const [local, remote] = (await loadConfig(file)).rewards.map(({ judge }) => judge);
  assert.deepEqual([local.model, remote.model, remote.cache], [join(file, "../own"), "./own", join(file, "../kept")]);
});

test("stored answers are judged into evaluations that compare takes", async () => {
  const [good, bad, outs] = [await stored(GOOD), await stored(BAD), [scratchFolder(), scratchFolder()]];
  const settings = { judge: likingJudge(), ...CRITERIA };
  for (const [i, folder] of [bad, good].entries()) await judgeAnswers(folder, settings, { out: outs[i] });
  const { metric, difference, verdict } = await compare(...outs);
  assert.deepEqual([metric, difference, verdict], ["reward", 0.75, "better"]);
  await assertRefused(() => judgeAnswers(good, settings, { out: good }), /would be replaced/);

  const rag = { type: "faithfulness", judge: likingJudge() };
  await assertRefused(() => judgeAnswers(bad, rag), /the option data.*no "context"/);
  const { summary } = await judgeAnswers(bad, { ...rag, data: fileWith("rows.jsonl", jsonLines(ROWS)) });
  assert.equal(summary.judges.faithfulness.unsupported_claims, 8);
  await assert.rejects(judgeAnswers([{ question: "?", completion: "odd" }], settings), /no verdict on any of the 1/);
});

test("a file of answers is read as people save it", async () => {
  const file = fileWith(
    "a.CSV",
    "\uFEFFMy answers\r\nQuestion;Completion;Answer\r\nWhy?;It is good.;So\r\n;;\r\nHow?;;So\r\n",
  );
  const { samples } = await judgeAnswers(file, { judge: likingJudge() });
  assert.deepEqual(
    samples.map(({ answer, reward }) => [answer, reward]),
    [
      ["So", 1],
      ["So", 0],
    ],
  );
  await assertRefused(() => judgeAnswers(ROWS, { judge: likingJudge() }), /row 1: no "completion"/);
});

test("two sets are paired by their problems, whatever their order", async () => {
  const rows = ROWS.map((row, i) => ({ ...row, completion: i === 7 ? "odd" : BAD[0] }))
    .slice(1)
    .toReversed();
  const [out, warnings] = [scratchFolder(), []];
  const observer = { warn: (message) => warnings.push(message) };
  const good = await stored(GOOD);
  const { summary, pairs } = await judgePairs(good, rows, { judge: likingJudge() }, { out, observer });
  const { total, errors, win, verdict } = summary.win_rates;
  assert.deepEqual([total, errors, win.rate, verdict, pairs[0].id], [7, 1, 1, "better", "test-2"]);
  assert.match(warnings[0], /^1 answers have none/);
  assert.deepEqual([readJson(out, "win-rates.json"), readLines(out, "pairs.jsonl")], [summary, pairs]);
  writeFileSync(join(out, "pairs.jsonl"), "mine");
  await assertRefused(() => judgePairs(good, rows, { judge: likingJudge() }, { out }), /not from an rl-train judge/);
  await assertRefused(() => judgePairs(good, good, { judge: likingJudge() }), /A and B are both/);
});

test("the command scores one folder, and compares two", async (t) => {
  const { url } = await scriptedServer(t, liking, { context: 4096 });
  const [good, bad] = [await stored(GOOD), await stored(BAD)];
  const judge = (...args) => cli(["judge", ...args, "--endpoint", url, "--out", "out"]);
  const one = await judge(
    bad,
    "--criterion",
    "coherence",
    "--criterion",
    "tone=Polite, and a=b.",
    "--max-samples",
    "2",
  );
  assert.match(
    one.stdout,
    /Score: 2\.00 of 5; coherence 2\.00, tone 2\.00\n {2}4 calls in 4 requests, \d+ tokens in/,
    one.stderr,
  );
  const run = scratchFolder();
  await evaluate({ predictions: BAD }, { data: { test: ROWS } }, { out: join(run, "eval/base") });
  const two = await judge(good, run, "--stage-b", "base");
  assert.ok(two.stdout.startsWith(`A (${good}) against B (${run} at base),`), two.stdout + two.stderr);
  assert.match(
    two.stdout,
    /Wins of A 100\.0% \(67\.6% to 100\.0%\).*\n {2}A is better \(p = 0\.008\)\n {2}Position bias/,
  );
});
