/** What `mpirun` or `srun` has started, as their variables tell it. Reading them needs no MPI. */
import { readlinkSync } from "node:fs";

export interface Launch {
  launcher: "mpirun" | "srun";
  rank: number;
  size: number;
}

/** Slurm numbers a batch script, and the shell of `salloc`, as steps from here up. They are one process each. */
const FIRST_SPECIAL_STEP = 0xfffffff0;

/** `srun --pty bash` is a step of several tasks, but what is typed into it runs once. Only then has a task a terminal. */
function isTypedInto({ SLURM_TASK_PID: task, SLURM_PTY_PORT }: NodeJS.ProcessEnv): boolean {
  try {
    return (
      Boolean(SLURM_PTY_PORT) &&
      Number(task) !== process.pid &&
      /^\/dev\/pts\//.test(readlinkSync(`/proc/${task}/fd/0`))
    );
  } catch {
    return false;
  }
}

/** Nothing for a single process. An `mpirun` inside an allocation has Slurm's variables too, and its own come first. */
export function launchOf(env: NodeJS.ProcessEnv): Launch | undefined {
  if (env.RL_TRAIN_ALONE === "1") return undefined;
  const step = Number(env.SLURM_STEP_ID ?? env.SLURM_STEPID);
  // A batch script has SLURM_NTASKS too, whether or not it calls srun.
  const isTask = step < FIRST_SPECIAL_STEP || Number(env.SLURM_PROCID) > 0;
  const tasks = step >= FIRST_SPECIAL_STEP ? undefined : env.SLURM_STEP_NUM_TASKS;
  const isShell = isTypedInto(env);
  const launches = [
    ["mpirun", env.OMPI_COMM_WORLD_RANK, env.OMPI_COMM_WORLD_SIZE],
    // srun sets these too, but not MPICH's MPI_LOCALNRANKS.
    ["mpirun", env.PMI_RANK, isShell && !env.MPI_LOCALNRANKS ? undefined : env.PMI_SIZE],
    ["srun", env.SLURM_PROCID, isShell ? undefined : (tasks ?? (isTask ? env.SLURM_NTASKS : undefined))],
  ] as const;
  const [launcher, rank = 0, size] = launches.find(([, , size]) => size) ?? [];
  return launcher && Number(size) > 1 ? { launcher, rank: Number(rank), size: Number(size) } : undefined;
}

/** This process's own. */
export const LAUNCH = launchOf(process.env);

/** For a process that a rank starts. With the launcher's variables, an MPI in it would join the job as that rank. */
export function childEnvironment(): NodeJS.ProcessEnv {
  if (!LAUNCH) return process.env;
  const kept = Object.entries(process.env).filter(([name]) => !/^(OMPI|PMIX?)_/.test(name));
  return { ...Object.fromEntries(kept), RL_TRAIN_ALONE: "1" };
}

export const ALONE_ADVICE = "If each process is meant to work on its own, set RL_TRAIN_ALONE=1";
