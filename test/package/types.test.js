/** Programs that users write compile against the built declarations, and wrong ones do not. */
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { PACKAGE_ROOT } from "#dist/support/package.js";
import { scratchFolder } from "../helpers/scratch.js";

const IMPORTS = `import * as rl from "rl-train";
import { z } from "zod";
const model = { base_model: "m" };
`;

const PROGRAMS = {
  "options-only": `
    interface Options { bonus: number }
    const one: rl.RewardFunction<Options> = ({ options, row }) => options.bonus + Number(row.anything);
    const group: rl.GroupReward<Options> = { scoreGroup: (inputs) => inputs.map(({ options }) => options.bonus) };
    const either: rl.Reward<Options> = one;
    const game: rl.Environment<number, Options> = {
      start: ({ options, row }) => ({ state: options.bonus + Number(row.anything) }),
      step: () => ({ done: true }),
    };
    await rl.train({
      model,
      rewards: [{ module: either }, { module: group }, { module: ({ row }) => Number(row.x) }, { type: "gaia", scorer: "official" }],
      environment: { module: game },
    });
    // @ts-expect-error: that reward has no such key.
    await rl.train({ model, rewards: [{ type: "gaia", step_bonus: 1 }] });
    // @ts-expect-error: an untyped row's columns are unknown.
    export const untyped: rl.RewardFunction = ({ row }) => row.target;`,
  "typed-rows": `
    interface Puzzle { question: string; numbers: number[]; target: number }
    declare const rows: Puzzle[];
    const reward: rl.RewardFunction<unknown, Puzzle> = ({ row }) => row.target + row.numbers.length;
    const group: rl.GroupReward<{ n: number }, Puzzle> = { scoreGroup: (all) => all.map(({ row, options }) => row.target * options.n) };
    const advantage: rl.AdvantageFunction<unknown, Puzzle> = ({ rewards, row }) => rewards.map((each) => each * row.target);
    const parameters = z.object({ at: z.int() });
    const declared: rl.Tool<typeof parameters, undefined, Puzzle> = { name: "a", description: "", parameters, run: ({ at }, { row }) => row.numbers[at] };
    const inferred = rl.defineTool({ name: "b", description: "", parameters, run: ({ at }, { row }: rl.ToolContext<undefined, Puzzle>) => row.target + at });
    const game: rl.Environment<{ left: number }, unknown, Puzzle> = {
      start: ({ row }) => ({ state: { left: row.target } }),
      step: () => ({ done: true }),
      tools: [{ name: "c", description: "", parameters, run: (_, { row, state }) => row.target - state.left }],
    };
    const tools = [declared, inferred];
    const rewards = [{ module: reward }, { module: group }];
    await rl.train({ model, data: { train: rows, test: rows }, rewards, tools, environment: { module: game }, grpo: { advantage } });
    await rl.dryRun({ model, data: { train: rows as readonly Puzzle[] } });
    await rl.evaluate({ model: "m" }, { data: { test: rows }, rewards });
    await rl.judgeAnswers(rows, { judge: { model: "m" } });
    await rl.judgePairs(rows, rows, { judge: { model: "m" } });
    await rl.synth({ writer: { model: "m" }, reference: rows, avoid: [rows], out: "o" });
    await (await rl.openTools({ tools })).call("a", { at: 0 }, rows[0]);
    // @ts-expect-error: a puzzle has no such column.
    export const misspelt: rl.RewardFunction<unknown, Puzzle> = ({ row }) => row.traget;
    // @ts-expect-error: numbers are no rows.
    await rl.train({ model, data: { train: [1, 2] } });`,
};

test("rewards, tools and environments take the types of their options and rows", () => {
  const dir = scratchFolder();
  mkdirSync(join(dir, "node_modules"));
  symlinkSync(PACKAGE_ROOT, join(dir, "node_modules/rl-train"));
  symlinkSync(join(PACKAGE_ROOT, "node_modules/zod"), join(dir, "node_modules/zod"));
  const files = Object.entries(PROGRAMS).map(([name, text]) => {
    writeFileSync(join(dir, `${name}.mts`), IMPORTS + text);
    return `${name}.mts`;
  });
  const flags = "--noEmit --strict --skipLibCheck --module nodenext --target es2023".split(" ");
  const tsc = join(PACKAGE_ROOT, "node_modules/.bin/tsc");
  const { stdout, status } = spawnSync(tsc, [...flags, ...files], { cwd: dir, encoding: "utf8" });
  assert.deepEqual([stdout, status], ["", 0]);
});
