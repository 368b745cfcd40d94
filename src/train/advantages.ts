import type { Device } from "../engine/device/device.js";
import { Mirror } from "../engine/device/memory.js";

/**
 * Each reward minus its group's mean, divided by the group's spread if `scale` is set. Groups have one size.
 * A sample with no reward takes no part in the mean, and gets 0.
 */
export async function groupAdvantages(
  device: Device,
  rewards: readonly (readonly (number | null)[])[],
  scale: boolean,
): Promise<number[][]> {
  const size = rewards[0]!.length;
  const shape = { dtype: "f32", rows: rewards.length, cols: size } as const;
  const io = new Mirror(device, { rewards: shape, advantages: shape });
  const program = device.compile([{ op: "groupAdvantage", ...io.tensors, scale }]);
  io.host.rewards.set(rewards.flat().map((reward) => reward ?? Number.NaN));
  const done = Promise.all([io.upload(), device.run(program), io.download()]);
  device.free(program);
  io.free();
  await done;
  return rewards.map((_, group) => [...io.host.advantages.subarray(group * size, (group + 1) * size)]);
}
