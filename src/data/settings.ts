import { z } from "zod";
import type { Row } from "./problem.js";

export const dataSource = z.union([z.string().min(1), z.array(z.record(z.string(), z.unknown())).readonly()], {
  error: "must be gsm8k, arithmetic, a hub dataset, the path of a file, or a list of rows",
  // An array of the user's own interface has no index signature.
}) as z.ZodType<string | readonly Row[], string | readonly object[]>;

const columnName = (meaning: string) =>
  z
    .union([z.string().min(1), z.int().min(1, "must be a position counted from 1")], {
      error: "must be the name of a column, or its position counted from 1",
    })
    .nullable()
    .default(null)
    .describe(meaning);

export const columnSettings = z
  .strictObject({
    question: columnName("What the model is asked. Null looks for question or prompt."),
    answer: columnName("The reference answer. Null looks for answer or completion."),
    solution: columnName("A maths problem's worked solution. Null looks for solution."),
    messages: columnName("A list of chat messages, in place of the question. Null looks for messages."),
    tools: columnName("The row's own tools, by name or description. Null looks for tools."),
  })
  .refine(({ question, messages }) => !(question && messages), "names both question and messages. Keep one")
  .prefault({})
  .describe("The data's columns: each a name in any letter case, a dotted path, or a position from 1.");

export type ColumnSettings = z.output<typeof columnSettings>;

export const dataSettings = z
  .strictObject({
    train: dataSource
      .default("gsm8k")
      .describe("The training data: gsm8k, arithmetic, a hub dataset, a file, or a list of rows."),
    test: dataSource
      .nullable()
      .default(null)
      .describe("The test data. Null is a built-in set's own test split, or else a tenth of the training data."),
    columns: columnSettings,
    max_samples: z
      .int()
      .positive()
      .nullable()
      .default(null)
      .describe("The most problems to train on, where a conversation counts once. Null is all."),
    validation_samples: z
      .int()
      .positive()
      .nullable()
      .default(null)
      .describe("Problems split off the training data to choose between checkpoints. Null is a tenth, at most 100."),
  })
  .prefault({})
  .describe("The problems to train and test on.");

export type DataSettings = z.output<typeof dataSettings>;
