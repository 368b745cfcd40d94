/** Reads what `cuobjdump` prints of sm_90 kernels, for what only the compiler's output can show. */

/** `griddepcontrol.wait`. Until a thread has passed it, earlier kernels may still be running. */
const WAIT = "ACQBULK";
/** The plain forms take any address, so they count as global. */
const STORES = /^(STG?|ATOMG?|REDG?|UBLKCP|UBLKRED|UTMASTG|UTMAREDG)$/;
const LOADS = /^(LDG?|LDGSTS|UTMALDG)$/;
const INSTRUCTION = /^\s+\/\*([\da-f]{4,})\*\/\s+(@!?U?P\w+\s+)?([A-Z]\w*)(\S*)([^;]*);/gm;

function instructionsOf(listing) {
  return [...listing.matchAll(INSTRUCTION)].map(([, address, guard, op, modifiers, operands]) => ({
    address: Number.parseInt(address, 16),
    op,
    // A branch may also take its condition as an operand, or depend on whether its warp has diverged.
    isConditional: Boolean(guard) || (op === "BRA" && (operands.includes(",") || modifiers !== "")),
    target: Number(/0x[\da-f]+\s*$/.exec(operands)?.[0]),
  }));
}

/** The ops that a thread may reach before it has waited, if every condition can go either way. */
export function opsBeforeWait(listing) {
  const code = instructionsOf(listing);
  const indexAt = new Map(code.map(({ address }, index) => [address, index]));
  const reached = new Set([0]);
  for (const index of reached) {
    const { op, isConditional, target } = code[index];
    if (/^(BRX|JMX|JMP)/.test(op)) throw new Error(`A ${op} before the wait cannot be followed.`);
    if (op === "BRA" || op === "CALL") reached.add(indexAt.get(target));
    if (isConditional || ![WAIT, "BRA", "EXIT", "RET"].includes(op)) reached.add(index + 1);
  }
  return [...new Set([...reached].map((index) => code[index].op))];
}

/**
 * What is wrong with a kernel. `stackBytes` is what it spills to, and `allowed` holds the most that it may, and whether
 * it may load before it waits.
 */
export function faultsOf({ listing, stackBytes }, allowed) {
  const early = opsBeforeWait(listing);
  return [
    early.some((op) => STORES.test(op)) && "stores before it waits",
    early.includes("EXIT") && "may end without waiting",
    !allowed.loadsEarly && early.some((op) => LOADS.test(op)) && "loads before it waits",
    !(stackBytes <= allowed.stackBytes) && `spills to ${stackBytes} bytes of stack, and may take ${allowed.stackBytes}`,
  ].filter(Boolean);
}
