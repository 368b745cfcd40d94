import type { Tool } from "rl-train";
import { z } from "zod";

const parameters = z.object({ from: z.iso.date(), to: z.iso.date() });

export default {
  name: "days_between",
  description: "The number of days from one date to another.",
  parameters,
  run: ({ from, to }) => (Date.parse(to) - Date.parse(from)) / 86_400_000,
} satisfies Tool<typeof parameters>;
