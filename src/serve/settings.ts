import { z } from "zod";
import { askingSettings, localSpec } from "../chat/settings.js";
import { deviceSettings } from "../engine/device/open.js";

const text = z.string().min(1);
const isOrigin = (url: string) => /^https?:\/\/[^/?#@]+\/?$/.test(url) && URL.canParse(url);
const origin = z
  .string()
  .refine(isOrigin, "must be an address with no path, such as https://chat.example.com")
  .transform((url) => new URL(url).origin);

export const serveSettings = z.strictObject({
  ...localSpec.shape,
  name: text.optional().describe("What clients call the model. By default the adapter or the model, as given."),
  description: text.default("A language model that answers in text.").describe("What other agents are told it does."),
  ...askingSettings.shape,
  host: text.default("127.0.0.1").describe("Where to listen. Any address but loopback needs a key."),
  port: z.int().min(0).max(65_535).default(8000).describe("0 takes a free one."),
  api_key: z
    .string()
    .refine((key) => /^[!-~]+$/.test(key), "must be printable ASCII with no spaces")
    .optional()
    .describe("The key that clients must send. By default RL_TRAIN_API_KEY, which keeps it out of the process list."),
  allow_dids: z.array(text).default([]).describe("Admits a `did:wba`, or the file of a DID document, by signature."),
  allow_hosts: z
    .array(z.string().regex(/^[\w.-]+$/, "must be a host name with no port, such as llm.example.com"))
    .default([])
    .describe("Another name that the server goes by."),
  allow_origins: z.array(origin).default([]).describe("A web page that may call the server."),
  public_url: origin.optional().describe("Where clients reach the server, if that is through a proxy."),
  context: z
    .int()
    .min(2)
    .optional()
    .describe("The most tokens of a prompt and its reply. By default 4096, or the model's limit if that is lower."),
  max_batch: z.int().min(1).max(4096).default(64).describe("The most replies that are sampled together."),
  max_queue: z.int().min(0).max(65_536).default(128).describe("The most replies that wait. More get a 429."),
  max_body_bytes: z
    .int()
    .min(1)
    .max(2 ** 28)
    .default(2 ** 20)
    .describe("The largest request."),
  ...deviceSettings.shape,
});
export type ServeSettings = z.input<typeof serveSettings>;
export type Settings = z.output<typeof serveSettings>;
