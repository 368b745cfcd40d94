/** Where the libraries that `npm pack` has built are, and whether they are to be used. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { InputError } from "../../support/errors.js";
import { PACKAGE_ROOT } from "../../support/package.js";

/** It has a folder for each platform. */
export const PREBUILT_ROOT: string = join(PACKAGE_ROOT, "prebuilt");
export const OWN_PLATFORM = `${process.platform}-${process.arch}`;

/** This platform's folder. A clone has one once it has been packed, and goes on building from source all the same. */
export function prebuiltFolder(): string | undefined {
  const asked = process.env.RL_TRAIN_PREBUILT;
  if (asked && asked !== "0" && asked !== "1") {
    throw new InputError(`RL_TRAIN_PREBUILT is "${asked}". Set it to 0 to compile the kernels, or to 1 not to.`);
  }
  const isWanted = asked ? asked === "1" : !existsSync(join(PACKAGE_ROOT, "src"));
  return isWanted ? join(PREBUILT_ROOT, OWN_PLATFORM) : undefined;
}
