/** Opens a case's model, downloading or writing it the first time. */
import { openModelFolder } from "#dist/engine/model/files/open.js";
import { cachedFolder } from "./cache.js";
import { writeRandomModel } from "./random-model.js";
import { HUB_NAMES, SHAPES } from "./shapes.js";

/** The folder of a model of this shape with seeded random weights. */
export function randomModel(shape) {
  return cachedFolder("model", shape, (dir) => writeRandomModel(dir, shape));
}

export function hasOwnWeights({ model, randomWeights }) {
  return !randomWeights && model in HUB_NAMES;
}

export async function openCaseModel(spec) {
  return openModelFolder(hasOwnWeights(spec) ? HUB_NAMES[spec.model] : await randomModel(SHAPES[spec.model]));
}
