/** Reads what a server says of itself by ANP's discovery protocol. */
import { z } from "zod";
import { httpFetch } from "../support/http.js";

export const DISCOVERY_PATH = "/.well-known/agent-descriptions";

/** What an entry has besides ANP's own keys, if it is a model that can be asked. */
const listing = z.object({
  name: z.string(),
  /** Equal for servers that give the same replies. */
  fingerprint: z.string().optional(),
  /** The base of its OpenAI API. */
  endpoint: z.url(),
  abilities: z.array(z.string()).refine((abilities) => abilities.includes("chat")),
  load: z.object({ replies: z.int().nonnegative(), batch: z.int().positive() }),
});
export type Listing = z.output<typeof listing>;

/** The models of the server at `origin`. One that is somewhere else is left out, as it would be sent the user's key. */
export async function discover(origin: string, signal: AbortSignal): Promise<Listing[]> {
  const response = await httpFetch(origin + DISCOVERY_PATH, { signal, redirect: "error" });
  const page = z.object({ items: z.array(z.unknown()) }).safeParse(await response.json().catch(() => undefined));
  if (!response.ok || !page.success) throw new Error(`it has no ${DISCOVERY_PATH} (status ${response.status})`);
  return page.data.items
    .flatMap((item) => listing.safeParse(item).data ?? [])
    .filter(({ endpoint }) => new URL(endpoint).origin === origin);
}
