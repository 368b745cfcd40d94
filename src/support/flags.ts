/** How a setting becomes an option of a command, where its schema does not tell. */
export interface FlagHint {
  /** Without its dashes. By default the key, with dashes between its words. */
  name?: string;
  /** What the help calls its value, such as `dir`. */
  value?: string;
  /** In place of the schema's description. */
  help?: string;
  /** The value where the option is given without one. */
  preset?: string;
  /** Whether a list's items follow one flag. Otherwise the flag of a list of texts is repeated. */
  isVariadic?: boolean;
  /** Whether a switch also has a `--no-` form, for a setting whose default depends on something else. */
  hasNegation?: boolean;
  /** The keys of the options that it cannot go with. */
  conflicts?: string[];
}

export type FlagHints<Shape> = { [Key in keyof Shape]?: FlagHint };

/** `max_new_tokens` and `maxNewTokens` are both `max-new-tokens`. */
export function flagName(key: string): string {
  return key.replace(/_|(?=[A-Z])/g, "-").toLowerCase();
}
