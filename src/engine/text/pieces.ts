/** A vocabulary as plain data, which can pass to another thread, and the bytes that its tokens stand for. */

export interface Pieces {
  /** By token, as `tokenizer.json` writes them. */
  pieces: readonly (string | undefined)[];
  added: ReadonlyMap<number, { content: string; special: boolean }>;
  /** The byte of each character, if the vocabulary is byte-level. Otherwise it is SentencePiece's. */
  byteOf: Record<string, number | string> | undefined;
}

/** One token in UTF-8, which may be part of a character. */
export function pieceBytes({ pieces, added, byteOf }: Pieces, token: number): Buffer {
  const piece = added.get(token)?.content ?? pieces[token] ?? "";
  if (byteOf)
    return added.has(token) ? Buffer.from(piece) : Buffer.from([...piece].map((each) => Number(byteOf[each])));
  return /^<0x[\dA-F]{2}>$/.test(piece)
    ? Buffer.of(Number(piece.slice(1, -1)))
    : Buffer.from(piece.replaceAll("▁", " "));
}
