import { fileURLToPath } from "node:url";
import { describeParity } from "./checks.js";

await describeParity(fileURLToPath(new URL("../../fixtures/parity", import.meta.url)));
