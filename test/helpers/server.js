import { once } from "node:events";
import { createServer } from "node:http";

/** Serves `handle` on a free local port until the test `t` ends. `requests` gains `{ url, headers }` for each call. */
export async function serve(t, handle) {
  const requests = [];
  const server = createServer((request, response) => {
    requests.push({ url: request.url, headers: request.headers });
    handle(request, response, requests.length);
  });
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  t.after(close);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return { url: `http://127.0.0.1:${server.address().port}`, requests, close };
}
