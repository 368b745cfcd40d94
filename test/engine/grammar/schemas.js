/** JSON Schemas as zod writes them. */
import { z } from "zod";

const tree = z.object({
  name: z.string(),
  get children() {
    return z.array(tree).max(1);
  },
});

export const ZOD_SCHEMAS = [
  z.object({ name: z.string().min(1).max(12), age: z.int().min(0).max(120), note: z.string().nullable() }),
  z.object({ score: z.number().gt(0).lt(1), change: z.number().min(-2.5).max(40.25).optional(), count: z.int() }),
  z.object({
    mood: z.enum(["happy", "sad", 'so "so"', "très"]),
    sure: z.boolean(),
    tags: z.array(z.string().length(3)).min(1).max(3),
  }),
  z.object({ id: z.uuid(), day: z.iso.date(), at: z.iso.datetime(), host: z.ipv4() }),
  z.object({
    mail: z.email(),
    site: z.url(),
    code: z.string().regex(/^[A-Z]{2}-\d{3}$/),
    says: z.string().startsWith('a"b'),
  }),
  z.object({ point: z.tuple([z.number(), z.number()]), scores: z.record(z.string(), z.int().positive()) }),
  z.object({
    shape: z.discriminatedUnion("kind", [
      z.object({ kind: z.literal("circle"), radius: z.number().positive() }),
      z.object({ kind: z.literal("label"), text: z.string().max(500) }),
    ]),
  }),
  z.object({
    either: z.union([z.string().max(2), z.string().min(5).max(6), z.int().min(7)]),
    all: z.record(z.enum(["a", "b"]), z.null()),
  }),
  tree,
].map((schema) => z.toJSONSchema(schema));
