import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../../../support/errors.js";
import { readTextFile } from "../../../support/files.js";
import { ChatFormat } from "../../text/chat-format.js";
import { ChatTemplate, type PromptDefaults } from "../../text/template.js";
import { Tokenizer, tokenizerSchema } from "../../text/tokenizer.js";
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
  /** Written by rl-train's exports. */
  rl_train: trainedPromptSchema.optional(),
});

export function readTokenizerConfig(dir: string) {
  return readJsonWith(tokenizerConfigSchema, join(dir, FILES.tokenizerConfig));
}

/** Whether the tokenizer in `dir` was written by one of rl-train's exports. */
export async function isExport(dir: string): Promise<boolean> {
  return existsSync(join(dir, FILES.tokenizerConfig)) && (await readTokenizerConfig(dir)).rl_train !== undefined;
}

/** The chat template and the file that holds it. As in `transformers`, a file of its own comes first. */
export async function readTemplateSource(dir: string): Promise<{ source: string; where: string } | undefined> {
  const own = join(dir, FILES.chatTemplate);
  if (existsSync(own)) return { source: await readTextFile(own), where: own };
  const source = (await readTokenizerConfig(dir)).chat_template;
  return source ? { source, where: join(dir, FILES.tokenizerConfig) } : undefined;
}

/** The text side of the model in `dir`. `endTokens` are the stop tokens that its configs list. */
export async function openChat(
  dir: string,
  { vocab }: Pick<Architecture, "vocab">,
  endTokens: readonly number[],
): Promise<{ chat: ChatFormat; defaults: PromptDefaults }> {
  const path = join(dir, FILES.tokenizer);
  if (!existsSync(path)) {
    throw new InputError(`${dir} has no ${FILES.tokenizer}. Save the model's tokenizer there with save_pretrained.`);
  }
  const config = await readTokenizerConfig(dir);
  const found = await readTemplateSource(dir);
  if (!found) {
    throw new InputError(
      `${dir} has no chat template. Use an instruction-tuned model, or add a ${FILES.chatTemplate}.`,
    );
  }
  const tokenizer = new Tokenizer(await readJsonWith(tokenizerSchema, path), path);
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
  return { chat: new ChatFormat(tokenizer, template, endTokens), defaults };
}
