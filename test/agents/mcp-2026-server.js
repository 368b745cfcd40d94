/** An MCP server that speaks only revision 2026-07-28. Run as a program, it does so on standard input and output. */
import { fileURLToPath } from "node:url";
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

export function currentServer() {
  const server = new McpServer({ name: "current", version: "1" });
  const text = (value) => ({ content: [{ type: "text", text: String(value) }] });
  server.registerTool("double", { inputSchema: z.object({ n: z.int() }) }, ({ n }) => text(2 * n));
  server.registerTool("pid", {}, () => text(process.pid));
  server.registerTool("down", {}, () => Promise.reject(new Error("no database")));
  server.registerTool("hang", {}, () => new Promise(() => {}));
  server.registerResource("note", "notes://one", {}, ({ href }) => ({ contents: [{ uri: href, text: "A note." }] }));
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) serveStdio(currentServer, { legacy: "reject" });
