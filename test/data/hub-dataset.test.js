import assert from "node:assert/strict";
import { mkdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { filesOfSplit } from "#dist/data/hub-layout.js";
import { loadConfig } from "#dist/run/config/file.js";
import { isDataName, loadProblems } from "#dist/tasks/load.js";
import { COMMIT, mockHub, NAME, sha256 } from "../helpers/dataset-hub.js";
import { assertRefused } from "../helpers/refusals.js";
import { fileWith } from "../helpers/scratch.js";

const csv = (question) => `question,answer\n${question},1\n`;
const questions = async (name, split = "train") => (await loadProblems(name, split)).map(({ question }) => question);

test("a split lands in the standard cache, and then opens with no request", async (t) => {
  const parquet = readFileSync(new URL("../fixtures/parquet/snappy.parquet", import.meta.url));
  const [first, second] = [0, 1].map((i) => `data/train-0000${i}-of-00002.parquet`);
  const hub = await mockHub(t, { [second]: parquet, [first]: parquet, "data/my test.csv": csv("held") });
  const problems = await loadProblems(NAME, "train");
  assert.deepEqual([problems.length, problems[5].origin], [10, `${NAME}/${second} row 1`]);
  assert.equal(readlinkSync(join(hub.repo, "snapshots", COMMIT, first)), `../../../blobs/${sha256(parquet)}`);
  assert.deepEqual(
    hub.requests.map(({ headers }) => headers.authorization),
    Array(3).fill("Bearer made-up"),
  );
  assert.deepEqual(await loadProblems(NAME, "train"), problems);
  process.env.HF_HUB_OFFLINE = "1";
  assert.deepEqual(await loadProblems(NAME, "train"), problems);
  await assertRefused(() => loadProblems(NAME, "test"), /my test.csv is not in the cache.*Unset HF_HUB_OFFLINE/);
  await assertRefused(() => loadProblems("owner/other", "test"), /not a file, and is not in the cache/);
  assert.equal(hub.requests.length, 3);
  delete process.env.HF_HUB_OFFLINE;
  assert.deepEqual([await questions(NAME, "test"), await questions(`${NAME}#test`)], [["held"], ["held"]]);
});

test("the card decides the subsets and splits", async (t) => {
  const configs = [
    { config_name: "easy", default: true, data_files: "a.csv" },
    { config_name: "hard", data_files: [{ split: "extra", path: ["x/*", "a.csv"] }] },
  ];
  await mockHub(t, { "a.csv": csv("a"), "x/b.csv": csv("b"), "train.csv": csv("c") }, { cardData: { configs } });
  assert.deepEqual([await questions(NAME), await questions(`${NAME}:hard#extra`)], [["a"], ["a", "b"]]);
  await assertRefused(() => questions(`${NAME}:hard`), /no split "train".*one of: extra/);
  await assertRefused(() => questions(`${NAME}:soft`), /no subset "soft".*one of: easy, hard/);
});

test("without a card, file names decide, and doubt is refused by name", async () => {
  const pick = (paths, split = "train", subset) => filesOfSplit({ name: NAME, subset, split }, paths);
  assert.deepEqual(pick(["README.md", "dataset_infos.json", "contest.csv"]), ["contest.csv"]);
  assert.deepEqual(pick(["sums_train.jsonl", "sums_dev.jsonl"], "validation"), ["sums_dev.jsonl"]);
  assert.deepEqual(pick(["train/2.csv", "train/1.csv", "test/1.csv"]), ["train/1.csv", "train/2.csv"]);
  const shards = ["main/train", "socratic/train", "socratic/train_sft"].map((it) => `${it}-00000-of-00001.parquet`);
  assert.deepEqual(pick(shards, "train", "socratic"), [shards[1]]);
  await assertRefused(() => pick(shards), /several subsets.*main, socratic/);
  await assertRefused(() => pick(["train.csv", "train.jsonl"]), /several files.*train.csv, train.jsonl/);
  await assertRefused(() => pick(["all.csv"], "test"), /no split "test".*one of: train/);
  await assertRefused(() => pick(["sums.py", "train.zip"]), /no data files of a supported kind/);
});

test("a wrong name, a damaged file and a split past the limit are refused", async (t) => {
  await mockHub(t, { "train.csv": csv("a") }, { listed: { lfs: { oid: sha256("other") } } });
  await assertRefused(() => questions("owner/other"), /neither a file nor a dataset.*HF_TOKEN/);
  await assertRefused(() => questions(NAME), /train.csv.*(hash|checksum|SHA)/i);
  const hub = await mockHub(t, { "train.csv": csv("a") }, { listed: { size: 2 ** 30 } });
  await assertRefused(() => questions(NAME), /"train" split of owner\/sums has 1.00 GiB, over the limit/);
  assert.equal(hub.requests.length, 2);
});

test("a config keeps a dataset's name, and a local file wins", async () => {
  const config = { model: { base_model: "owner/tiny" }, data: { train: `${NAME}:main`, test: "owner/test.csv" } };
  const file = fileWith("run.json", JSON.stringify(config));
  const folder = dirname(file);
  const { data } = await loadConfig(file);
  assert.deepEqual([data.train, data.test], [`${NAME}:main`, join(folder, "owner/test.csv")]);
  assert.ok(isDataName(NAME, folder));
  mkdirSync(join(folder, "owner"));
  writeFileSync(join(folder, NAME), "");
  assert.ok([NAME, "./a", "../a", "a/b/c", "a"].every((text) => !isDataName(text, folder)));
});
