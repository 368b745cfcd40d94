/** Holds the device to the recording in the folder that RECORDING names. */
import { describeModel } from "../../test/engine/parity/checks.js";

await describeModel(process.env.RECORDING);
