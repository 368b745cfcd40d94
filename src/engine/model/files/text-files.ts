import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import { readTextFile } from "../../../support/files.js";
import { option } from "../../../support/wording.js";
import { ChatFormat } from "../../text/chat-format.js";
import { ChatTemplate, type PromptDefaults } from "../../text/template.js";
import {
  type AddedToken,
  addedTokenSchema,
  Tokenizer,
  type TokenizerJson,
  tokenizerSchema,
} from "../../text/tokenizer.js";
import type { Architecture } from "../types.js";
import { readJsonWith } from "./json.js";
import { FILES } from "./names.js";
import { trainedPromptSchema } from "./trained-prompt.js";

const namedToken = z.union([z.string(), z.object({ content: z.string() }).transform((token) => token.content)]);
const namedTemplates = z
  .array(z.object({ name: z.string(), template: z.string() }))
  .transform((templates) => templates.find(({ name }) => name === "default")?.template);

const tokenizerConfigSchema = z.looseObject({
  chat_template: z.union([z.string(), namedTemplates]).nullish(),
  added_tokens_decoder: z.record(z.string().regex(/^\d+$/), addedTokenSchema.omit({ id: true })).nullish(),
  /** Written by rl-train's exports. */
  rl_train: trainedPromptSchema.optional(),
});

export function readTokenizerConfig(dir: string) {
  return readJsonWith(tokenizerConfigSchema, join(dir, FILES.tokenizerConfig));
}

/** An adapter's folder may have none. */
async function configIn(dir: string): ReturnType<typeof readTokenizerConfig> {
  return existsSync(join(dir, FILES.tokenizerConfig)) ? readTokenizerConfig(dir) : {};
}

/** Whether the tokenizer in `dir` was written by one of rl-train's exports. */
export async function isExport(dir: string): Promise<boolean> {
  return (await configIn(dir)).rl_train !== undefined;
}

/** A chat template, and the file that holds it. */
export interface TemplateSource {
  source: string;
  where: string;
}

/** The chat template in `dir`. As in `transformers`, a file of its own comes first. */
export async function readTemplateSource(dir: string): Promise<TemplateSource | undefined> {
  const own = join(dir, FILES.chatTemplate);
  if (existsSync(own)) return { source: await readTextFile(own), where: own };
  const source = (await configIn(dir)).chat_template;
  return source ? { source, where: join(dir, FILES.tokenizerConfig) } : undefined;
}

/** What takes the place of a model's own chat template: the file `chatTemplate`, or else the one in `adapter`'s folder. */
export interface TemplateChoice {
  chatTemplate?: string | null;
  adapter?: string | null;
}

export async function readGivenTemplate({
  chatTemplate,
  adapter,
}: TemplateChoice): Promise<TemplateSource | undefined> {
  if (chatTemplate) return { source: await readTextFile(chatTemplate), where: chatTemplate };
  return adapter ? readTemplateSource(adapter) : undefined;
}

/** The added tokens that the tokenizer's config in `dir` declares, besides those `known`. */
export async function declaredTokens(dir: string, known: readonly AddedToken[]): Promise<AddedToken[]> {
  const ids = new Set(known.map(({ id }) => id));
  return Object.entries((await readTokenizerConfig(dir)).added_tokens_decoder ?? {})
    .map(([id, token]) => ({ id: Number(id), ...token }))
    .filter(({ id }) => !ids.has(id));
}

/**
 * The `tokenizer.json` in `dir`, with the added tokens that `transformers` gives it: also those that only its config
 * declares. One past the model's `vocab`, such as Gemma 3's for images, has no embedding, and so is plain text. It is
 * refused if the chat template prints it.
 */
export async function readTokenizer<T extends TokenizerJson>(
  schema: z.ZodType<T>,
  dir: string,
  vocab: number,
  template = "",
): Promise<T> {
  const path = join(dir, FILES.tokenizer);
  const json = await readJsonWith(schema, path);
  const added = [...json.added_tokens, ...(await declaredTokens(dir, json.added_tokens))];
  const needed = added.find(({ id, content }) => id >= vocab && template.includes(content));
  if (needed) {
    const fault = `the chat template's ${JSON.stringify(needed.content)} is token ${needed.id}`;
    throw new InputError(`${path}: ${fault}, but the model has ${vocab} tokens. Use its own tokenizer.`);
  }
  return { ...json, added_tokens: added.filter(({ id }) => id < vocab) };
}

export interface Chat {
  chat: ChatFormat;
  /** The prompt settings that the model was trained with, if rl-train exported it. */
  defaults: PromptDefaults;
  /** The template, if it is not the model's own. An adapter that is trained with it keeps a copy. */
  givenTemplate?: TemplateSource;
}

/** The text side of the model in `dir`. `endTokens` are the stop tokens that its configs list. */
export async function openChat(
  dir: string,
  { vocab }: Pick<Architecture, "vocab">,
  endTokens: readonly number[],
  choice: TemplateChoice = {},
): Promise<Chat> {
  const path = join(dir, FILES.tokenizer);
  if (!existsSync(path)) {
    throw new InputError(`${dir} has no ${FILES.tokenizer}. Save the model's tokenizer there with save_pretrained.`);
  }
  const givenTemplate = await readGivenTemplate(choice);
  const ofAdapter = givenTemplate && !choice.chatTemplate ? await configIn(choice.adapter!) : {};
  const config = { ...(await readTokenizerConfig(dir)), ...ofAdapter };
  const found = givenTemplate ?? (await readTemplateSource(dir));
  if (!found) {
    throw new InputError(
      `${dir} has no chat template. Use an instruction-tuned model, or give a .jinja file in model.chat_template ` +
        `or ${option("chat_template")}.`,
    );
  }
  const tokenizer = new Tokenizer(await readTokenizer(tokenizerSchema, dir, vocab, found.source), path);
  if (tokenizer.size > vocab) {
    throw new InputError(`${path} has ${tokenizer.size} tokens, but the model has ${vocab}. Use its own tokenizer.`);
  }
  const tokens: Record<string, string> = {};
  for (const [key, value] of Object.entries(config)) {
    const token = key.endsWith("_token") ? namedToken.safeParse(value).data : undefined;
    if (token !== undefined) tokens[key] = token;
  }
  const template = new ChatTemplate(found.source, tokens, found.where);
  const { system, thinking } = config.rl_train ?? {};
  const defaults = { ...(typeof system === "string" && { system }), ...(thinking !== undefined && { thinking }) };
  return { chat: new ChatFormat(tokenizer, template, endTokens), defaults, ...(givenTemplate && { givenTemplate }) };
}
