/**
 * Loaded into each rank before the executable. TRAPS is JSON of a folder for process ids, and of `[pattern, rank, signal]`
 * in turn. Rank 0 sends each signal as it logs the line, so the run cannot get ahead of the test.
 */
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const { dir, traps } = JSON.parse(process.env.TRAPS);
writeFileSync(join(dir, `pid-${process.env.OMPI_COMM_WORLD_RANK}`), `${process.pid}`);

const write = process.stderr.write.bind(process.stderr);
process.stderr.write = (text, ...rest) => {
  if (traps.length > 0 && new RegExp(traps[0][0]).test(text)) {
    const [, rank, signal] = traps.shift();
    process.kill(Number(readFileSync(join(dir, `pid-${rank}`), "utf8")), signal);
  }
  return write(text, ...rest);
};
