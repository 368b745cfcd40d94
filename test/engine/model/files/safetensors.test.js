import assert from "node:assert/strict";
import { closeSync, openSync, readFileSync, truncateSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import fc from "fast-check";
import { readSafetensorsHeader, readTensor, safetensorsHeader } from "#dist/engine/model/files/safetensors.js";
import { narrow, widen } from "#dist/engine/model/files/values.js";
import { assertRefused } from "../../../helpers/refusals.js";
import { scratchFolder } from "../../../helpers/scratch.js";
import { loadTensors, saveTensors } from "./helpers.js";

const path = join(scratchFolder(), "x.safetensors");
const counting = (name, dtype, shape) => {
  const length = shape.reduce((a, b) => a * b, 1);
  return {
    name,
    shape,
    ...narrow(
      Float32Array.from({ length }, (_, i) => i - 3),
      dtype,
    ),
  };
};

function writeRaw(header, dataBytes) {
  const text = Buffer.from(JSON.stringify(header));
  writeFileSync(
    path,
    Buffer.concat([new Uint8Array(BigUint64Array.of(BigInt(text.length)).buffer), text, Buffer.alloc(dataBytes)]),
  );
}

test("tensors of any type, shape and alignment come back as they were written", async () => {
  const layout = fc.tuple(fc.constantFrom("bf16", "f16", "f32"), fc.array(fc.nat(5), { maxLength: 3 }));
  const roundTrip = async (layouts) => {
    const tensors = layouts.map(([dtype, shape], i) => counting(`é${i}`, dtype, shape));
    await saveTensors(path, tensors);
    assert.deepEqual(await loadTensors(path), tensors);
  };
  await fc.assert(fc.asyncProperty(fc.array(layout, { maxLength: 5 }), roundTrip), { seed: 1, numRuns: 40 });
});

test("rows are read from past 4 GiB, and only inside the tensor", async () => {
  const rows = 2 ** 30 + 5;
  const header = safetensorsHeader([{ name: "big", dtype: "bf16", shape: [rows, 2] }]);
  const file = openSync(path, "w");
  writeSync(file, header);
  writeSync(file, Uint16Array.of(7, 8, 9, 10), 0, 8, header.length + (rows - 2) * 4);
  closeSync(file);
  const [entry] = await readSafetensorsHeader(path);
  assert.deepEqual((await readTensor(entry, { first: rows - 3, count: 3 })).data, Uint16Array.of(0, 0, 7, 8, 9, 10));
  await assert.rejects(readTensor(entry, { first: rows - 1, count: 2 }), RangeError);
  truncateSync(path, header.length);
  await assertRefused(() => readTensor(entry, { first: 0, count: 1 }), /truncated/);
});

test("a file cut at any byte is refused", async () => {
  await saveTensors(path, [counting("a", "f32", [2, 2])]);
  for (let size = readFileSync(path).length - 1; size >= 0; size--) {
    truncateSync(path, size);
    await assertRefused(() => readSafetensorsHeader(path), /x\.safetensors is truncated/);
  }
});

test("a changed header byte is refused in one line, or leaves the data readable", async () => {
  await saveTensors(path, [counting("a", "f32", [2, 2]), counting("b", "bf16", [3])]);
  const whole = readFileSync(path);
  const damage = async (position, byte) => {
    writeFileSync(path, whole.with(position, byte));
    const tensors = await loadTensors(path).catch((error) =>
      assertRefused(() => Promise.reject(error), /x\.safetensors/),
    );
    if (tensors)
      assert.deepEqual(
        tensors.flatMap((tensor) => [...widen(tensor)]),
        [-3, -2, -1, 0, -3, -2, -1],
      );
  };
  await fc.assert(fc.asyncProperty(fc.nat(whole.length - 23), fc.nat(255), damage), { seed: 2, numRuns: 300 });
});

test("overlaps, spare bytes, other types and other files are refused", async () => {
  const tensor = { dtype: "F32", shape: [1], data_offsets: [0, 4] };
  for (const [header, bytes, pattern] of [
    [{ a: tensor, b: tensor }, 4, /offsets of tensor b/],
    [{ a: { ...tensor, shape: [2] } }, 4, /offsets of tensor a/],
    [{ a: { ...tensor, shape: [-1] } }, 4, /key a.shape.0/],
    [{ a: tensor }, 5, /is damaged: it has/],
    [{ a: { ...tensor, dtype: "F8_E4M3" } }, 4, /has type F8_E4M3/],
    [null, 0, /not a JSON object/],
  ]) {
    writeRaw(header, bytes);
    await assertRefused(() => readSafetensorsHeader(path), pattern);
  }
  writeFileSync(path, "version 1\noid sha256:00\n");
  await assertRefused(() => readSafetensorsHeader(path), /git lfs pull/);
  writeFileSync(path, "<!doctype html>");
  await assertRefused(() => readSafetensorsHeader(path), /not a safetensors file/);
});

test("the writer rejects values that do not fill their tensor", async () => {
  await assert.rejects(saveTensors(path, [{ ...counting("a", "f32", [3]), shape: [4] }]), /got 3 values/);
});

test("fp16 rounding keeps every fp16 value, and sends midpoints to the even neighbour", () => {
  const bits = Uint16Array.from({ length: 0x7c00 }, (_, i) => i);
  const values = widen({ dtype: "f16", data: bits });
  const between = (share) => values.map((value, i) => value + share * ((values[i + 1] ?? 65536) - value));
  const rounded = (floats) => narrow(floats, "f16").data;
  assert.deepEqual(
    rounded(values.map((value) => -value)),
    bits.map((i) => i | 0x8000),
  );
  assert.deepEqual(rounded(between(0.49)), bits);
  assert.deepEqual(
    rounded(between(0.5)),
    bits.map((i) => i + (i & 1)),
  );
  assert.deepEqual(
    rounded(between(0.51)),
    bits.map((i) => i + 1),
  );
  assert.deepEqual(
    widen(narrow(Float32Array.of(1e9, -Infinity, NaN), "f16")),
    Float32Array.of(Infinity, -Infinity, NaN),
  );
});
