import { hash } from "node:crypto";

/** Names one stream of random numbers, such as `[seed, "grpo", step, problem, sample]`. */
export type StreamKey = readonly (string | number)[];

/** The 64 bits that stand for a key, low word first. */
export function streamWords(key: StreamKey): [number, number] {
  const digest = hash("sha256", JSON.stringify(key), "buffer");
  return [digest.readUInt32LE(0), digest.readUInt32LE(4)];
}

/** Uniform numbers in [0, 1) that depend on the key alone (the sfc32 generator). */
export function randomStream(key: StreamKey): () => number {
  let [a, b] = streamWords(key);
  let c = 0;
  let counter = 1;
  const next = (): number => {
    const result = (a + b + counter++) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return (result >>> 0) / 2 ** 32;
  };
  for (let i = 0; i < 12; i++) next();
  return next;
}

/** A copy of `items` in an order that depends on the key alone. */
export function shuffled<T>(items: readonly T[], key: StreamKey): T[] {
  const random = randomStream(key);
  const result = [...items];
  for (let i = result.length - 1; i > 0; i--) {
    const j = Math.floor(random() * (i + 1));
    [result[i], result[j]] = [result[j]!, result[i]!];
  }
  return result;
}
