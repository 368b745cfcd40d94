import { Console } from "node:console";
import type { Command } from "commander";
import { deviceSettings } from "../engine/device/open.js";
import { InputError, messageOf } from "../support/errors.js";
import { writeMessagesFor } from "../support/wording.js";
import type { Display } from "./display.js";
import { DEVICE_HINTS, deviceOf, withJsonOption, withOptions } from "./options.js";
import { runControls } from "./signals.js";

export function addMcp(program: Command, display: Display): void {
  const command = program
    .command("mcp")
    .description("let an assistant train and evaluate, as an MCP server on standard input and output")
    .argument("[dir]", "the only folder that it may use", ".");
  withOptions(command, deviceSettings.shape, DEVICE_HINTS);
  withJsonOption(command, "changes nothing, as the protocol is JSON already").action(async (dir: string, options) => {
    try {
      process.chdir(dir);
    } catch (error) {
      throw new InputError(`Cannot serve ${dir} (${messageOf(error)}). Give a folder.`);
    }
    // The tools' arguments have the names of the library's options.
    writeMessagesFor("code");
    // Standard output is the protocol's, whatever a dependency prints.
    globalThis.console = new Console(process.stderr);
    const controls = { ...runControls(), hardware: deviceOf(options) };
    const { serveMcp } = await import("../serve/mcp/server.js");
    await serveMcp(display, controls);
    controls.signal?.throwIfAborted();
    // A client that sent too long a message may still hold the pipe open.
    process.stdin.destroy();
  });
}
