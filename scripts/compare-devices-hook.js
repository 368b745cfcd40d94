/**
 * `compare-devices.js` loads this into the CLI's process, to note what a run computes in the file NOTES. With REPLIES,
 * the notes of another run, this one goes on from that run's replies: rounding may tip a draw, and the two would part.
 */
import { readFileSync, writeFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import { readFloats } from "#dist/engine/device/memory.js";
import { Sampler } from "#dist/engine/sampling/sampler.js";
import { Trainer } from "#dist/train/trainer.js";

const { NOTES, REPLIES } = process.env;
const given = REPLIES && deserialize(readFileSync(REPLIES)).replies;
const notes = { replies: [], logProbs: [], gradients: [] };
let asked = 0;

const { sample } = Sampler.prototype;
Sampler.prototype.sample = async function (request) {
  const index = asked++;
  const { prompt } = request;
  if (given && `${given[index]?.prompt}` !== `${prompt}`) throw new Error(`The runs differ in request ${index}.`);
  const reply = await sample.call(this, request);
  notes.replies[index] = { prompt, reply };
  return given ? given[index].reply : reply;
};

const { accumulate, update } = Trainer.prototype;
Trainer.prototype.accumulate = async function (...args) {
  const result = await accumulate.apply(this, args);
  notes.logProbs.push(...result.scores.flatMap(({ logProbs }) => [...logProbs]));
  return result;
};
Trainer.prototype.update = async function (settings) {
  notes.gradients.push(await readFloats(this.gradient.device, this.gradient.flat));
  return update.call(this, settings);
};

process.on("exit", () => writeFileSync(NOTES, serialize(notes)));
