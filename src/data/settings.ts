import { z } from "zod";

const source = z.union([z.string().min(1), z.array(z.record(z.string(), z.unknown())).readonly()], {
  error: "must be gsm8k, arithmetic, the path of a .jsonl file, or a list of rows",
});

export const dataSettings = z
  .strictObject({
    train: source.default("gsm8k").describe("The training data: gsm8k, arithmetic, a .jsonl file, or a list of rows."),
    test: source
      .nullable()
      .default(null)
      .describe("The test data. Null is a built-in set's own test split, or else a tenth of the training data."),
    max_samples: z.int().positive().nullable().default(null).describe("The most problems to train on. Null is all."),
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
