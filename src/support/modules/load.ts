import { createRequire } from "node:module";
import { dirname } from "node:path";
import { createJiti, type Jiti } from "jiti";

/** Finds imports as the project of `path` does, with the `paths` of its tsconfig.json if that can be read. */
export function loaderFor(path: string, alias?: Record<string, string>): Jiti {
  try {
    return createJiti(path, { alias, tsconfigPaths: dirname(path) });
  } catch {
    return createJiti(path, { alias });
  }
}

/** A module's default export. Where its project has no zod, it gets ours. */
export function loadModule<T>(path: string): Promise<T> {
  const hasZod = createJiti(path).esmResolve("zod", { try: true }) !== undefined;
  const alias = hasZod ? undefined : { zod: dirname(createRequire(import.meta.url).resolve("zod/package.json")) };
  return loaderFor(path, alias).import<T>(path, { default: true });
}
