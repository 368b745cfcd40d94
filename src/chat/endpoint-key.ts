/** An endpoint's key: where it comes from, and which hosts may get it. */
import { InputError } from "../support/errors.js";
import { masked } from "../support/masking.js";
import { isLoopback } from "../support/proxy.js";
import { secret } from "../support/secrets.js";
import { option } from "../support/wording.js";

const USUAL_KEY = "OPENAI_API_KEY";
/** A shorter key is a stand-in such as "EMPTY", which a reply may well hold as a word. */
const SHORTEST_SECRET = 12;

/** The key in the variable `name`. Only the usual one may be unset. */
export function endpointKey(name: string | null = USUAL_KEY): string | undefined {
  if (name === null) return undefined;
  const key = secret(name);
  // A key that was given in the place of a name must not be printed.
  if (!key && name !== USUAL_KEY)
    throw new InputError("The variable that key_env names is not set. Set it in the environment, or in .env.");
  if (key && /[^ -~]/.test(key)) throw new InputError(`The key in ${name} has stray characters. Copy it again.`);
  return key;
}

/** Some servers echo the key. */
export function withoutKey<T>(response: T, key = ""): T {
  return key.length < SHORTEST_SECRET ? response : masked(response);
}

interface Keyed {
  endpoint?: string;
  servers?: readonly string[];
  key_env?: string | null;
}

/** What is sent to this machine stays on the machine that holds the key. */
function hostsOf({ endpoint, servers }: Keyed): string[] {
  const urls = (servers ?? [endpoint ?? ""]).filter((url) => URL.canParse(url));
  return urls.map((url) => new URL(url).hostname).filter((host) => !isLoopback(host));
}

/** Refuses a job whose models would take one variable's key to two hosts, as nothing says which of them it is for. */
export function checkKeyHosts(models: readonly (object | null | undefined)[]): void {
  const users = models.map((model) => {
    const { key_env: name = USUAL_KEY, endpoint }: Keyed = model ?? {};
    return { name, endpoint, hosts: hostsOf(model ?? {}) };
  });
  for (const { name, endpoint, hosts } of users) {
    const [host] = hosts;
    if (!endpoint || !host) continue;
    const other = users.find((each) => each.name === name && each.hosts.length > 0 && !each.hosts.includes(host));
    if (!other || !endpointKey(name)) continue;
    throw new InputError(
      `The key in ${name} would go to both ${host} and ${other.hosts[0]}. Name another variable for one of them ` +
        `with ${option("key_env")}, or send it no key with ${option("key_env", null)}.`,
    );
  }
}
