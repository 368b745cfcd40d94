/** The stages of a run. */

import { announceBuild, stoppable, withDevice } from "../chat/setup.js";
import type { Device } from "../engine/device/device.js";
import { withSums } from "../engine/ranks/sums.js";
import { joinWorld, type World } from "../engine/ranks/world.js";
import { Engine } from "../engine/sampling/engine.js";
import { choicesOf } from "../engine/sampling/memory-plan.js";
import { endingOf } from "../report/presence.js";
import { maskError } from "../support/masking.js";
import { totalSteps } from "../train/schedule.js";
import { Compute } from "./compute.js";
import type { ConfigInput } from "./config/config.js";
import { parseConfig } from "./config/file.js";
import { explained, hasDiverged } from "./failures.js";
import { type EarlierRun, openEarlierRun } from "./folder/earlier-run.js";
import { fingerprintsOf } from "./folder/fingerprints.js";
import { parseStages, type Results } from "./folder/results.js";
import { continuing, RunFolder } from "./folder/run-folder.js";
import { requireTraining, type TrainingJob, withJob } from "./job.js";
import type { TrainOptions } from "./options.js";
import { type JobPlan, planJob } from "./planning/memory.js";
import { Crew } from "./ranks/crew.js";
import { follow } from "./ranks/follow.js";
import { identityOf } from "./ranks/member.js";
import { SharedCompute } from "./ranks/shared-compute.js";
import { Team } from "./ranks/team.js";
import { Run, type RunControls } from "./run.js";
import { dpoStage, evalDpoStage } from "./stages/dpo.js";
import { evalGrpoStage, evalSftStage } from "./stages/evaluate.js";
import { exportStage } from "./stages/export.js";
import { grpoStage } from "./stages/grpo.js";
import { prepareStage } from "./stages/prepare.js";
import { sftStage } from "./stages/sft.js";
import { takeOver } from "./stages/take-over.js";

async function runStages(run: Run): Promise<void> {
  await run.stage("prepare", prepareStage);
  await run.stage("sft", sftStage);
  await run.stage("eval-sft", evalSftStage);
  await run.stage("dpo", dpoStage);
  await run.stage("eval-dpo", evalDpoStage);
  await run.stage("grpo", grpoStage);
  await run.stage("eval-grpo", evalGrpoStage);
  await run.stage("export", exportStage);
}

async function loadCompute(
  job: TrainingJob,
  device: Device,
  plan: JobPlan,
  team: Team | undefined,
  observer: TrainOptions["observer"],
): Promise<Compute> {
  const [engine, warnings = []] = await Promise.all([
    Engine.load(device, job.files, plan, observer),
    team?.crew.askAll("load", choicesOf(plan)),
  ]);
  for (const warning of new Set(warnings.flat())) observer?.warn?.(`On another rank: ${warning}`);
  const teacherPlan = plan.teacher.grpo;
  return team ? new SharedCompute(engine, job, teacherPlan, team) : new Compute(engine, job, teacherPlan);
}

