import type { Command } from "commander";
import { type ServeSettings, serveSettings } from "../serve/settings.js";
import type { Display } from "./display.js";
import { ASKING_HINTS, type JsonOption, printJson, withJsonOption, withOptions } from "./options.js";

export function addServe(program: Command, observer: Display): void {
  const command = program.command("serve").description("serve a model by OpenAI's API, A2A and ANP");
  withOptions(command, serveSettings.shape, {
    ...ASKING_HINTS,
    description: { value: "text" },
    host: { value: "address" },
    api_key: { value: "key" },
    allow_dids: { name: "allow-did", value: "did" },
    allow_hosts: { name: "allow-host", value: "name" },
    allow_origins: { name: "allow-origin", value: "url" },
    public_url: { value: "url" },
  });
  withJsonOption(command, "print the server's url and the model's name as a line of JSON");
  command.action(async ({ json, ...settings }: ServeSettings & JsonOption) => {
    const { serve } = await import("../serve/serve.js");
    const { url, name } = await serve(settings, { observer });
    if (json) printJson({ url, name }, 0);
    else console.log(url);
  });
}
