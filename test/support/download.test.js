import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { downloadFile } from "#dist/support/download.js";
import { assertRefused } from "../helpers/refusals.js";
import { scratchFolder } from "../helpers/scratch.js";
import { serve } from "../helpers/server.js";

const BODY = Buffer.from(Array.from({ length: 20_000 }, (_, i) => i).join());
const sha256 = createHash("sha256").update(BODY).digest("hex");
const request = (server, more) => ({
  url: `${server.url}/file`,
  to: join(scratchFolder(), "new", "file"),
  sha256,
  retryMs: 1,
  ...more,
});

function sendStart(response) {
  response.writeHead(200, { "content-length": BODY.length }).write(BODY.subarray(0, 1000));
}

test("a file appears only when it is whole, and progress reaches its size", async (t) => {
  const seen = [];
  const download = request(await serve(t, (_, response) => response.end(BODY)), {
    onProgress: (progress) => seen.push({ ...progress, visible: existsSync(download.to) }),
  });
  await downloadFile(download);
  assert.deepEqual(readFileSync(download.to), BODY);
  assert.deepEqual(seen.at(-1), { received: BODY.length, total: BODY.length, visible: false });
  assert.deepEqual(readdirSync(dirname(download.to)), ["file"]);
});

for (const ranges of [true, false]) {
  test(`a dropped connection is picked up again from a server ${ranges ? "with" : "without"} ranges`, async (t) => {
    let first;
    const server = await serve(t, ({ headers }, response, count) => {
      first ??= response;
      if (count === 1) sendStart(response);
      else if (ranges) response.writeHead(206).end(BODY.subarray(Number(/\d+/.exec(headers.range)[0])));
      else response.end(BODY);
    });
    const download = request(server, { onProgress: ({ received }) => received === 1000 && first.destroy() });
    await downloadFile(download);
    assert.deepEqual(readFileSync(download.to), BODY);
    assert.deepEqual(
      server.requests.map(({ headers }) => headers.range),
      [undefined, "bytes=1000-"],
    );
  });
}

test("a busy server is tried again", async (t) => {
  const download = request(
    await serve(t, (_, response, count) => response.writeHead([503, 429, 200][count - 1]).end(BODY)),
  );
  await downloadFile(download);
  assert.deepEqual(readFileSync(download.to), BODY);
});

const FAULTS = [
  ["other bytes", (response) => response.end("other"), /checksum is \w+, not/, 4],
  ["a missing file", (response) => response.writeHead(404).end(), /HTTP 404/, 1],
  ["a failing server", (response) => response.writeHead(500).end(), /HTTP 500/, 4],
];
for (const [name, answer, pattern, tries] of FAULTS) {
  test(`nothing is kept of ${name}`, async (t) => {
    const server = await serve(t, (_, response) => answer(response));
    const download = request(server);
    await assertRefused(() => downloadFile(download), pattern);
    assert.equal(server.requests.length, tries);
    assert.deepEqual(readdirSync(dirname(download.to)), []);
  });
}

test("a server that falls silent, before or after its headers, is given up on", async (t) => {
  for (const answer of [() => {}, sendStart]) {
    const server = await serve(t, (_, response) => answer(response));
    await assertRefused(() => downloadFile(request(server, { stallMs: 50, attempts: 2 })), /no data for 0.05 s/);
  }
});

test("an unreachable server is named, with the caller's advice", async (t) => {
  const server = await serve(t, () => {});
  server.close();
  await assertRefused(
    () => downloadFile(request(server, { advice: "Use a file." })),
    /127.0.0.1.*ECONNREFUSED.*Use a file\.$/,
  );
});

let sent;
/** A download's `onProgress` that drops the connection once all has arrived. An earlier drop could lose those bytes. */
const dropWhenRead = ({ received }) => received === sent.end && sent.response.destroy();

/** Sends the next `size` bytes of the body. */
function sendMore({ headers }, response, size) {
  const from = Number(/\d+/.exec(headers.range ?? "0")[0]);
  response.writeHead(from > 0 ? 206 : 200, { "content-length": BODY.length - from });
  sent = { response, end: from + size };
  response.write(BODY.subarray(from, sent.end));
}

test("a connection may drop any number of times while it makes progress", async (t) => {
  const server = await serve(t, (request, response, count) =>
    count % 2 ? sendMore(request, response, 15_000) : response.writeHead(503).end(),
  );
  const download = request(server, { attempts: 2, onProgress: dropWhenRead });
  await downloadFile(download);
  assert.deepEqual(readFileSync(download.to), BODY);
  assert.ok(server.requests.length > 12);
});

test("what a failed download has received is kept for the next", async (t) => {
  let [isUp, count] = [false, 0];
  const server = await serve(t, (request, response) =>
    ++count === 1 || isUp ? sendMore(request, response, isUp ? Infinity : 1000) : response.writeHead(503).end(),
  );
  const download = request(server, { onProgress: dropWhenRead });
  await assertRefused(() => downloadFile(download), /HTTP 503\. The next try goes on from where/);
  isUp = true;
  server.requests.length = 0;
  await downloadFile(download);
  assert.deepEqual([readFileSync(download.to), server.requests[0].headers.range], [BODY, "bytes=1000-"]);
});
