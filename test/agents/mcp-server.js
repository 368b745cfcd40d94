/** An MCP server that can misbehave. Run as a program, it speaks on standard input and output. */
import { fileURLToPath } from "node:url";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import { PingRequestSchema } from "@modelcontextprotocol/sdk/types.js";

export function testServer(die = () => process.exit(1)) {
  const server = new McpServer({ name: "test", version: "1" });
  const add = (name, run) =>
    server.registerTool(name, {}, async () => ({ content: [{ type: "text", text: await run() }] }));
  const forever = () => new Promise(() => {});
  add("who", () => `${process.pid} ${process.env.GREETING} ${process.env.RL_TRAIN_TEST_SECRET}`);
  add("fail.now", () => Promise.reject(new Error("no such city")));
  add("hang", forever);
  add("die", () => forever(die()));
  let pings = 0;
  server.server.setRequestHandler(PingRequestSchema, () => ({ _meta: { pings: ++pings } }));
  add("noisy", () => {
    console.log("Working.");
    return `${pings} pings`;
  });
  return server;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) await testServer().connect(new StdioServerTransport());
