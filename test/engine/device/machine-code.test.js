import assert from "node:assert/strict";
import { test } from "node:test";
import { faultsOf } from "../../helpers/machine-code.js";

const STRICT = { loadsEarly: false, stackBytes: 0 };
const listingOf = (lines) => lines.map((line, i) => `  /*${(16 * i).toString(16).padStart(4, "0")}*/  ${line} ;`);
const faults = (lines, allowed = STRICT, stackBytes = 0) =>
  faultsOf({ listing: listingOf(lines).join("\n"), stackBytes }, allowed);
const [LOAD, STORE] = ["LDG.E R2, desc[UR4][R2.64]", "STG.E desc[UR4][R4.64], R2"];

test("a kernel passes if every path waits first, in whatever order its code lies", () => {
  assert.deepEqual(faults(["STS [R0], R1", "ACQBULK", LOAD, STORE, "EXIT"]), []);
  assert.deepEqual(faults(["BRA 0x30", STORE, "EXIT", "ACQBULK", "BRA 0x10"]), []);
  assert.deepEqual(faults([LOAD, "ACQBULK", STORE, "EXIT"], { loadsEarly: true, stackBytes: 8 }, 8), []);
});

test("a path around the wait is found, as are an early load and a spill", () => {
  for (const around of ["@P0 BRA 0x20", "BRA !P1, 0x20", "BRA.DIV UR4, 0x20"]) {
    assert.deepEqual(faults([around, "ACQBULK", STORE, "ACQBULK", "EXIT"]), ["stores before it waits"]);
  }
  assert.deepEqual(faults(["@!P0 ACQBULK", "EXIT"]), ["may end without waiting"]);
  const call = ["CALL.REL.NOINC 0x30", "ACQBULK", "EXIT", "ATOMG.E.CAS PT, R2, [R2], R4, R5", "RET.REL.NODEC R2 0x0"];
  assert.deepEqual(faults(call), ["stores before it waits"]);
  assert.deepEqual(faults([LOAD, "ACQBULK", "EXIT"]), ["loads before it waits"]);
  assert.match(faults(["ACQBULK", "EXIT"], STRICT, 8)[0], /spills to 8 bytes/);
});
