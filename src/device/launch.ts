/** What `mpirun` or `srun` has started, as their variables tell it. Reading them needs no MPI. */

export interface Launch {
  launcher: "mpirun" | "srun";
  rank: number;
  size: number;
}

/** Slurm numbers a batch script, and the shell of `salloc`, as steps from here up. They are one process each. */
const FIRST_SPECIAL_STEP = 0xfffffff0;

/** Nothing for a single process. An `mpirun` inside an allocation has Slurm's variables too, and its own come first. */
export function launchOf(env: NodeJS.ProcessEnv): Launch | undefined {
  if (env.RL_TRAIN_ALONE === "1") return undefined;
  const step = Number(env.SLURM_STEP_ID ?? env.SLURM_STEPID);
  // A batch script has SLURM_NTASKS too, whether or not it calls srun.
  const isTask = step < FIRST_SPECIAL_STEP || Number(env.SLURM_PROCID) > 0;
  const tasks = step >= FIRST_SPECIAL_STEP ? undefined : env.SLURM_STEP_NUM_TASKS;
  const launches = [
    ["mpirun", env.OMPI_COMM_WORLD_RANK, env.OMPI_COMM_WORLD_SIZE],
    ["mpirun", env.PMI_RANK, env.PMI_SIZE],
    ["srun", env.SLURM_PROCID, tasks ?? (isTask ? env.SLURM_NTASKS : undefined)],
  ] as const;
  const [launcher, rank = 0, size] = launches.find(([, , size]) => size) ?? [];
  return launcher && Number(size) > 1 ? { launcher, rank: Number(rank), size: Number(size) } : undefined;
}

/** This process's own. */
export const LAUNCH = launchOf(process.env);

export const ALONE_ADVICE = "If each process is meant to work on its own, set RL_TRAIN_ALONE=1";
