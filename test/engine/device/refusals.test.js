/** Bad shapes are refused when a program is compiled, and bad indices when it runs. */
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { ELEMENT_BYTES } from "#dist/engine/device/tensor.js";
import { testBackends } from "../../helpers/backends.js";
import { Rig } from "./rig.js";
import { OPS, runCase } from "./table.js";

/** Sizes that nothing else in the op fixes. */
const FREE = {
  pack: ["source.rows"],
  quantise: ["source.rows"],
  embed: ["weight.rows"],
  stash: ["store.rows", "store.cols", "rows.cols"],
  fetch: ["store.rows", "store.cols", "rows.cols"],
  copy: ["x.cols"],
  softCap: ["logits.rows", "logits.cols"],
  linear: ["up.cols"],
  rope: ["table.rows"],
  ropeBackward: ["table.rows"],
  attention: ["segments.rows"],
  attentionBackward: ["segments.rows"],
  pagedAttention: ["pageTable.cols", "cache.rows"],
  convolve: ["segments.rows", "taps.rows"],
  convolveBackward: ["segments.rows", "taps.rows"],
  deltaRule: ["segments.rows", "controls.cols"],
  deltaRuleBackward: ["segments.rows"],
  gate: ["gates.cols"],
  logProbs: ["logits.rows"],
  sample: ["logits.cols", "stopTokens.rows"],
  gradNorm: ["grad.cols"],
};
const OPTIONAL = [
  "gate.gain",
  "gateBackward.gain",
  "scales",
  "bias",
  "gains",
  "dHidden",
  "linearBackward.dx",
  "pagedAttention.logSums",
];

const TENSOR_FAULTS = {
  rows: (tensor) => ({ ...tensor, rows: tensor.rows - 1 }),
  cols: (tensor) => ({ ...tensor, cols: tensor.cols - 1 }),
  dtype: (tensor) => ({ ...tensor, dtype: tensor.dtype === "i32" ? "f32" : "i32" }),
  layout: (tensor) => ({ ...tensor, packed: !tensor.packed }),
  alignment: (tensor) => ({ ...tensor, offset: tensor.offset + 8 }),
  reach: (tensor) => ({ ...tensor, offset: tensor.offset + 1024 }),
  buffer: (tensor) => ({ ...tensor, buffer: 2 ** 30 }),
  absence: () => undefined,
};

const FIELD_FAULTS = {
  pack: [{ firstRow: 1 }, { firstRow: -1 }, { firstRow: 0.5 }],
  rmsNorm: [{ eps: Number.NaN }, { eps: "small" }],
  rope: [{ heads: 0 }, { heads: 1, kvHeads: 2 }, { heads: 4, kvHeads: 1, headDim: 40 }],
  attention: [{ window: 0 }, { window: 1.5 }, { scale: 0 }, { scale: Number.NaN }],
  copy: [{ from: 1 }, { to: 1 }, { width: 48 }, { width: 24, count: 2 }, { width: 8, count: 2, toStep: 7 }],
  softCap: [{ cap: 0 }, { cap: undefined }],
  convolve: [{ gated: undefined }],
  deltaRule: [{ keyHeads: 3 }, { keyDim: 24 }],
  gate: [{ first: 99 }, { stride: 8 }],
  groupAdvantage: [{ scale: undefined }],
};

const BAD_SEGMENTS = {
  "an empty segment": [0, 5, -1, 5, 0, 0, 5, 4, 0, 9, 7, -1],
  "a gap": [0, 5, -1, 6, 2, 0, 8, 1, 0, 9, 7, -1],
  "too many rows": [0, 5, -1, 5, 3, 0, 8, 1, 0, 9, 2 ** 31 - 1, -1],
  "too few rows": [0, 5, -1, 5, 3, 0, 8, 1, 0, 9, 6, -1],
  "a parent out of range": [0, 5, -1, 5, 3, 4, 8, 1, 0, 9, 7, -1],
  "a parent below −1": [0, 5, -2, 5, 3, 0, 8, 1, 0, 9, 7, -1],
  "its own parent": [0, 5, -1, 5, 3, 1, 8, 1, 0, 9, 7, -1],
  "three ancestors": [0, 5, -1, 5, 3, 0, 8, 1, 1, 9, 7, 2],
  "a grandchild apart from its parent": [0, 5, -1, 5, 3, 0, 8, 1, 0, 9, 7, 1],
  "a grandchild under another root": [0, 5, -1, 5, 3, 0, 8, 1, -1, 9, 7, 1],
  "a child apart from its parent": [0, 5, -1, 5, 3, -1, 8, 1, 0, 9, 7, -1],
};
const badSegments = Object.values(BAD_SEGMENTS).map((values) => ({ segments: values }));
const badPositions = [{ positions: [41] }, { positions: [-2] }];

