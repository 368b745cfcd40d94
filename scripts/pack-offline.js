/**
 * Packs rl-train for a Linux host that has no Node and no network, and prints the archive's path.
 *
 * xz reads streams that stand one after another as one. So each part is compressed once, as a piece of a tar file
 * with no end mark, and packing again compresses only the project's own files.
 */
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import { existsSync, mkdirSync, mkdtempSync, readFileSync, rmSync, statSync, truncateSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { Command } from "commander";
import { InputError } from "#dist/support/errors.js";
import { writeFileAtomic } from "#dist/support/files.js";
import { formatBytes } from "#dist/support/numbers.js";
import { cacheDir, PACKAGE_ROOT } from "#dist/support/package.js";
import { runCommand } from "../bench/command.js";
import { modulesPart, nodePart, projectPart, wheelsPart } from "./offline-parts.js";

const FOLDER = "rl-train-offline";
const LIMIT = 60 * 2 ** 20;
const END_MARK = Buffer.alloc(1024);

const xz = (args, input) => execFileSync("xz", ["--stdout", ...args], { input, maxBuffer: 2 ** 30 });

function compress(part, level) {
  const dir = mkdtempSync(join(tmpdir(), "rl-train-pack-"));
  try {
    mkdirSync(join(dir, FOLDER));
    part.fill(join(dir, FOLDER));
    const tar = join(dir, "part.tar");
    execFileSync("tar", [
      "-cf",
      tar,
      "--blocking-factor=1",
      "--sort=name",
      "--owner=0",
      "--group=0",
      "-C",
      dir,
      FOLDER,
    ]);
    truncateSync(tar, statSync(tar).size - END_MARK.length);
    return xz(["--threads=0", "--x86", `--lzma2=preset=${level}`, tar]);
  } finally {
    rmSync(dir, { recursive: true });
  }
}

async function bytesOf(part, level) {
  if (!part.key) return compress(part, level);
  const path = join(cacheDir(), "offline", `${part.name}-${hash("sha256", JSON.stringify([part.key, level]))}.xz`);
  if (!existsSync(path)) {
    console.error(`Compressing the ${part.name} part, which is then kept in ${dirname(path)}`);
    mkdirSync(dirname(path), { recursive: true });
    await writeFileAtomic(path, compress(part, level));
  }
  return readFileSync(path);
}

async function pack({ out, python, wheels, fast }) {
  const parts = [nodePart(), modulesPart(), ...(wheels ? [wheelsPart(python)] : []), projectPart()];
  const streams = [];
  for (const part of parts) {
    streams.push(await bytesOf(part, fast ? 0 : 6));
    console.error(`${part.name}: ${formatBytes(streams.at(-1).length)}`);
  }
  const archive = Buffer.concat([...streams, xz([], END_MARK)]);
  const size = formatBytes(archive.length);
  if (archive.length >= LIMIT) {
    throw new InputError(`The archive would be ${size}, and must be under ${formatBytes(LIMIT)}. Shrink a part above.`);
  }
  mkdirSync(dirname(out), { recursive: true });
  await writeFileAtomic(out, archive);
  console.error(`In all: ${size}`);
  console.log(resolve(out));
}

const command = new Command("npm run pack:offline --")
  .description("Packs rl-train, Node and the peers' wheels for a Linux host with no network.")
  .option("--out <file>", "the archive", join(PACKAGE_ROOT, "build", `${FOLDER}.tar.xz`))
  .option("--python <version>", "the host's Python, which the wheels are chosen for", "3.12")
  .option("--no-wheels", "leaves the peers' wheels out")
  .option("--fast", "compresses lightly, which fits only with --no-wheels");

await runCommand(command, pack);
