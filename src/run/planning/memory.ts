/** The memory plans of a job's models: the one that it trains, and a local teacher. */
import type { Size } from "../../chat/local-model.js";
import type { DeviceInfo } from "../../engine/device/device.js";
import type { ModelFiles } from "../../engine/model/files/open.js";
import { shapeOf } from "../../engine/model/types.js";
import { type MemoryPlan, type PlanChoices, planMemory, type Workload } from "../../engine/sampling/memory-plan.js";
import { InputError } from "../../support/errors.js";
import type { Config } from "../config/config.js";
import type { TrainingStage } from "../folder/results.js";
import type { Teacher } from "../teacher.js";

export interface PlannedJob {
  config: Config;
  files: ModelFiles;
  workload: Workload;
  /** Present if the config learns from one, in any stage. */
  teacher: Teacher | undefined;
  /** The work of a local teacher, in each of the stages that loads it. */
  teaching: Partial<Record<TrainingStage, Size>>;
}

export interface JobPlan extends MemoryPlan {
  /** The teacher's own plan for each stage that loads it. In SFT it has gone before the model is loaded. */
  teacher: Partial<Record<TrainingStage, MemoryPlan>>;
}

function planTeacher({ config, teacher, workload }: PlannedJob, size: Size, info: DeviceInfo): MemoryPlan {
  const { files, adapter } = teacher!.local!;
  try {
    const own = { ...size, lora: adapter && shapeOf(adapter), taken: workload.taken };
    return planMemory(files.architecture, own, info, config);
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    throw new InputError(`The teacher ${teacher!.name} does not fit. ${error.message}`, { cause: error });
  }
}

/** A job that does not fit is an InputError. An `earlier` plan is kept while it fits. */
export function planJob(job: PlannedJob, info: DeviceInfo, earlier?: PlanChoices): JobPlan {
  const { config, files, workload, teaching } = job;
  const teacher = {
    sft: teaching.sft && planTeacher(job, teaching.sft, info),
    grpo: teaching.grpo && planTeacher(job, teaching.grpo, info),
  };
  const bytes = teacher.grpo?.bytes.total ?? 0;
  const taken = { ...workload.taken, [info.kind]: (workload.taken?.[info.kind] ?? 0) + bytes };
  // A GPU's free memory leaves out what judges hold, but the teacher is not loaded yet.
  const left = info.isHostMemory ? info : { ...info, freeBytes: info.freeBytes - bytes };
  return { ...planMemory(files.architecture, { ...workload, taken }, left, config, earlier), teacher };
}