async function runIn(
  folder: RunFolder,
  job: TrainingJob,
  device: Device,
  team: Team | undefined,
  options: TrainOptions & RunControls & { earlier: EarlierRun | undefined },
): Promise<Results> {
  const signal = AbortSignal.any([folder.lost!, ...(options.signal ? [options.signal] : [])]);
  const plan = planJob(job, device.info, folder.resume ? folder.results.plan : undefined);
  const left = job.stages.filter((stage) => stage !== "prepare" && !(stage in folder.results.stages));
  const load =
    left.length > 0 ? () => loadCompute(job, stoppable(device, signal), plan, team, options.observer) : undefined;
  const description = `${team ? `${team.size} ranks of ` : ""}${device.info.description}`;
  const run = new Run(job, { device: description, warning: device.info.warning, plan, load, signal }, folder, options);
  // Closing the rewards and the tools ends the wait for a slow one.
  const stopModules = () => {
    team?.crew.stop(signal.reason);
    void Promise.all([job.scorer.close(), job.own?.close(), job.task.agent?.close()]);
  };
  signal.addEventListener("abort", stopModules);
  try {
    await run.monitor.start();
    if (options.earlier && !folder.hasBegun) await takeOver(run, options.earlier);
    // SFT loads the model once the teacher has gone, so that each of the two has all the memory.
    if (!left.includes("sft") || run.results.stages.sft || job.config.sft.source !== "teacher") await run.load();
    await run.restoreAdapters();
    await runStages(run);
    await run.monitor.end({ state: "finished" });
    return run.results;
  } catch (error) {
    const cause = signal.aborted ? signal.reason : explained(error, run.results.unfinished?.stage);
    // Among ranks, the signal also fires when another one fails.
    await run.monitor.end(endingOf(cause, !team && options.signal?.aborted), !hasDiverged(error));
    throw cause;
  } finally {
    signal.removeEventListener("abort", stopModules);
    run.close();
  }
}

/** The pipeline, in a single process or on rank 0. */
async function runPipeline(
  input: ConfigInput,
  { observer = {}, isPart, ...options }: TrainOptions & { isPart?: boolean },
  crew?: Crew,
): Promise<Results> {
  const config = await continuing(parseConfig(input), options.from);
  const stages = parseStages(options.stages);
  const checked = await RunFolder.open(config, stages, options.resume ?? false);
  if (options.from !== undefined && checked.hasBegun && !checked.results.from)
    observer.warn?.(`The run in ${checked.dir} has begun by itself, so it takes nothing from ${options.from}.`);
  const onDevice = async (job: TrainingJob, device: Device, team?: Team) => {
    if (!isPart) requireTraining(job);
    // A job that cannot fit is refused before its folder is made.
    planJob(job, device.info);
    const { sampling } = checked.results;
    if (sampling && job.sampled.length > 0) job.steps.sft = totalSteps(config.sft, sampling.replies.kept);
    const fingerprints = await fingerprintsOf(job);
    const earlier =
      options.from === undefined || checked.hasBegun
        ? undefined
        : await openEarlierRun(options.from, job, fingerprints);
    if (team) {
      await team.muster(identityOf(job, device, fingerprints));
      observer.info?.(`${team.size} ranks train together, and ${team.sums.name} sums their gradients.`);
    }
    return checked.use(job, fingerprints, (folder) =>
      runIn(folder, job, device, team, { ...options, observer, earlier }),
    );
  };
  return withJob(config, stages, observer, (job) =>
    withDevice(config, observer, (device) =>
      crew
        ? withSums(crew.world, device, announceBuild(observer), (sums) => onDevice(job, device, new Team(crew, sums)))
        : onDevice(job, device),
    ),
  ).catch((error) => {
    throw maskError(explained(error, undefined));
  });
}

/** Runs stages that others will follow, so they may have nothing to train. */
export function trainPart(input: ConfigInput, options: TrainOptions): Promise<Results> {
  return runPipeline(input, { ...options, isPart: true });
}

/** Every rank of `world` calls this, and gets rank 0's outcome. */
export function trainTogether(world: World, input: ConfigInput, options: TrainOptions = {}): Promise<Results> {
  const lead = (crew: Crew) =>
    runPipeline(input, { ...options, signal: crew.signal, saveRequests: crew.saveRequests }, crew);
  return world.together(() => (world.rank === 0 ? Crew.lead(world, options, lead) : follow(world, input, options)));
}

/**
 * Runs the pipeline. Bad input is an `InputError`, thrown before anything is trained or written. Under `mpirun` or
 * `srun`, the ranks that call it train together, and only rank 0 writes and tells its observer.
 */
export async function train(input: ConfigInput, options: TrainOptions = {}): Promise<Results> {
  const { observer = {} } = options;
  const world = await joinWorld(announceBuild(observer), (message) => observer.info?.(message));
  return world ? trainTogether(world, input, options) : runPipeline(input, options);
}
