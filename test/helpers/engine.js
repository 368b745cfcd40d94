/** A tiny model on a real back end. */
import { openBackend } from "#dist/engine/device/backends.js";
import { deviceSettings, openDevice } from "#dist/engine/device/open.js";
import { initialAdapter } from "#dist/engine/model/adapter.js";
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { PROJECTIONS } from "#dist/engine/model/types.js";
import { Engine } from "#dist/engine/sampling/engine.js";
import { planMemory } from "#dist/engine/sampling/memory-plan.js";
import { randomStream } from "#dist/support/random.js";
import { scratchFolder } from "./scratch.js";
import { writeTinyChatModel } from "./tiny-chat-model.js";

export const LORA = { rank: 4, alpha: 8, targets: PROJECTIONS };

export async function tinyModel(options) {
  return openModelFolder(await writeTinyChatModel(scratchFolder(), options));
}

/**
 * An engine that is closed when test `t` ends. `backend` defaults to the best CPU one. `decode` and `passes` replace
 * parts of the memory plan; its sizes are ample for any of them. With `kept`, which does so too, it keeps activations.
 * `wrap` may stand between the engine and its device.
 */
export async function tinyEngine(
  t,
  files,
  {
    backend,
    threads = 2,
    precision = "bf16",
    lora = LORA,
    decode,
    passes,
    kept,
    stopTokens,
    wrap = (device) => device,
  } = {},
) {
  const settings = deviceSettings.parse({ device: "cpu", precision, threads });
  const device = backend ? await openBackend(backend, { threads }) : (await openDevice(settings)).device;
  t.after(() => device.close());
  const training = { exampleTokens: 160, stepTokens: 1024 };
  const workload = {
    lora,
    sequenceTokens: 160,
    replies: 32,
    training,
    sampled: kept && { promptTokens: 0, tokens: 1024, keep: true },
  };
  const plan = planMemory(files.architecture, workload, { ...device.info, freeBytes: 2 ** 32 }, settings);
  const changed = { ...plan, decode: { ...plan.decode, ...decode }, passes: { ...plan.passes, ...passes } };
  if (kept) changed.kept = { ...plan.kept, ...kept };
  // These tests check the kernels themselves, so a card takes no self-test first.
  return Engine.load(
    wrap({ ...device, card: undefined }),
    { ...files, stopTokens: stopTokens ?? files.stopTokens },
    changed,
  );
}

/** An adapter whose B is not zero, so that it changes the model. */
export function randomAdapter(architecture, seed, lora = LORA) {
  const weights = initialAdapter(architecture, lora, seed);
  const random = randomStream([seed, "b"]);
  for (const matrices of weights.matrices.values()) matrices.b = matrices.b.map(() => 0.2 * (random() - 0.5));
  return weights;
}

/** Byte tokens, which never stop a reply. */
export function randomTokens(count, ...key) {
  const random = randomStream(key);
  return Array.from({ length: count }, () => Math.floor(256 * random()));
}

export function valuesOf({ matrices }) {
  return [...matrices.values()].flatMap(({ a, b }) => [...a, ...b]);
}
