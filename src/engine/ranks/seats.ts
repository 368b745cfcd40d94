/** How the ranks of one host share its cores, memory and GPUs. */
import { spawnSync } from "node:child_process";
import { hostname } from "node:os";
import { allowedCores } from "../device/host.js";

/** Where a launcher has put a rank. */
export interface Placement {
  host: string;
  /** The cores that it may run on. Empty where the system does not say. */
  cores: number[];
  /** Those of the launcher, if that bound the rank without being asked to. */
  offered?: number[];
}

export interface Seat {
  /** The ranks on this host, and this one's number among them. */
  neighbours: number;
  localRank: number;
  /** The ranks that run on its cores, itself included. */
  sharers: number;
  /** The cores that it is to run on, if they are not those that it was bound to. */
  cores?: number[];
}

const BINDING_OPTIONS = ["hwloc_base_binding_policy", "hwloc_base_cpu_list", "hwloc_base_cpu_set", "orte_rankfile"];

export function placement(env = process.env): Placement {
  const isAsked =
    BINDING_OPTIONS.some((name) => env[`OMPI_MCA_${name}`]) ||
    /pe=/i.test(env.OMPI_MCA_rmaps_base_mapping_policy ?? "");
  const offered = env.OMPI_MCA_orte_bound_at_launch && !isAsked ? allowedCores(process.ppid) : undefined;
  return { host: hostname(), cores: allowedCores(process.pid), offered };
}

/** By default Open MPI gives each of one or two ranks a single core. Where that leaves cores idle, all share them all. */
export function seatOf(placements: readonly Placement[], rank: number): Seat {
  const own = placements[rank]!;
  const near = placements.filter(({ host }) => host === own.host);
  const seat = { neighbours: near.length, localRank: near.indexOf(own) };
  const used = new Set(near.flatMap(({ cores }) => cores));
  if (own.offered?.some((core) => !used.has(core))) return { ...seat, sharers: near.length, cores: own.offered };
  const overlaps = ({ cores }: Placement) => cores.length === 0 || cores.some((core) => own.cores.includes(core));
  return { ...seat, sharers: near.filter(overlaps).length };
}

let taken: Seat = { neighbours: 1, localRank: 0, sharers: 1 };

/** This process's seat. It holds for every device that the process opens, a judge's too. */
export function ownSeat(): Seat {
  return taken;
}

/** Also moves this process to the seat's cores. Without `taskset` it stays bound, and shares its cores with no one. */
export function takeSeat(seat: Seat): void {
  taken = seat;
  if (!seat.cores) return;
  const { status } = spawnSync("taskset", ["--all-tasks", "--cpu-list", "--pid", seat.cores.join(), `${process.pid}`]);
  if (status !== 0) taken = { ...seat, sharers: 1 };
}

/** A launcher that shows each rank only its own GPU makes that the first. */
export function gpuOrdinal({ localRank }: Seat, visible = process.env.CUDA_VISIBLE_DEVICES): number {
  return visible && !visible.includes(",") ? 0 : localRank;
}
