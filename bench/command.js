import { InputError } from "#dist/support/errors.js";

/** Calls a script's `main` with its options. Bad input ends it with one line and exit code 2. */
export async function runCommand(command, main) {
  try {
    await main(command.parse().opts());
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    command.error(error.message, { exitCode: 2 });
  }
}
