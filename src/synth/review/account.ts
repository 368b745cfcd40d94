/** Every account of a shared machine can connect to loopback. Linux tells whose a connection is. */
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";

const TABLES = ["/proc/net/tcp", "/proc/net/tcp6"];
/** It can read the files anyway, and WSL relays a browser's connections as root. */
const ROOT = 0;

/** Whether the far end of a connection on loopback belongs to another account. False where the system does not say. */
export async function isOfAnotherAccount({ localPort, remotePort }: Socket): Promise<boolean> {
  const tables = await Promise.all(TABLES.map((path) => readFile(path, "utf8").catch(() => "")));
  const portOf = (address = "") => Number.parseInt(address.split(":")[1] ?? "", 16);
  return tables
    .flatMap((table) => table.split("\n"))
    .some((line) => {
      const [, from, to, , , , , uid] = line.trim().split(/\s+/);
      const isFarEnd = portOf(from) === remotePort && portOf(to) === localPort;
      return isFarEnd && ![ROOT, process.geteuid?.()].includes(Number(uid));
    });
}
