/** Counts where a device's time goes. */
import type { Profile } from "../../support/observer.js";
import { stopwatch } from "../../support/time.js";
import type { Device } from "./device.js";

/** A device that times every op, and calls `report` when it has closed, if any ran. */
export function profiled(device: Device, report: (profile: Profile) => void): Device {
  const seconds = stopwatch();
  const phases: Profile["phases"] = {};
  const programs = new Map<number, { phase: string; names: string[] }>();
  return {
    ...device,
    compile(ops, phase = "other") {
      const program = device.compile(ops);
      programs.set(program, { phase, names: ops.map(({ op }) => op) });
      return program;
    },
    async run(program, options) {
      const known = programs.get(program);
      const times = await device.time(program, options);
      const { phase, names } = known!;
      const ops = phases[phase] ?? {};
      for (const [i, name] of names.entries()) ops[name] = (ops[name] ?? 0) + times[i]!;
      phases[phase] = ops;
    },
    free(handle) {
      programs.delete(handle);
      device.free(handle);
    },
    async close() {
      await device.close();
      if (Object.keys(phases).length > 0) report({ seconds: seconds(), phases });
    },
  };
}