/** Values to write over the start of tensors of the op's first case, whose sizes they follow. */
const BAD_VALUES = {
  embed: [{ tokens: [131] }, { tokens: [0, -1] }, { tokens: [2 ** 31 - 1] }],
  gather: [{ index: [5] }, { index: [0, -2] }],
  stash: [{ slots: [9] }, { slots: [0, -2] }],
  fetch: [{ slots: [5] }, { slots: [0, -2] }],
  rope: badPositions,
  ropeBackward: badPositions,
  attention: badSegments,
  attentionBackward: badSegments,
  convolve: badSegments,
  convolveBackward: badSegments,
  deltaRule: badSegments,
  deltaRuleBackward: badSegments,
  pagedAttention: [
    { pageTable: [6] },
    { pageTable: [-1] },
    { positions: [92, 93, 94, 95, 96] },
    { positions: [2 ** 31 - 5, 2 ** 31 - 4, 2 ** 31 - 3, 2 ** 31 - 2, 2 ** 31 - 1] },
    { positions: [0, 1, 3, 4, 5] },
    { positions: [0, 1, 2, 3, 4, -2] },
    { sequences: [0, 2 ** 31 - 1] },
    { sequences: [1, 4] },
    { sequences: [0, 0] },
    { sequences: [0, 5, -40] },
  ],
  logProbs: [{ targets: [131] }, { targets: [0, 0, 0, 0, 0, 0, -1] }, { temperature: [0] }],
  sample: [
    { positions: [0], counts: [2] },
    { positions: [0], counts: [-1] },
    { positions: [0], counts: [0], logits: [0, Number.NaN] },
    { positions: [0], counts: [0], logits: [Number.POSITIVE_INFINITY] },
    { positions: [0], counts: [0], temperatures: [0], logits: [0, Number.NaN] },
  ],
};

/** Each is written over the first row's steering. The last leaves it no token. */
const BAD_STEERING = [
  ...[
    [21],
    [-1],
    [0, -1],
    [0, 2 ** 31 - 1, 1],
    [0, 0, 2 ** 31 - 1],
    [0, 0, 0, 9],
    [0, 0, 0, -2],
    [0, 0, 0, -1, -1],
  ].map((rules) => ({ rules })),
  ...[[1.5], [Number.NaN], [1, -1]].map((shares) => ({ shares })),
  ...[[131], [-1], [Number.NaN], [0, Number.NaN], [0, 1000, 0]].map((edits) => ({ edits })),
  { masks: [0, 0, 0, 0, 0] },
];

/** Each copy of `value` that has one tensor replaced by what `fault` makes of it, with that tensor's key. */
function* withOneFault(value, fault) {
  for (const [key, field] of Object.entries(value)) {
    if (typeof field !== "object") continue;
    const variants = "buffer" in field ? [[key, fault(field)]] : withOneFault(field, fault);
    for (const [name, variant] of variants) {
      yield [name, Object.assign(Array.isArray(value) ? [] : {}, value, { [key]: variant })];
    }
  }
}

/** Calls `use` with a valid op, taken from the op's first case, and its rig. */
async function withValidOp(device, name, use, settings = OPS[name].cases[0]) {
  const rig = new Rig(device, "bf16");
  try {
    await OPS[name].check(rig, settings);
    await use(
      rig.ops.find(({ op }) => op === name),
      rig,
    );
  } finally {
    rig.free();
  }
}

