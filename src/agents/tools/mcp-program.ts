/** An MCP server that runs as a program of ours, on standard input and output. */
import { type ChildProcess, type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable, Writable } from "node:stream";
import { getDefaultEnvironment } from "@modelcontextprotocol/client/stdio";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { signalGroup } from "../../support/process-group.js";
import { relayOutput } from "../../support/relay.js";
import { withTimeout } from "../../support/timeout.js";
import type { ServerSettings } from "../settings.js";

/** How long a server has to leave once its input has ended, and again after SIGTERM. */
const GRACE_SECONDS = 2;
/** Ends the process group `$0` when its own input ends, as it does however we die. */
const WATCHDOG = `read _; kill -s TERM -- "-$0" && sleep ${GRACE_SECONDS} && kill -s KILL -- "-$0"`;

/**
 * The SDK's transport over two streams, with the server in a process group of its own. The SDK's client transport ends
 * only the process that it started, which under `npx`, `uvx` or a shell script is not the server.
 */
export class ProgramTransport extends StdioServerTransport {
  readonly #program: ChildProcessByStdio<Writable, Readable, Readable>;
  readonly #exited: Promise<unknown>;
  /** Settles once no process holds its output. */
  readonly #silent: Promise<unknown>;
  #watchdog: ChildProcess | undefined;
  #closing: Promise<void> | undefined;

  constructor({ command, args = [], env, cwd }: ServerSettings) {
    const program = spawn(command!, args, {
      cwd,
      env: { ...getDefaultEnvironment(), ...env },
      stdio: ["pipe", "pipe", "pipe"],
      detached: true,
    });
    super(program.stdout, program.stdin);
    relayOutput(program, ["stderr"]);
    this.#program = program;
    this.#exited = new Promise((resolve) => program.on("exit", resolve).on("error", resolve));
    this.#silent = new Promise((resolve) => program.on("close", resolve));
    program.stdin.on("error", (error) => this.onerror?.(error));
  }

  override async start(): Promise<void> {
    await once(this.#program, "spawn");
    this.#watchdog = spawn("/bin/sh", ["-c", WATCHDOG, String(this.#program.pid)], {
      stdio: ["pipe", "ignore", "ignore"],
      detached: true,
    }).on("error", (error) => this.onerror?.(error));
    await super.start();
    void this.#exited.then(() => this.close());
  }

  /** Ends the server, and whatever it started. */
  override close(): Promise<void> {
    this.#closing ??= this.#end().then(() => super.close());
    return this.#closing;
  }

  async #end(): Promise<void> {
    const { pid, stdin, stdout } = this.#program;
    if (pid === undefined) return;
    stdin.end();
    await withTimeout(this.#exited, GRACE_SECONDS).catch(() => {});
    signalGroup(pid, "SIGTERM");
    await withTimeout(this.#silent, GRACE_SECONDS).catch(() => {});
    signalGroup(pid, "SIGKILL");
    this.#watchdog?.kill("SIGKILL");
    for (const stream of [stdin, stdout]) stream.destroy();
  }
}
