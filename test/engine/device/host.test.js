import assert from "node:assert/strict";
import { test } from "node:test";
import { bytesUnderLimits, macAvailableBytes } from "#dist/engine/device/host.js";

const NO_LIMIT_IN_VERSION_1 = "9223372036854771712";

const leftWith = (own, files) =>
  bytesUnderLimits((path) => (path === "/proc/self/cgroup" ? own : (files[path.replace("/sys/fs/cgroup/", "")] ?? "")));

test("a container's limit counts, less what its processes hold but not its file cache", () => {
  const stat = "anon 300\nfile 600\nanon_thp 100";
  assert.equal(leftWith("0::/", { "memory.max": "1000", "memory.high": "max", "memory.stat": stat }), 700);
  assert.equal(leftWith("0::/", { "memory.max": "max", "memory.high": "800", "memory.stat": stat }), 500);
  // Docker mounts the container's group at the top, and still names it by the host's path.
  const files = { "memory/memory.limit_in_bytes": "1000", "memory/memory.stat": "rss 1\ntotal_rss 250" };
  assert.equal(leftWith("5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/", files), 750);
});

test("a limit on a group above the process's own counts, and other jobs' memory does not", () => {
  const version2 = {
    "memory.stat": "anon 90000",
    "slurm/job_7/memory.max": "1000",
    "slurm/job_7/memory.stat": "anon 400",
    "slurm/job_7/step_0/task_0/memory.max": "max",
    "slurm/job_7/step_0/task_0/memory.stat": "anon 100",
  };
  assert.equal(leftWith("0::/slurm/job_7/step_0/task_0", version2), 600);
  const version1 = {
    "memory/memory.limit_in_bytes": NO_LIMIT_IN_VERSION_1,
    "memory/memory.stat": "total_rss 90000",
    "memory/job_7/memory.limit_in_bytes": "1000",
    "memory/job_7/memory.stat": "total_rss 400",
    "memory/job_7/step_0/memory.limit_in_bytes": "900",
    "memory/job_7/step_0/memory.stat": "total_rss 100",
  };
  assert.equal(leftWith("4:memory:/job_7/step_0", version1), 600);
});

test("with no limit, or no cgroups, nothing bounds it", () => {
  assert.equal(leftWith("4:memory:/", { "memory/memory.limit_in_bytes": NO_LIMIT_IN_VERSION_1 }), Infinity);
  assert.equal(leftWith("", {}), Infinity);
});

test("on macOS, the file cache and purgeable memory count as available", () => {
  const pages = { "Pages free": 100, "Pages active": 7000, "Pages purgeable": 20, "File-backed pages": 3000 };
  const lines = Object.entries(pages).map(([name, count]) => `${`${name}:`.padEnd(40)}${count}.`);
  const text = ["Mach Virtual Memory Statistics: (page size of 16384 bytes)", ...lines, ""].join("\n");
  assert.equal(macAvailableBytes(text), 3120 * 16384);
  for (const other of ["", lines.join("\n"), text.replace("File-backed", "Other")]) {
    assert.equal(macAvailableBytes(other), Number.NaN);
  }
});
