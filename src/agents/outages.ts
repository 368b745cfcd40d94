/** Notices a tool whose back end is down. One of its errors looks like the policy's doing, but not all of them in a row. */
import { briefly } from "../support/errors.js";
import { resumeOption } from "../support/wording.js";
import type { ToolResult } from "./tools/tool.js";

export class Outages {
  /** For each tool, the episodes that it has given an error since it last worked. A model that repeats itself counts once. */
  readonly #refused = new Map<string, Set<number>>();

  constructor(private readonly most: number | null) {}

  /** Gives `result` back, or throws the error that stops the work. */
  note(tool: string, episode: number, result: ToolResult): ToolResult {
    if (!result.isError) this.#refused.delete(tool);
    if (!result.isError || result.hasWrongArguments || this.most === null) return result;
    const episodes = this.#refused.get(tool) ?? new Set();
    this.#refused.set(tool, episodes.add(episode));
    if (episodes.size <= this.most) return result;
    throw new Error(
      `The tool ${tool} gave nothing but errors in ${episodes.size} episodes in a row; the last was: ` +
        `${briefly(result.text)}. Mend what it depends on, or raise episode.max_tool_errors if the errors are the ` +
        `model's, and go on with ${resumeOption()}.`,
    );
  }
}
