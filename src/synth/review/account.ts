/** Every account of a shared machine can connect to loopback. Linux and macOS tell whose a connection is. */
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";

const TABLES = ["/proc/net/tcp", "/proc/net/tcp6"];
/** It can read the files anyway, and WSL relays a browser's connections as root. */
const ROOT = 0;

async function isForeignInProc({ localPort, remotePort }: Socket): Promise<boolean> {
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

/** lsof is asked for this account's sockets. Its list is believed only if the near end, which is ours, is in it. */
export async function isForeignInLsof({ localPort, remotePort }: Socket, lsof = "/usr/sbin/lsof"): Promise<boolean> {
  const args = ["-nPw", "-a", "-u", `${process.geteuid?.()}`, "-i", `TCP:${remotePort}`, "-F", "n"];
  const list = await new Promise<string>((resolve) => execFile(lsof, args, (_, stdout) => resolve(stdout)));
  const has = (from?: number, to?: number) => new RegExp(`:${from}->.*:${to}$`, "m").test(list);
  return has(localPort, remotePort) && !has(remotePort, localPort);
}

const known = new WeakMap<Socket, Promise<boolean>>();

/** Whether the far end of a connection on loopback belongs to another account. False where the system does not say. */
export function isOfAnotherAccount(socket: Socket): Promise<boolean> {
  if (process.platform !== "darwin") return isForeignInProc(socket);
  if (!known.has(socket)) known.set(socket, isForeignInLsof(socket));
  return known.get(socket)!;
}
