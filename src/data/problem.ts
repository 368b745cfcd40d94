/** One row of a data set, with its columns under the names they have there. */
export type Row = Readonly<Record<string, unknown>>;

export type Split = "train" | "test";

/** A row and where it stands, such as `train.jsonl line 3`. */
export interface SourceRow {
  row: Row;
  origin: string;
}

export interface Problem {
  /** The source's split and the row's number in it, such as `train-17`. */
  id: string;
  question: string;
  /** The reference answer, a number in plain form where it is one. Null in data without answers. */
  answer: string | null;
  /** What SFT trains on: `Step 1: …\nFinal Answer: N`. Null where the row has no worked solution. */
  solution: string | null;
  row: Row;
  /** Where the row stands, for messages. */
  origin: string;
}
