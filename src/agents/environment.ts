/** What a user writes to give a model a game, a simulator or a simulated user. */
import type { z } from "zod";
import type { Row } from "../data/problem.js";
import type { Message } from "../engine/text/message.js";
import type { Tool } from "./tools/tool.js";

export interface StartInput<Options = Record<string, unknown>, R = Row> {
  /** Every column of the problem's row. */
  row: R;
  /** `environment.options` of the config. */
  options: Options;
  /** Uniform numbers in [0, 1). Every episode of a group draws the same ones, and so does a resumed run. */
  random(): number;
  /** Fires when the call has timed out. */
  signal: AbortSignal;
}

export interface StepInput {
  /** The model's reply, without its thinking. */
  reply: string;
  /** The conversation so far, with that reply as its last message. */
  messages: readonly Message[];
  signal: AbortSignal;
}

export interface StepResult {
  /** The next user message. It may be left out once the episode is done. */
  observation?: string;
  /** 0 by default. */
  reward?: number;
  done?: boolean;
}

type Awaitable<T> = T | Promise<T>;

/** The default export of an environment module. Episodes run side by side, so all that changes belongs in `state`. */
export interface Environment<State = unknown, Options = Record<string, unknown>, R = Row> {
  /** `observation` takes the place of the row's question. */
  start(input: StartInput<Options, R>): Awaitable<{ state: State; observation?: string }>;
  /** Answers each reply that calls no tool, and changes `state` in place. */
  step(state: State, input: StepInput): Awaitable<StepResult>;
  /** Tools that are given the episode's state. */
  tools?: readonly Tool<z.ZodType, State, R>[];
  /** Whether the episode counts as right, however it ended. Without this, its last reply is held to the row's answer. */
  succeeded?(state: State): Awaitable<boolean>;
  /** Frees what `start` took, however the episode ended. */
  close?(state: State): unknown;
}

export function isEnvironment(value: unknown): value is Environment {
  const { start, step } = Object(value) as Partial<Environment>;
  return typeof start === "function" && typeof step === "function";
}
