import { z } from "zod";
import { promptSettings } from "../data/prompt.js";
import { deviceSettings } from "../engine/device/open.js";

const text = z.string().min(1);
const isOrigin = (url: string) => /^https?:\/\/[^/?#@]+\/?$/.test(url) && URL.canParse(url);
const origin = z
  .string()
  .refine(isOrigin, "must be an address with no path, such as https://chat.example.com")
  .transform((url) => new URL(url).origin);

export const serveSettings = z.strictObject({
  /** A hub name or a folder. */
  model: text,
  /** A PEFT adapter's folder. */
  adapter: text.optional(),
  /** What clients call the model. By default `adapter`, or else `model`. */
  name: text.optional(),
  /** What other agents are told that it does. */
  description: text.default("A language model that answers in text."),
  /** For conversations that have no system message. By default, the one that the model was trained with. */
  system: z.string().optional(),
  /** Around the last user message. By default, the one that the model was trained with. */
  template: promptSettings.unwrap().shape.template.unwrap().optional(),
  /** By default off, unless the model was trained with it on. */
  thinking: z.boolean().optional(),
  host: text.default("127.0.0.1"),
  /** 0 takes a free port. */
  port: z.int().min(0).max(65_535).default(8000),
  /** By default RL_TRAIN_API_KEY. */
  api_key: z
    .string()
    .refine((key) => /^[!-~]+$/.test(key), "must be printable ASCII with no spaces")
    .optional(),
  /** Callers that are admitted by their signature: each a `did:wba`, or the file of its DID document. */
  allow_dids: z.array(text).default([]),
  /** More names that the Host header may have. */
  allow_hosts: z
    .array(z.string().regex(/^[\w.-]+$/, "must be a host name with no port, such as llm.example.com"))
    .default([]),
  /** The web pages that may call the server. */
  allow_origins: z.array(origin).default([]),
  /** Where clients reach the server, if that is through a proxy. */
  public_url: origin.optional(),
  /** The most tokens of a prompt and its reply. By default 4096, or the model's limit if that is lower. */
  context: z.int().min(2).optional(),
  /** The most replies that are sampled together. */
  max_batch: z.int().min(1).max(4096).default(64),
  /** The most replies that wait for a place in the batch. */
  max_queue: z.int().min(0).max(65_536).default(128),
  max_body_bytes: z
    .int()
    .min(1)
    .max(2 ** 28)
    .default(2 ** 20),
  ...deviceSettings.shape,
});
export type ServeSettings = z.input<typeof serveSettings>;
export type Settings = z.output<typeof serveSettings>;
