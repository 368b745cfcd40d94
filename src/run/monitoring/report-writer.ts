import { basename, join, resolve } from "node:path";
import { StageCurves } from "../../report/curves.js";
import type { LoggedGroup } from "../../report/groups.js";
import type { Finding, Step } from "../../report/health.js";
import { LogSampler, readLog } from "../../report/logs.js";
import type { ReportData, Tests } from "../../report/page/data.js";
import type { Status } from "../../report/page/state.js";
import { writePage } from "../../report/page-file.js";
import { messageOf } from "../../support/errors.js";
import { jsonText } from "../../support/files.js";
import { RUN_FILES } from "../../support/run-layout.js";
import { describePreference } from "../../train/dpo.js";
import { TRAINING, TRAINING_STAGES } from "../../train/stages.js";
import type { AnalyzedEvaluation, AnalyzeOptions } from "../commands/analyze.js";
import type { Config } from "../config/config.js";
import { sharedConfig } from "../config/stored.js";
import {
  describePolicy,
  describeValidation,
  POLICIES,
  POLICY_NAMES,
  type Policy,
  type Results,
} from "../folder/results.js";
import { readStoredConfig } from "../folder/stored-run.js";
import { groupsOf } from "./report-groups.js";
import { pageStateOf } from "./run-state.js";

const metricOf = (results: Results, config: Config) => results.metric ?? config.eval.metric ?? "accuracy";

type Review = { tests?: Tests; findings: Finding[]; failure?: string };
type StepLine = Step & { stage: string };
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

/** Writes a run's report as often as it is asked to. What cannot have changed is worked out once. */
export class ReportWriter {
  #config: Config | undefined;
  readonly #rollouts: LogSampler<LoggedGroup>;
  readonly #evaluations = new Map<Policy, Promise<AnalyzedEvaluation[]>>();
  #latest: { policies: string; review: Promise<Review> } = { policies: "", review: Promise.resolve({ findings: [] }) };

  /** `analysis` says whether the analyses are also saved, and who hears if they cannot be. */
  constructor(
    readonly dir: string,
    readonly analysis: Pick<AnalyzeOptions, "write" | "observer"> = { write: false },
  ) {
    this.#rollouts = new LogSampler(join(dir, RUN_FILES.rollouts));
  }

  /** Analyses and compares the tests in `results`, each only once. */
  review(results: Results): Promise<Review> {
    const policies = POLICIES.filter((policy) => results.test[policy]);
    if (policies.join() !== this.#latest.policies)
      this.#latest = { policies: policies.join(), review: this.#review(results, policies) };
    return this.#latest.review;
  }

  /** Replaces the page in one move, and returns its path. Only the page in the run's folder is kept current. */
  async write(results: Results, status: Status, out = join(this.dir, RUN_FILES.report)): Promise<string> {
    this.#config ??= await readStoredConfig(this.dir);
    const data = await this.#data(results, this.#config);
    const lastSteps = Object.fromEntries(data.training.map(({ stage, lastStep }) => [stage, lastStep]));
    const page = { entry: "main", data, figuresFile: RUN_FILES.results };
    const isKept = resolve(out) === resolve(this.dir, RUN_FILES.report);
    await writePage(out, page, pageStateOf(results, this.#config, status, lastSteps), isKept);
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

  async #data(results: Results, config: Config): Promise<ReportData> {
    const { dir } = this;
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
      outcome: exported && (validation ? `${exported} ${validation}.` : exported),
      warnings: warningsOf(results, review),
      tests: review.tests,
      training,
      ...(await groupsOf(this.#rollouts, config)),
      config: jsonText(sharedConfig(config)),
    };
  }
}
