import { basename, dirname, join, resolve } from "node:path";
import type { Transcript } from "../../chat/transcript.js";
import { clipped, leadingWithin } from "../../report/clip.js";
import { StageCurves } from "../../report/curves.js";
import type { Finding, Step } from "../../report/health.js";
import { REPORT_START, reportHtml } from "../../report/html.js";
import { readLog, sampleLog } from "../../report/logs.js";
import type { Group, ReportData, Tests } from "../../report/page/data.js";
import { turnsOf } from "../../report/turns.js";
import { InputError, messageOf } from "../../support/errors.js";
import { jsonText, writeFileAtomic } from "../../support/files.js";
import { requireOwn } from "../../support/own-files.js";
import { RUN_FILES } from "../../support/run-layout.js";
import { command, option } from "../../support/wording.js";
import { describePreference } from "../../train/dpo.js";
import { type Stage, stagesWith, TRAINING, TRAINING_STAGES } from "../../train/stages.js";
import type { AnalyzedEvaluation, AnalyzeOptions } from "../commands/analyze.js";
import type { Config } from "../config/config.js";
import { sharedConfig } from "../config/stored.js";
import { certainTraining, usualTraining } from "../default-stages.js";
import {
  describePolicy,
  describeValidation,
  POLICIES,
  POLICY_NAMES,
  type Policy,
  type Results,
} from "../folder/results.js";
import { readStoredConfig } from "../folder/stored-run.js";

const metricOf = (results: Results, config: Config) => results.metric ?? config.eval.metric ?? "accuracy";

/** So many of the latest groups are shown, and as many from the rest of the run. */
const GROUPS = 30;
const MAX_GROUP_CHARACTERS = 4e6;

type Review = { tests?: Tests; findings: Finding[]; failure?: string };
type StepLine = Step & { stage: string };
type LoggedGroup = Omit<Group, "samples"> & { samples: (Group["samples"][number] & { episode?: Transcript })[] };
type Training = ReportData["training"][number];

/** The charts of each stage that has begun, the later stage first. */
async function trainingOf(dir: string, results: Results, config: Config): Promise<Training[]> {
  const stages = TRAINING_STAGES.toReversed().map((stage) => ({ stage, curves: new StageCurves(stage), lastStep: 0 }));
  for await (const line of readLog<StepLine>(join(dir, RUN_FILES.metrics))) {
    const seen = stages.find(({ stage }) => stage === line.stage);
    seen?.curves.add(line);
    if (seen) seen.lastStep = line.step;
  }
  return stages
    .filter(({ lastStep }) => lastStep > 0)
    .map(({ stage, curves, lastStep }) => {
      const { [stage]: finished, unfinished } = results;
      const checks = finished?.validation ?? (unfinished?.stage === stage ? unfinished.validation : undefined) ?? [];
      const progress = finished
        ? `${finished.steps} steps, of which step ${finished.chosen_step} was kept`
        : `${lastStep} of ${results.planned_steps?.[stage] ?? "its"} steps`;
      const from = results[`${stage}_start`];
      const start = from ? `; started from the ${POLICY_NAMES[from]} model` : "";
      const noKl = stage === "grpo" && config.grpo.kl_coef === 0 ? "; no KL is measured, as grpo.kl_coef is 0" : "";
      const pairs = finished?.test_pairs;
      const tested = pairs ? `; on ${pairs.total} test pairs: ${describePreference(pairs)}` : "";
      return {
        stage,
        note: progress + start + noKl + tested,
        lastStep,
        curves: curves.curves({
          name: TRAINING[stage].isRewarded(config) ? metricOf(results, config) : "loss",
          checks,
        }),
      };
    });
}

function warningsOf({ warnings, health: findings = [] }: Results, { failure }: Review): ReportData["warnings"] {
  const others = warnings.filter((warning) => !findings.some(({ message }) => message === warning));
  return [
    ...findings.map(({ stage, step, message }) => ({
      where: `${POLICY_NAMES[stage]}, ${step === null ? "test" : `step ${step}`}`,
      message,
    })),
    ...(failure ? [{ where: "Report", message: `The tests are left out: ${failure}` }] : []),
    ...others.map((message) => ({ where: "", message })),
  ];
}

/** The stages that a run has, or would have by default. */
function pipelineOf({ stages, unfinished }: Results, config: Config): Stage[] {
  const begun = TRAINING_STAGES.filter((stage) => stages[stage] || unfinished?.stage === stage);
  return stagesWith([...usualTraining(config), ...begun]);
}

