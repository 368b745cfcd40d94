/** What follows from an architecture's description alone: its blocks, products, projections and tensors. */
import {
  type Architecture,
  type Block,
  EMBEDDING,
  HEAD,
  type LoraShape,
  type Projection,
  type Vector,
} from "./types.js";

export function mapValues<From, To>(
  record: Readonly<Record<string, From>>,
  map: (value: From, key: string) => To,
): Record<string, To> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, map(value, key)]));
}

export function blocksOf({ layers }: Pick<Architecture, "layers">): Block[] {
  return layers.flat();
}

export function sizeOf({ shape }: Vector): number {
  return shape.reduce((product, size) => product * size, 1);
}

/** Projections that share an input run as one matrix product. Each part has the output rows from `first` on. */
export function stackOf(projections: readonly Projection[]) {
  let rows = 0;
  const parts = projections.map((projection) => {
    rows += projection.rows;
    return { ...projection, first: rows - projection.rows };
  });
  return { rows, cols: projections[0]!.cols, parts };
}

/** Every projection, in the order in which they run. */
export function projectionsOf({ layers }: Pick<Architecture, "layers">): (Projection & { layer: number })[] {
  return layers.flatMap((blocks, layer) =>
    blocks.flatMap(({ products }) => Object.values(products).flat()).map((projection) => ({ ...projection, layer })),
  );
}

/** The name by which `target_modules` knows a projection. */
export function targetOf(name: string): string {
  return name.slice(name.lastIndexOf(".") + 1);
}

/** All that an adapter may target. */
export function targetsOf(architecture: Architecture): string[] {
  return [...new Set(projectionsOf(architecture).map(({ name }) => targetOf(name)))];
}

type Targets = Pick<LoraShape, "targets" | "excluded">;

function isAdapted({ name }: Projection, { targets, excluded }: Targets): boolean {
  return targets.includes(targetOf(name)) && !excluded?.includes(name);
}

export function adaptedProjections(architecture: Architecture, lora: Targets) {
  return projectionsOf(architecture).filter((projection) => isAdapted(projection, lora));
}

export function adaptedParts(projections: readonly Projection[], lora: Targets) {
  return stackOf(projections).parts.filter((part) => isAdapted(part, lora));
}

/** Every tensor of an architecture, by its name in `transformers`. A tied model has no `lm_head.weight`. */
export function tensorShapes(architecture: Architecture): Map<string, readonly number[]> {
  const { vocab, hidden, finalNorm } = architecture;
  const shapes = new Map<string, readonly number[]>([[EMBEDDING, [vocab, hidden]]]);
  for (const blocks of architecture.layers) {
    const norms = blocks.flatMap(({ norm, postNorm, streamScale }) =>
      [norm ?? [], postNorm ?? [], streamScale ?? []].flat(),
    );
    const others = blocks.flatMap(({ vectors = {} }) => Object.values(vectors).flat());
    for (const { name, shape } of [...norms, ...others]) shapes.set(name, shape);
    for (const { name, cols } of blocks.flatMap(({ embedding }) => embedding ?? [])) shapes.set(name, [vocab, cols]);
    for (const { name, rows, cols, bias } of projectionsOf({ layers: [blocks] })) {
      shapes.set(`${name}.weight`, [rows, cols]);
      if (bias) shapes.set(`${name}.bias`, [rows]);
    }
  }
  shapes.set(finalNorm.name, finalNorm.shape);
  if (!architecture.tiedEmbeddings) shapes.set(HEAD, [vocab, hidden]);
  return shapes;
}
