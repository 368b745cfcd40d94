/** One connection to an MCP server. */
import {
  Client,
  ProtocolError,
  ProtocolErrorCode,
  SdkHttpError,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
  type Transport,
} from "@modelcontextprotocol/client";
import { httpFetch } from "../../support/http.js";
import { checkSeconds, LOAD_SECONDS } from "../../support/modules/copy.js";
import { packageVersion } from "../../support/package.js";
import { withTimeout } from "../../support/timeout.js";
import type { LinkOptions, Peer } from "../link.js";
import type { ServerSettings } from "../settings.js";
import { ProgramTransport } from "./mcp-program.js";

/** Whether a server on HTTP turned a request down, without running it, as it does when it has lost the session. */
export function isRefusal(error: unknown): boolean {
  return error instanceof SdkHttpError && [400, 404, 405].includes(error.status);
}

/** Of a listing. A server whose cursor never ends is refused. */
const MAX_PAGES = 1000;

/** With `auto`, the SDK asks which revisions the server speaks. */
type Mode = "legacy" | "auto";

export class Connection implements Peer {
  readonly client: Client;
  death: string | undefined;
  checked = Promise.resolve();
  #isChecking = false;
  #closing: Promise<void> | undefined;

  /**
   * Begins with `initialize`, as revisions before 2026-07-28 do. A later server turns that down in good order, whereas
   * an earlier one may exit or fall silent at anything else.
   */
  static async open(server: ServerSettings, options: LinkOptions): Promise<Connection> {
    const { type, command, url, headers } = server;
    const settings = { requestInit: { headers }, fetch: httpFetch };
    const over = (transport: Transport, mode: Mode = "legacy") => new Connection(transport, mode, options).#connect();
    const overSse = () => over(new SSEClientTransport(new URL(url!), settings));
    if (type === "sse") return overSse();
    const usual = () =>
      command === undefined ? new StreamableHTTPClientTransport(new URL(url!), settings) : new ProgramTransport(server);
    try {
      return await over(usual());
    } catch (first) {
      if (!isRefusal(first) && !(first instanceof ProtocolError)) throw first;
      return over(usual(), "auto").catch((error) => {
        // The protocol's way to tell a server on SSE.
        if (type === undefined && isRefusal(error)) return overSse();
        throw error;
      });
    }
  }

  private constructor(
    private readonly transport: Transport,
    mode: Mode,
    private readonly options: LinkOptions,
  ) {
    const settings = { versionNegotiation: { mode }, listMaxPages: MAX_PAGES };
    this.client = new Client({ name: "rl-train", version: packageVersion() }, settings);
  }

  get isRemote(): boolean {
    return !(this.transport instanceof ProgramTransport);
  }

  /** Ends the connection unless the server answers a ping. Calls that wait on a dead one then fail at once. */
  check(): void {
    if (this.#isChecking || this.death !== undefined) return;
    this.#isChecking = true;
    const { client } = this;
    const limit = { timeout: 1000 * checkSeconds(this.options.timeout_seconds) };
    // Revision 2026-07-28 has no ping.
    this.checked = (client.getProtocolEra() === "modern" ? client.discover(limit) : client.ping(limit))
      .then(
        () => {},
        (error) => {
          const isAnswer = error instanceof ProtocolError && error.code === ProtocolErrorCode.MethodNotFound;
          if (!isAnswer) this.drop("stopped answering");
        },
      )
      .finally(() => {
        this.#isChecking = false;
      });
  }

  drop(why: string): void {
    this.death ??= why;
    void this.close();
  }

  close(): Promise<void> {
    this.#closing ??= this.#close();
    return this.#closing;
  }

  async #close(): Promise<void> {
    const { transport } = this;
    const isAlive = this.death === undefined;
    this.death ??= "was closed";
    // A server keeps a session until it is told, but need not understand.
    if (isAlive && transport instanceof StreamableHTTPClientTransport)
      await withTimeout(transport.terminateSession(), checkSeconds(this.options.timeout_seconds)).catch(() => {});
    await this.client.close();
    // The client does not hold a transport on which it is still asking for the revision.
    await transport.close();
  }

  async #connect(): Promise<this> {
    const seconds = Math.max(LOAD_SECONDS, this.options.timeout_seconds);
    this.client.onclose = () => {
      this.death ??= "closed the connection";
    };
    try {
      const connected = this.client.connect(this.transport, { timeout: 1000 * seconds });
      await withTimeout(connected, seconds, this.options.closed);
    } catch (error) {
      this.drop("could not be reached");
      await this.close();
      throw error;
    }
    // A program's end is seen without asking, and a line that it prints before some long work is no reason for doubt.
    if (!this.isRemote) return this;
    // An event stream that comes back is a new session, which the server has not been introduced to.
    this.client.onerror = (error) => (error instanceof SseError ? this.drop("closed the connection") : this.check());
    return this;
  }
}
