import { fileURLToPath } from "node:url";
import { testBackends } from "../../helpers/backends.js";
import { describeOthers } from "./checks.js";

await describeOthers(fileURLToPath(new URL("../../fixtures/parity", import.meta.url)), testBackends);
