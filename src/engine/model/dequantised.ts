/** A model's tensors as a quantised run holds them. The kernels do the work, so these are the very same values. */
import type { Device } from "../device/device.js";
import { allocate } from "../device/memory.js";
import { deviceSettings, openDevice } from "../device/open.js";
import type { Quantisation } from "../device/tensor.js";
import type { ModelFiles } from "./files/open.js";
import { widen } from "./files/values.js";
import type { StoredTensors } from "./files/weights.js";
import { projectionsOf } from "./parts.js";
import type { StoredValues } from "./types.js";

/** Quantises rows of `cols` values, and gives what they then stand for. */
async function roundTrip(device: Device, values: StoredValues, cols: number, quantised: Quantisation) {
  const rows = values.data.length / cols;
  const { tensors, buffer } = allocate(device, (place) => ({
    source: place({ dtype: "f32", rows, cols }),
    coded: place({ dtype: "bf16", rows, cols, packed: true, quantised }),
    expanded: place({ dtype: "bf16", rows, cols, packed: true }),
    tokens: place({ dtype: "i32", rows, cols: 1 }),
  }));
  const { source, coded, expanded, tokens } = tensors;
  const program = device.compile([
    { op: "quantise", source, weight: coded, firstRow: 0 },
    { op: "expand", weight: coded, y: expanded },
    { op: "embed", tokens, weight: expanded, y: source },
  ]);
  const everyRow = Int32Array.from({ length: rows }, (_, row) => row);
  const steps = [device.write(source, widen(values)), device.write(tokens, everyRow), device.run(program)];
  const [bytes] = await Promise.all([device.read(source, 4 * rows * cols), ...steps]);
  for (const handle of [program, buffer]) device.free(handle);
  return { dtype: "f32", data: new Float32Array(bytes) } as const;
}

/** Lends `work` the model with its projections quantised and expanded again. With no `form`, it is the model as it is. */
export async function withDequantised<T>(
  model: ModelFiles,
  form: Quantisation | undefined,
  work: (model: ModelFiles) => Promise<T>,
): Promise<T> {
  if (!form) return work(model);
  const { device } = await openDevice(deviceSettings.parse({ device: "cpu", threads: 1 }));
  const widths = new Map(projectionsOf(model.architecture).map(({ name, cols }) => [`${name}.weight`, cols]));
  const read: StoredTensors["read"] = async (name, rows) => {
    const [values, cols] = [await model.tensors.read(name, rows), widths.get(name)];
    return cols ? roundTrip(device, values, cols, form) : values;
  };
  try {
    return await work({ ...model, tensors: { ...model.tensors, read } });
  } finally {
    await device.close();
  }
}
