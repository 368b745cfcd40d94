// An MCP server on standard input and output. Only it knows what an invented warehouse holds.
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const STOCK = { lamp: 412, chair: 87, mug: 1930, pillow: 265, candle: 748, plate: 1104, towel: 539, clock: 61 };

const server = new McpServer({ name: "warehouse", version: "1.0.0" });
server.registerTool(
  "stock",
  { description: "How many of an item are in stock.", inputSchema: z.object({ item: z.enum(Object.keys(STOCK)) }) },
  ({ item }) => ({ content: [{ type: "text", text: String(STOCK[item]) }] }),
);
await server.connect(new StdioServerTransport());
