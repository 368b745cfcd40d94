/** Buffers, programs and their handles. */
import assert from "node:assert/strict";
import { afterEach, beforeEach, describe, test } from "node:test";
import { openBackend } from "#dist/engine/device/backends.js";
import { testBackends } from "../../helpers/backends.js";

const ROWS = 40;

for (const { name } of await testBackends()) {
  describe(name, () => {
    let device;
    let closed;
    beforeEach(async () => {
      device = await openBackend(name, { threads: 2 });
      closed = false;
    });
    afterEach(() => closed || device.close());

    const column = (dtype, extent) => {
      return { buffer: device.allocate(4 * ROWS), offset: 0, dtype, rows: ROWS, cols: 1, extent };
    };
    const floats = async (tensor) => [...new Float32Array(await device.read(tensor, 4 * ROWS))];
    /** A program that copies `x[0]` into the first `extents[0]` rows of `y`. */
    const spreader = () => {
      const op = { op: "gather", x: column("f32"), index: column("i32", 0), y: column("f32", 0) };
      return { ...op, program: device.compile([op]) };
    };

    test("a new buffer is zeros, also where a freed one was", async () => {
      const first = column("f32");
      await device.write(first, new Float32Array(ROWS).fill(3));
      device.free(first.buffer);
      await device.read(column("f32"), 0);
      assert.deepEqual(await floats(column("f32")), Array(ROWS).fill(0));
    });

    test("calls take effect in order, and written data may be reused at once", async () => {
      const { x, y, program } = spreader();
      const data = new Float32Array(3);
      const calls = [1, 2, 3].flatMap((value) => {
        data[1] = value;
        return [device.write(x, data.subarray(1, 2)), device.run(program, { extents: [ROWS] }), floats(y)];
      });
      for (const handle of [program, x.buffer, y.buffer]) device.free(handle);
      const reads = (await Promise.all(calls)).filter(Array.isArray);
      assert.deepEqual(
        reads,
        [1, 2, 3].map((value) => Array(ROWS).fill(value)),
      );
    });

    test("a discarded buffer can be used again, and no other is touched", async () => {
      const { x, y, program } = spreader();
      await device.write(x, Float32Array.of(5));
      await device.write(y, Float32Array.of(1));
      device.discard(y.buffer);
      await device.run(program, { extents: [ROWS] });
      assert.deepEqual(await floats(y), Array(ROWS).fill(5));
      assert.throws(() => device.discard(program), /discard: the buffer/);
    });

    test("a timed run does the same work, and gives each op's seconds", async () => {
      const { program: _, ...op } = spreader();
      const program = device.compile([op, { ...op, accumulate: true }]);
      await device.write(op.x, Float32Array.of(2));
      const seconds = await device.time(program, { extents: [ROWS], repeat: 2 });
      assert.deepEqual(await floats(op.y), Array(ROWS).fill(4));
      assert.deepEqual(
        [...seconds].map((each) => each > 0),
        [true, true],
      );
      assert.equal((await device.time(device.compile([]))).length, 0);
      await assert.rejects(device.time(program, { extents: [ROWS + 1] }), /gather/);
    });

    test("one program serves every extent, the second time too", async () => {
      const { x, y, program } = spreader();
      const expected = Array(ROWS).fill(0);
      const extents = Array.from({ length: ROWS + 1 }, (_, i) => ROWS - i);
      for (const [i, extent] of [...extents, 3, 3, ...extents].entries()) {
        await device.write(x, Float32Array.of(i + 1));
        await device.run(program, { extents: [extent], repeat: 1 + (i % 2) });
        assert.deepEqual(await floats(y), expected.fill(i + 1, 0, extent));
      }
    });

    test("a tensor can skip its first rows, by whole multiples of 16 bytes", async () => {
      const [x, index, y] = [column("f32"), { ...column("i32", 0), skip: 1 }, { ...column("f32", 0), skip: 1 }];
      const program = device.compile([{ op: "gather", x, index, y, accumulate: true }]);
      await device.write(x, Float32Array.of(3));
      await device.run(program, { extents: [6, 4], repeat: 2 });
      await device.run(program, { extents: [5, 0] });
      assert.deepEqual([...(await floats(y))].slice(0, 7), [3, 3, 3, 3, 9, 6, 0]);
      await assert.rejects(device.run(program, { extents: [6, 1] }), /gather: .*16 bytes/);
      await assert.rejects(device.run(program, { extents: [3, 4] }), /gather: .*extent/);
    });

    test("bad extents and repeats fail the run", async () => {
      const { program } = spreader();
      await assert.rejects(device.run(program), /gather: .*extent/);
      await assert.rejects(device.run(program, { extents: [ROWS + 1] }), /gather: .*extent/);
      for (const extent of [-1, 1.5, Number.NaN]) {
        await assert.rejects(device.run(program, { extents: [extent] }), /extent/);
      }
      await assert.rejects(device.run(program, { extents: [1], repeat: 0 }), /repeat/);
      await device.run(program, { extents: [1] });
    });

    test("a program that failed runs again once its input is right", async () => {
      const { x, index, y, program } = spreader();
      await device.write(x, Float32Array.of(5));
      for (let round = 0; round < 2; round++) {
        await device.write(index, Int32Array.of(ROWS));
        await assert.rejects(device.run(program, { extents: [ROWS], repeat: 2 }), /gather: /);
        await device.write(index, Int32Array.of(0));
        await device.run(program, { extents: [ROWS], repeat: 2 });
        assert.deepEqual(await floats(y), Array(ROWS).fill(5));
      }
    });

    test("reads, writes and sizes out of range are refused", async () => {
      const { buffer } = column("f32");
      await assert.rejects(device.read({ buffer, offset: 16 }, 4 * ROWS), /past the end/);
      await assert.rejects(device.write({ buffer, offset: 16 }, new Float32Array(ROWS)), /past the end/);
      await assert.rejects(device.read({ buffer, offset: -16 }, 4), /offset/);
      for (const bytes of [0, -1, 1.5, Number.NaN, 2 ** 60]) assert.throws(() => device.allocate(bytes), /allocate/);
    });

    test("a freed handle cannot be used", async () => {
      const { program, ...op } = spreader();
      await device.run(program, { extents: [1] });
      device.free(op.x.buffer);
      await assert.rejects(device.run(program, { extents: [1] }), /freed/);
      await assert.rejects(device.read(op.x, 4), /freed/);
      await assert.rejects(device.write(op.x, Float32Array.of(1)), /freed/);
      assert.throws(() => device.compile([op]), /freed/);
      assert.throws(() => device.free(op.x.buffer), /freed/);
      device.free(program);
      await assert.rejects(device.run(program, { extents: [1] }), /freed/);
      await assert.rejects(device.run(op.y.buffer), /program/);
    });

    test("closing waits for the work in hand, and ends the device", async () => {
      const { x, y, program } = spreader();
      const work = [device.write(x, Float32Array.of(7)), device.run(program, { extents: [ROWS] }), floats(y)];
      closed = true;
      await device.close();
      assert.deepEqual((await Promise.all(work))[2], Array(ROWS).fill(7));
      assert.throws(() => device.allocate(4), /closed/);
      await assert.rejects(device.run(program, { extents: [1] }), /closed/);
    });
  });
}
