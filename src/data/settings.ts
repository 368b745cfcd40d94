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
    question: columnName("The column that the model is asked. null looks for the usual names."),
    answer: columnName("The column of the reference answer."),
    solution: columnName("The column of a maths problem's worked solution."),
    messages: columnName("The column of chat messages, in place of a question."),
    tools: columnName("The column of a row's own tools."),
  })
  .refine(({ question, messages }) => !(question && messages), "names both question and messages. Keep one")
  .prefault({})
  .describe("The data's columns: each a name in any letter case, a dotted path, or a position from 1.");

export type ColumnSettings = z.output<typeof columnSettings>;

export const pairColumns = z
  .strictObject({
    question: columnName("The prompt, as text or messages. Null looks for prompt or question, or in the replies."),
    chosen: columnName("The better reply, or its whole conversation. Null looks for chosen."),
    rejected: columnName("The worse reply, or its whole conversation. Null looks for rejected."),
  })
  .prefault({})
  .describe("The pairs' columns, named as in data.columns.");

export type PairColumns = z.output<typeof pairColumns>;

export const dataSettings = z
  .strictObject({
    train: dataSource
      .nullable()
      .default("gsm8k")
      .describe(
        "The training data: gsm8k, arithmetic, a hub dataset, a file, or a list of rows. With dpo.data the default is null, which takes the prompts of the pairs.",
      ),
    test: dataSource
      .nullable()
      .default(null)
      .describe("The test data. null is a built-in set's own test split, or else a tenth of the training data."),
    columns: columnSettings,
    max_samples: z
      .int()
      .positive()
      .nullable()
      .default(null)
      .describe("The most problems to train on, where a conversation counts once. null is all."),
    validation_samples: z
      .int()
      .positive()
      .nullable()
      .default(null)
      .describe("Training problems held out to choose between checkpoints. null is a tenth, at most 100."),
  })
  .prefault({})
  .describe("The problems to train and test on.");

export type DataSettings = z.output<typeof dataSettings>;
