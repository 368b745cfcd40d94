/** A BFCL question with its accepted answers, and the calls that answer one. */
import type { Problem } from "../../data/problem.js";
import type { Category } from "./settings.js";
import type { Dict, Value } from "./values.js";

export interface Call {
  name: string;
  /** A dict, unless the model wrote something else. */
  arguments: Value;
}

/** The Python types of a parameter, and of its items if it is a list. */
export interface Parameter {
  type: string;
  itemType?: string;
  /** The data calls it a tuple, so a tuple passes for a list. */
  isTuple: boolean;
}

export interface ExpectedCall {
  name: string;
  parameters: ReadonlyMap<Value, Parameter>;
  required: readonly string[];
  /** The accepted values of each parameter. An empty string among them lets it be left out. */
  accepted: ReadonlyMap<Value, Value[]>;
}

export interface Entry {
  category: Category;
  /** As the data describes them. */
  functions: Dict[];
  /** Empty where no function fits the question. */
  expected: ExpectedCall[];
}

export const entryOf = ({ detail }: Problem) => detail as Entry;

/** OpenAI's API takes no dot in a function's name. */
export function apiName(name: string): string {
  return name.replaceAll(".", "_");
}