function statusOf(
  results: Results,
  config: Config,
  training: readonly Training[],
  isLive: boolean,
): ReportData["status"] {
  const { unfinished, stages } = results;
  const step = training.find(({ stage }) => stage === unfinished?.stage)?.lastStep;
  const place = unfinished ? `: ${unfinished.stage}${step ? `, step ${step}` : ""}` : "";
  if (isLive || unfinished) return { text: `${isLive ? "Running" : "Unfinished"}${place}`, tone: "warn" };
  const done = Object.keys(stages).length;
  const [all, least] = [pipelineOf(results, config), stagesWith(certainTraining(config))];
  const isFinished = [all, least].some((list) => done === list.length && list.every((stage) => stages[stage]));
  return { text: isFinished ? "Finished" : `${done} of ${all.length} stages run`, tone: "good" };
}

function stagesOf(results: Results, config: Config): ReportData["stages"] {
  const { stages, unfinished } = results;
  return pipelineOf(results, config).map((name) => {
    if (stages[name]) return { name, state: "done", seconds: stages[name].seconds };
    return { name, state: unfinished?.stage === name ? "begun" : "not run" };
  });
}

async function groupsOf(dir: string): Promise<Group[]> {
  const groups = (await sampleLog<LoggedGroup>(join(dir, RUN_FILES.rollouts), GROUPS)).map((group) => ({
    ...group,
    question: clipped(group.question),
    samples: group.samples.map(({ episode, ...sample }) => ({
      ...sample,
      completion: clipped(sample.completion),
      turns: turnsOf(episode),
    })),
  }));
  return leadingWithin(groups.reverse(), MAX_GROUP_CHARACTERS).reverse();
}

/** Replaces no file but an earlier report. */
export async function writePage(out: string, data: ReportData): Promise<void> {
  const isReport = (content: Buffer) => content.indexOf(REPORT_START) === 0;
  const elsewhere = `give ${command("report")} another file with ${option("out")}`;
  const advice = `Move it, or ${elsewhere}.`;
  await requireOwn(dirname(out), { maker: "report", marks: { [basename(out)]: isReport }, advice });
  await writeFileAtomic(out, reportHtml(data)).catch((error) => {
    throw new InputError(`Cannot write ${out} (${messageOf(error)}). Mend that, or ${elsewhere}.`);
  });
}

/** Writes a run's report as often as it is asked to. What cannot have changed is worked out once. */
export class ReportWriter {
  #config: Config | undefined;
  readonly #evaluations = new Map<Policy, Promise<AnalyzedEvaluation[]>>();
  #latest: { policies: string; review: Promise<Review> } = { policies: "", review: Promise.resolve({ findings: [] }) };

  /** `analysis` says whether the analyses are also saved, and who hears if they cannot be. */
  constructor(
    readonly dir: string,
    readonly analysis: Pick<AnalyzeOptions, "write" | "observer"> = { write: false },
  ) {}

  /** Analyses and compares the tests in `results`, each only once. */
  review(results: Results): Promise<Review> {
    const policies = POLICIES.filter((policy) => results.test[policy]);
    if (policies.join() !== this.#latest.policies)
      this.#latest = { policies: policies.join(), review: this.#review(results, policies) };
    return this.#latest.review;
  }

  /** Replaces the page in one move, and returns its path. `isLive` says that the run is going on. */
  async write(results: Results, { out = join(this.dir, RUN_FILES.report), isLive = false }): Promise<string> {
    await writePage(out, await this.#data(results, isLive));
    return out;
  }

  async #review(results: Results, policies: readonly Policy[]): Promise<Review> {
    const [{ analyze }, { reviewOf }] = await Promise.all([
      import("../commands/analyze.js"),
      import("./report-tests.js"),
    ]);
    for (const stage of policies.filter((policy) => !this.#evaluations.has(policy))) {
      this.#evaluations.set(stage, analyze(this.dir, { ...this.analysis, stage }));
    }
    return reviewOf(results, (await Promise.all(policies.map((policy) => this.#evaluations.get(policy)!))).flat());
  }

  async #data(results: Results, isLive: boolean): Promise<ReportData> {
    const { dir } = this;
    this.#config ??= await readStoredConfig(dir);
    const config = this.#config;
    // A run whose samples were deleted still has its curves to show.
    const review = await this.review(results).catch((error): Review => ({ findings: [], failure: messageOf(error) }));
    const training = await trainingOf(dir, results, config);
    const exported = results.export && `Exported ${describePolicy(results.export.policy, results.export.step)}.`;
    const validation = describeValidation(results, metricOf(results, config));
    return {
      name: basename(resolve(dir)),
      model: config.model.base_model,
      device: results.device,
      writtenAt: new Date().toISOString(),
      isLive,
      status: statusOf(results, config, training, isLive),
      stages: stagesOf(results, config),
      outcome: exported && (validation ? `${exported} ${validation}.` : exported),
      warnings: warningsOf(results, review),
      tests: review.tests,
      training,
      groups: await groupsOf(dir),
      config: jsonText(sharedConfig(config)),
    };
  }
}
