/** Runs the tests in the given folders of `test/`. By default that is all but those that need a network. */
import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";

const ONLINE = ["live", "package", "release"];
const asked = process.argv.slice(2);
const folders = asked.length > 0 ? asked : readdirSync("test").filter((name) => !ONLINE.includes(name));
const files = folders.flatMap((folder) =>
  readdirSync(join("test", folder), { recursive: true })
    .filter((name) => name.endsWith(".test.js"))
    .map((name) => join("test", folder, name)),
);

// Node parses these certificates whenever it starts, and the tests start it very often.
if (!folders.some((name) => ONLINE.includes(name))) delete process.env.NODE_EXTRA_CA_CERTS;

const options = ["--test", "--test-reporter=spec", `--test-concurrency=${availableParallelism()}`];
process.exit(spawnSync(process.execPath, [...options, ...files], { stdio: "inherit" }).status ?? 1);
