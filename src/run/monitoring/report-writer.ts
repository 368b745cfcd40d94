/** Makes a run's report from the files in its folder. */
import { createReadStream, existsSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import type { Transcript } from "../../chat/transcript.js";
import { clipped, leadingWithin } from "../../report/clip.js";
import { StageCurves } from "../../report/curves.js";
import type { Finding, Step } from "../../report/health.js";
import { REPORT_START, reportHtml } from "../../report/html.js";
import { readLog, sampleLog } from "../../report/logs.js";
import type { Group, ReportData, Tests } from "../../report/page/data.js";
import { turnsOf } from "../../report/turns.js";
import { InputError, messageOf } from "../../support/errors.js";
import { jsonText, readJsonFile, unreadable, writeFileAtomic } from "../../support/files.js";
import { validated } from "../../support/validate.js";
import type { AnalyzedEvaluation, AnalyzeOptions } from "../commands/analyze.js";
import { type Config, configSchema } from "../config/config.js";
import { sharedConfig } from "../config/shared.js";
import {
  describePolicy,
  describeValidation,
  POLICIES,
  POLICY_NAMES,
  type Policy,
  type Results,
  STAGES,
} from "../folder/results.js";
import { lateFindings } from "./late-findings.js";

/** So many of the latest groups are shown, and as many from the rest of the run. */
const GROUPS = 30;
const MAX_GROUP_CHARACTERS = 4e6;

type Review = { tests?: Tests; findings: Finding[]; failure?: string };
type StepLine = Step & { stage: string };
type LoggedGroup = Omit<Group, "samples"> & { samples: (Group["samples"][number] & { episode?: Transcript })[] };
type Training = ReportData["training"][number];

/** The charts of each stage that has begun, the later stage first. */
async function trainingOf(dir: string, results: Results, config: Config): Promise<Training[]> {
  const stages = (["grpo", "sft"] as const).map((stage) => ({ stage, curves: new StageCurves(stage), lastStep: 0 }));
  for await (const line of readLog<StepLine>(join(dir, "metrics.jsonl"))) {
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
      const noKl = stage === "grpo" && config.grpo.kl_coef === 0 ? "; no KL is measured, as grpo.kl_coef is 0" : "";
      return {
        stage,
        note: progress + noKl,
        lastStep,
        curves: curves.curves({
          name: stage === "sft" && config.sft.source === "data" ? "loss" : config.eval.metric,
          checks,
        }),
      };
    });
}

function warningsOf({ warnings }: Results, findings: readonly Finding[], { failure }: Review): ReportData["warnings"] {
  const others = warnings.filter((warning) => !findings.some(({ message }) => message.startsWith(warning)));
  return [
    ...findings.map(({ stage, step, message }) => ({
      where: `${POLICY_NAMES[stage]}, ${step === null ? "test" : `step ${step}`}`,
      message,
    })),
    ...(failure ? [{ where: "Report", message: `The tests are left out: ${failure}` }] : []),
    ...others.map((message) => ({ where: "", message })),
  ];
}

function statusOf(
  { unfinished, stages }: Results,
  training: readonly Training[],
  isLive: boolean,
): ReportData["status"] {
  const step = training.find(({ stage }) => stage === unfinished?.stage)?.lastStep;
  const place = unfinished ? `: ${unfinished.stage}${step ? `, step ${step}` : ""}` : "";
  if (isLive || unfinished) return { text: `${isLive ? "Running" : "Unfinished"}${place}`, tone: "warn" };
  const done = Object.keys(stages).length;
  return { text: done === STAGES.length ? "Finished" : `${done} of ${STAGES.length} stages run`, tone: "good" };
}

function stagesOf({ stages, unfinished }: Results): ReportData["stages"] {
  return STAGES.map((name) => {
    if (stages[name]) return { name, state: "done", seconds: stages[name].seconds };
    return { name, state: unfinished?.stage === name ? "begun" : "not run" };
  });
}

async function groupsOf(dir: string): Promise<Group[]> {
  const groups = (await sampleLog<LoggedGroup>(join(dir, "rollouts.jsonl"), GROUPS)).map((group) => ({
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

async function requireReplaceable(path: string): Promise<void> {
  if (!existsSync(path)) return;
  // A new file would take the place of a device or a pipe, and of a link to one.
  const found = statSync(path);
  if (!found.isFile() && !found.isDirectory())
    throw new InputError(`${path} is a device or a pipe. Give a file with rl-train report --out FILE.`);
  const start = await text(createReadStream(path, { end: REPORT_START.length - 1 })).catch((error) => {
    throw unreadable(path, error);
  });
  if (start !== "" && start !== REPORT_START)
    throw new InputError(`${path} exists and is not an rl-train report. Move it, or use rl-train report --out FILE.`);
}

/** Replaces no file but an earlier report. */
export async function writePage(out: string, data: ReportData): Promise<void> {
  await requireReplaceable(out);
  await writeFileAtomic(out, reportHtml(data)).catch((error) => {
    throw new InputError(`Cannot write ${out} (${messageOf(error)}). Use rl-train report --out FILE.`);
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
  async write(results: Results, { out = join(this.dir, "report.html"), isLive = false }): Promise<string> {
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
    const configPath = join(dir, "config.json");
    this.#config ??= validated(configSchema, await readJsonFile(configPath), configPath);
    const config = this.#config;
    // A run whose samples were deleted still has its curves to show.
    const review = await this.review(results).catch((error): Review => ({ findings: [], failure: messageOf(error) }));
    const training = await trainingOf(dir, results, config);
    const findings = results.health ?? [...(await lateFindings(dir, results, config)), ...review.findings];
    const exported = results.export && `Exported ${describePolicy(results.export.policy, results.export.step)}.`;
    const validation = describeValidation(results, config.eval.metric);
    return {
      name: basename(resolve(dir)),
      model: config.model.base_model,
      device: results.device,
      writtenAt: new Date().toISOString(),
      isLive,
      status: statusOf(results, training, isLive),
      stages: stagesOf(results),
      outcome: exported && (validation ? `${exported} ${validation}.` : exported),
      warnings: warningsOf(results, findings, review),
      tests: review.tests,
      training,
      groups: await groupsOf(dir),
      config: jsonText(sharedConfig(config)),
    };
  }
}
