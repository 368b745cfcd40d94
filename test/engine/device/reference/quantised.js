/** What a quantised weight stands for, by a search of the levels in fp64. `src/engine/device/ops.ts` gives the definition. */
import { fromBf16, toBf16 } from "#dist/support/floats.js";
import { Matrix } from "./matrix.js";

const BLOCK = 64;

/** Even multiples come first, so they win a tie. */
const WHOLE = Array.from({ length: 255 }, (_, i) => i - 127).sort((a, b) => Math.abs(a % 2) - Math.abs(b % 2));

/** Each form's levels, as numerators over `unit`. */
export const FORMS = {
  int8: { unit: 127, levels: WHOLE },
  nf4: {
    unit: 1,
    levels: [
      -1, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453, -0.28444138169288635, -0.18477343022823334,
      -0.09105003625154495, 0, 0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
      0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1,
    ],
  },
};

const asBf16 = (values) => fromBf16(toBf16(Float32Array.from(values)));

export function dequantised({ rows, cols, values }, form) {
  const { unit, levels } = FORMS[form];
  const result = asBf16(values);
  for (let row = 0; row < rows; row++) {
    for (let col = 0; col < cols; col += BLOCK) {
      const block = result.subarray(row * cols + col, row * cols + Math.min(cols, col + BLOCK));
      const scale = Math.max(...block.map(Math.abs));
      for (let i = 0; i < block.length; i++) {
        const wanted = block[i] * unit;
        let best = 0;
        for (const level of levels)
          if (Math.abs(level * scale - wanted) < Math.abs(best - wanted)) best = level * scale;
        block[i] = best / unit;
      }
    }
  }
  return new Matrix(rows, cols, asBf16(result));
}
