import { parseJson } from "../../data/json-value.js";
import type { TaskDefinition } from "../definition.js";
import { compileSchema } from "./schema.js";
import { jsonTask } from "./task.js";

export const json: TaskDefinition = {
  measures: ["json", "exact"],
  answers: { are: "a JSON object or list", fit: (answer) => /^[[{]/.test(answer) && parseJson(answer) !== undefined },
  marking: (rewards) => ({
    case_sensitive: rewards.find((entry) => entry.type === "exact")?.case_sensitive ?? true,
    schema: rewards.find((entry) => entry.type === "json")?.schema ?? null,
  }),
  async open({ prompt, rewards }) {
    const caseSensitive = rewards.find((entry) => entry.type === "exact")?.case_sensitive;
    const schema = rewards.find((entry) => entry.type === "json")?.schema;
    return jsonTask(prompt, { caseSensitive, schema: schema ? await compileSchema(schema) : undefined });
  },
};
