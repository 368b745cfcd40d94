import { createRequire } from "node:module";
import { dirname } from "node:path";
import { createJiti } from "jiti";

/** A module's default export. Where its project has no zod, it gets ours. */
export function loadModule<T>(path: string): Promise<T> {
  const hasZod = createJiti(path).esmResolve("zod", { try: true }) !== undefined;
  const alias = hasZod ? undefined : { zod: dirname(createRequire(import.meta.url).resolve("zod/package.json")) };
  return createJiti(import.meta.url, { alias }).import<T>(path, { default: true });
}
