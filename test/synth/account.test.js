/** The way in which macOS tells whose a connection is. lsof is the same program on Linux. */
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { test } from "node:test";
import { findProgram } from "#dist/engine/device/toolchain.js";
import { isForeignInLsof } from "#dist/synth/review/account.js";

const lsof = findProgram("lsof", "/usr/sbin/lsof");
const skip = (!lsof || process.geteuid() !== 0) && "it needs lsof, and only root can act as another account";

test("lsof tells another account's connection from our own, and without it no one is refused", { skip }, async (t) => {
  const server = createServer().listen(0, "127.0.0.1");
  t.after(() => server.close());
  await once(server, "listening");
  async function connectionOf(uid) {
    const program = `process.setuid(${uid}); net.connect(${server.address().port}, "127.0.0.1").resume()`;
    spawn(process.execPath, ["-e", program]);
    const [socket] = await once(server, "connection");
    t.after(() => socket.destroy());
    return socket;
  }
  const [own, other] = [await connectionOf(0), await connectionOf(65534)];
  assert.equal(await isForeignInLsof(own, lsof), false);
  assert.equal(await isForeignInLsof(other, lsof), true);
  assert.equal(await isForeignInLsof(other, "/no/lsof"), false);
});
