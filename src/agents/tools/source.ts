/** Tools as the toolbox holds them, wherever they run. */
import type { Row } from "../../data/problem.js";
import type { ToolSpec } from "../../engine/text/message.js";
import type { ToolResult } from "./tool.js";

export interface OfferedTool {
  spec: ToolSpec;
  /** Whether it is ours, and so has no back end that could be down. */
  isBuiltIn?: boolean;
  /** Rejects with a `Fault`. Absent where a row only describes the tool. */
  call?(args: Record<string, unknown>, row: Row): Promise<ToolResult>;
}

export interface ToolSource {
  /** The name by which a row asks for all of these. */
  group?: string;
  tools: OfferedTool[];
  close(): Promise<void>;
}
