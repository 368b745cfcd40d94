/** One connection to an MCP server. */
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport, SseError } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport, StreamableHTTPError } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import type { Transport } from "@modelcontextprotocol/sdk/shared/transport.js";
import { ErrorCode, McpError } from "@modelcontextprotocol/sdk/types.js";
import { checkSeconds, LOAD_SECONDS } from "../../support/modules/copy.js";
import { packageVersion } from "../../support/package.js";
import { withTimeout } from "../../support/timeout.js";
import type { LinkOptions, Peer } from "../link.js";
import type { ServerSettings } from "../settings.js";
import { ProgramTransport } from "./mcp-program.js";

/** Whether a server on HTTP turned a request down, without running it, as it does when it has lost the session. */
export function isRefusal(error: unknown): boolean {
  return error instanceof StreamableHTTPError && [400, 404, 405].includes(error.code ?? 0);
}

export class Connection implements Peer {
  readonly client = new Client({ name: "rl-train", version: packageVersion() });
  death: string | undefined;
  checked = Promise.resolve();
  #isChecking = false;
  #closing: Promise<void> | undefined;

  static async open(server: ServerSettings, options: LinkOptions): Promise<Connection> {
    const over = (transport: Transport) => new Connection(transport, options).#connect();
    const { type, command, url, headers } = server;
    if (command !== undefined) return over(new ProgramTransport(server));
    const [address, settings] = [new URL(url!), { requestInit: { headers } }];
    const overSse = () => over(new SSEClientTransport(address, settings));
    if (type === "sse") return overSse();
    return over(new StreamableHTTPClientTransport(address, settings)).catch((error) => {
      // The protocol's way to tell an older server.
      if (type === undefined && isRefusal(error)) return overSse();
      throw error;
    });
  }

  private constructor(
    private readonly transport: Transport,
    private readonly options: LinkOptions,
  ) {}

  get isRemote(): boolean {
    return !(this.transport instanceof ProgramTransport);
  }

  /** Ends the connection unless the server answers a ping. Calls that wait on a dead one then fail at once. */
  check(): void {
    if (this.#isChecking || this.death !== undefined) return;
    this.#isChecking = true;
    this.checked = this.client
      .ping({ timeout: 1000 * checkSeconds(this.options.timeout_seconds) })
      .then(
        () => {},
        (error) => {
          const isAnswer = error instanceof McpError && error.code === ErrorCode.MethodNotFound;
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
