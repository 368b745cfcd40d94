/** The built-in rewards. A new one is a file in this folder and a line here, or in the definition of its task. */
export { accuracy } from "./accuracy.js";
export { closeness } from "./closeness.js";
export { environment } from "./environment.js";
export { exact } from "./exact.js";
export { f1 } from "./f1.js";
export { json } from "./json.js";
export { keywords } from "./keywords.js";
export { length } from "./length.js";
export { lengthPenalty } from "./length-penalty.js";
export { rollout } from "./rollout.js";
export { step } from "./step.js";
