/** Calls a user's advantage or loss and checks what comes back, in a module's thread or in process. */
import { inspect } from "node:util";
import { briefly } from "../support/errors.js";
import type { ServiceMaker } from "../support/modules/service.js";
import type { AdvantageInput, LossInput, LossOutput } from "./objective-types.js";

export interface Calls {
  advantage: { input: AdvantageInput; output: ArrayLike<number> };
  loss: { input: LossInput; output: LossOutput };
}
export type Kind = keyof Calls;

/** An output for each input, or what went wrong, in words that follow the function's name. */
type Answer<K extends Kind> = Calls[K]["output"][] | { failure: string };

const shown = (value: unknown) => briefly(inspect(value, { depth: 1, maxArrayLength: 8, maxStringLength: 40 }));

/** The device holds weights in fp32. */
const isUsable = (value: unknown) => typeof value === "number" && Number.isFinite(Math.fround(value));

/** Why `value` is not a list of `length` finite numbers. */
function listFault(value: unknown, length: number, name: string): string | undefined {
  const isList = Array.isArray(value) || value instanceof Float32Array || value instanceof Float64Array;
  if (!isList || value.length !== length) return `${shown(value)} as ${name}, not a list of ${length}`;
  const at = value.findIndex((each) => !isUsable(each));
  return at < 0 ? undefined : `${shown(value[at])} at index ${at} of ${name}, not a finite number`;
}

function advantageFault(output: unknown, { rewards }: AdvantageInput): string | undefined {
  return listFault(output, rewards.length, `the advantages of the rewards ${shown(rewards)}`);
}

function lossFault(output: unknown, { logProbs: { length }, advantage }: LossInput): string | undefined {
  if (!("loss" in Object(output))) return `${shown(output)}, not { loss, gradient }`;
  const { loss, gradient, clipped = 0 } = output as LossOutput;
  const whose = `of a completion (length ${length}, advantage ${advantage})`;
  if (!isUsable(loss)) return `${shown(loss)} as the loss ${whose}, not a finite number`;
  if (!(Number.isInteger(clipped) && clipped >= 0 && clipped <= length))
    return `${shown(clipped)} as the clipped tokens ${whose}, not a count of them`;
  return listFault(gradient, length, `the gradient ${whose}`);
}

const FAULTS: { [K in Kind]: (output: unknown, input: Calls[K]["input"]) => string | undefined } = {
  advantage: advantageFault,
  loss: lossFault,
};

const COPIES: { [K in Kind]: (output: Calls[K]["output"]) => Calls[K]["output"] } = {
  advantage: (advantages) => Array.from(advantages),
  loss: ({ loss, gradient, clipped }) => ({ loss, gradient: new Float64Array(gradient), clipped }),
};

function copyOfList(value: unknown): unknown {
  if (!Array.isArray(value)) return value;
  return Array.isArray(value[0]) ? value.map(copyOfList) : value.slice();
}

function withOwnLists(input: object): object {
  return Object.fromEntries(Object.entries(input).map(([key, value]) => [key, copyOfList(value)]));
}

/** Never rejects. Lists are copied both ways, so the function may work in place, or use one buffer again. */
async function invoke<K extends Kind>(own: unknown, kind: K, inputs: Calls[K]["input"][]): Promise<Answer<K>> {
  const outputs: Calls[K]["output"][] = [];
  try {
    for (const input of inputs) {
      const output = await (own as (input: object) => Calls[K]["output"])(withOwnLists(input));
      const fault = FAULTS[kind](output, input);
      if (fault) return { failure: `returned ${fault}` };
      outputs.push(COPIES[kind](output));
    }
  } catch (error) {
    return { failure: `threw: ${briefly(error)}` };
  }
  return outputs;
}

interface OwnService {
  description: { isFunction: boolean };
  call(inputs: Calls[Kind]["input"][]): Promise<Answer<Kind>>;
}

const maker: ServiceMaker<OwnService> = {
  url: import.meta.url,
  open: (own, kind) => ({
    description: { isFunction: typeof own === "function" },
    call: (inputs) => invoke(own, kind as Kind, inputs),
  }),
};
export default maker;
