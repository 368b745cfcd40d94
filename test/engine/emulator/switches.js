/** Calls `use` with one of the emulator's switches set, such as "FAIL" for RL_EMULATOR_FAIL. */
export async function withSwitch(name, value, use) {
  process.env[`RL_EMULATOR_${name}`] = value;
  try {
    return await use();
  } finally {
    delete process.env[`RL_EMULATOR_${name}`];
  }
}
