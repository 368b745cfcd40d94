/** What each of the server's tools is. */
import type { ToolAnnotations } from "@modelcontextprotocol/server";
import type { z } from "zod";
import type { DeviceSettings } from "../../engine/device/open.js";
import type { TrainOptions } from "../../run/options.js";
import type { Observer } from "../../support/observer.js";

/** What the process lends to every run. Its signal ends the server. */
export interface Controls extends Pick<TrainOptions, "signal" | "saveRequests" | "onStage"> {
  /** Takes the place of what a call or its config says. */
  hardware?: Partial<DeviceSettings>;
}

export interface Call extends Controls {
  observer: Observer;
  /** Fires when the caller cancels or leaves. */
  signal: AbortSignal;
  /** Runs `work` once no other call has the device, as a job plans on most of its memory. */
  withTurn<T>(work: () => Promise<T>): Promise<T>;
}

export interface ToolAnswer {
  result: object;
  /** The runs and evaluations that were written. */
  folders?: string[];
}

export interface McpTool<Input extends z.ZodObject = z.ZodObject> {
  description: string;
  annotations: ToolAnnotations;
  input: Input;
  run(input: z.output<Input>, call: Call): Promise<ToolAnswer>;
}

export function defineMcpTool<Input extends z.ZodObject>(tool: McpTool<Input>): McpTool<Input> {
  return tool;
}