function describeShapes(currentDevice) {
  const assertRefused = (op, what) =>
    assert.throws(() => currentDevice().compile([op]), { message: new RegExp(`^${op.op}: `) }, what);

  for (const name of Object.keys(OPS)) {
    test(`${name} refuses each wrong tensor and field`, () =>
      withValidOp(currentDevice(), name, (valid) => {
        for (const [kind, fault] of Object.entries(TENSOR_FAULTS)) {
          for (const [key, op] of withOneFault(valid, fault)) {
            const mayBeAbsent = OPTIONAL.includes(key) || OPTIONAL.includes(`${name}.${key}`);
            const allowed = FREE[name]?.includes(`${key}.${kind}`) || (kind === "absence" && mayBeAbsent);
            if (allowed) currentDevice().free(currentDevice().compile([op]));
            else assertRefused(op, `${kind} of ${key}`);
          }
        }
        for (const fields of FIELD_FAULTS[name] ?? []) assertRefused({ ...valid, ...fields }, JSON.stringify(fields));
      }));
  }

  test("LoRA parts must be one to four, in order, apart and inside the output", () =>
    withValidOp(currentDevice(), "linear", (valid) => {
      const [a, b, c] = valid.lora.parts;
      const faults = [[], [a, b, c, c], [b, a, c], [a, { ...b, column: 39 }, c], [a, b, { ...c, column: 68 }]];
      for (const parts of faults) assertRefused({ ...valid, lora: { ...valid.lora, parts } });
    }));

  test("an output must not overlap another tensor", async () => {
    const over = (tensor, { buffer, offset }, shift) => ({ ...tensor, buffer, offset: offset + shift });
    await withValidOp(currentDevice(), "swiglu", (op) => assertRefused({ ...op, y: over(op.y, op.gateUp, 0) }));
    await withValidOp(currentDevice(), "rope", (op) => assertRefused({ ...op, y: over(op.y, op.qkv, 16) }));
    await withValidOp(currentDevice(), "adamW", (op) => assertRefused({ ...op, mean: op.variance }));
  });

  test("a quantised weight goes only where it is taken, in a known form and with bf16 values", async () => {
    const withWeight = (op, changes) => assertRefused({ ...op, weight: { ...op.weight, ...changes } });
    for (const name of ["pack", "embed", "logProbs"])
      await withValidOp(currentDevice(), name, (op) => withWeight(op, { quantised: "nf4" }));
    await withValidOp(currentDevice(), "linear", (op) => {
      for (const changes of [{ quantised: "int3" }, { quantised: "nf4", dtype: "f32" }]) withWeight(op, changes);
    });
    for (const name of ["quantise", "expand"]) {
      await withValidOp(currentDevice(), name, (op, rig) =>
        withWeight(op, { ...rig.packed(op.weight.rows, op.weight.cols), quantised: undefined }),
      );
    }
  });

  test("an unknown op is refused by name", () => assertRefused({ op: "conjure" }));
}

async function assertRunFails(device, rig, op, fault) {
  const kept = [];
  for (const [key, values] of Object.entries(fault)) {
    const tensor = op[key] ?? op.steering[key];
    kept.push([tensor, new Uint8Array(await device.read(tensor, values.length * ELEMENT_BYTES[tensor.dtype]))]);
    await device.write(tensor, (tensor.dtype === "i32" ? Int32Array : Float32Array).from(values));
  }
  await assert.rejects(rig.run([op]), { message: new RegExp(`^${op.op}: `) }, JSON.stringify(fault));
  for (const [tensor, bytes] of kept) await device.write(tensor, bytes);
  await rig.finish();
}

for (const [index, { name }] of (await testBackends()).entries()) {
  describe(name, () => {
    let device;
    before(async () => {
      device = await openBackend(name, { threads: 2 });
    });
    after(() => device?.close());

    // Every back end shares the code that checks shapes.
    if (index === 0) describeShapes(() => device);

    test("sample fails on bad steering, and stays inside its tensors", async () => {
      for (const fault of BAD_STEERING) {
        const fails = (op, rig) => assertRunFails(device, rig, op, { positions: [0], counts: [0], ...fault });
        await withValidOp(device, "sample", fails, { T: 1, V: 131, steered: true });
      }
    });

    test("recurrent ops fail on bad slots and positions, and on skipped rows that are no one past", async () => {
      const sequences = [
        { slots: [4] },
        { slots: [-1] },
        { positions: [0, 2] },
        { positions: [-2] },
        { sequences: [1] },
      ];
      sequences.push({ positions: [5, 6], slots: [0, 4, 5] }, { positions: [2 ** 31 - 2, 2 ** 31 - 1] });
      for (const [name, isWanted, faults] of [
        ["convolve", ({ chunks }) => chunks, sequences],
        ["deltaRule", ({ chunks }) => chunks, sequences],
        ["deltaRuleBackward", ({ runs }) => runs, [{ segments: [0, 9, -1, 9, 17, -1] }]],
      ]) {
        const run = async (op, rig) => {
          for (const fault of faults) await assertRunFails(device, rig, op, fault);
        };
        await withValidOp(device, name, run, OPS[name].cases.find(isWanted));
      }
    });

    for (const [opName, faults] of Object.entries(BAD_VALUES)) {
      test(`${opName} fails on bad values, stays inside its tensors, and leaves the device usable`, async () => {
        for (const fault of faults)
          await withValidOp(device, opName, (op, rig) => assertRunFails(device, rig, op, fault));
        await runCase(device, "bf16", { op: opName, settings: OPS[opName].cases[0] });
      });
    }
  });
}
