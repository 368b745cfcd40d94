/** The part of ONNX's file format that a graph of ours uses. */

const SCHEMA = `syntax = "proto2";
message Model {
  optional int64 irVersion = 1; optional string producerName = 2; optional Graph graph = 7;
  repeated OperatorSet opsetImport = 8;
}
message OperatorSet { optional string domain = 1; optional int64 version = 2; }
message Graph {
  repeated Node node = 1; optional string name = 2; repeated Tensor initializer = 5;
  repeated Value input = 11; repeated Value output = 12;
}
message Node {
  repeated string input = 1; repeated string output = 2; optional string name = 3; optional string opType = 4;
  repeated Attribute attribute = 5; optional string domain = 7;
}
message Attribute { optional string name = 1; optional int64 i = 3; repeated int64 ints = 8; optional int32 type = 20; }
message Tensor {
  repeated int64 dims = 1; optional int32 dataType = 2; optional string name = 8; optional bytes rawData = 9;
  repeated Entry externalData = 13; optional int32 dataLocation = 14;
}
message Entry { optional string key = 1; optional string value = 2; }
message Value { optional string name = 1; optional Type type = 2; }
message Type { optional TensorType tensorType = 1; }
message TensorType { optional int32 elemType = 1; optional Shape shape = 2; }
message Shape { repeated Dimension dim = 1; }
message Dimension { optional int64 dimValue = 1; optional string dimParam = 2; }`;

export const ELEMENTS = { float: 1, uint8: 2, int64: 7, bool: 9 } as const;
export type Element = keyof typeof ELEMENTS;

const ATTRIBUTE_TYPES = { int: 2, ints: 7 };
const EXTERNAL = 1;
/** ONNX Runtime's own operators. */
const RUNTIME_DOMAIN = "com.microsoft";

type Attributes = Record<string, number | number[]>;

interface Initializer {
  name: string;
  externalData: { key: string; value: string }[];
}

async function modelType() {
  const { default: protobuf } = await import("protobufjs");
  return protobuf.parse(SCHEMA).root.lookupType("Model");
}

/** Builds a graph. Values are known by their names, and nodes come in the order of their use. */
export class Graph {
  readonly #parts: Record<"node" | "initializer" | "input" | "output", object[]> = {
    node: [],
    initializer: [],
    input: [],
    output: [],
  };
  readonly #constants = new Set<string>();
  #usesRuntimeOps = false;

  /** A size is a number, or the name of one that varies. */
  input(name: string, element: Element, shape: (number | string)[]): string {
    return this.#declare("input", name, element, shape);
  }

  output(name: string, value: string, shape: (number | string)[]): void {
    this.#parts.node.push({ opType: "Identity", name, input: [value], output: [name] });
    this.#declare("output", name, "float", shape);
  }

  /** A number is a scalar, and a list is a vector. */
  ints(values: number | number[]): string {
    return this.#constant("int64", values, BigInt64Array.from([values].flat(), BigInt));
  }

  floats(values: number | number[]): string {
    return this.#constant("float", values, Float32Array.from([values].flat()));
  }

  /** A tensor whose bytes are in the file `location`, beside the graph's. */
  external(
    name: string,
    element: Element,
    dims: readonly number[],
    place: { location: string; offset: number; length: number },
  ): void {
    const externalData = Object.entries(place).map(([key, value]) => ({ key, value: `${value}` }));
    this.#parts.initializer.push({ name, dims, dataType: ELEMENTS[element], externalData, dataLocation: EXTERNAL });
  }

  /** Adds a node with one output, and gives that. */
  op(opType: string, input: string[], attributes: Attributes = {}, domain?: string): string {
    const name = `${opType}_${this.#parts.node.length}`;
    const attribute = Object.entries(attributes).map(([name, value]) =>
      Array.isArray(value)
        ? { name, ints: value, type: ATTRIBUTE_TYPES.ints }
        : { name, i: value, type: ATTRIBUTE_TYPES.int },
    );
    this.#parts.node.push({ opType, name, input, output: [name], attribute, domain });
    return name;
  }

  runtimeOp(opType: string, input: string[], attributes: Attributes): string {
    this.#usesRuntimeOps = true;
    return this.op(opType, input, attributes, RUNTIME_DOMAIN);
  }

  async encode(): Promise<Uint8Array> {
    const opsetImport = [
      { domain: "", version: 17 },
      ...(this.#usesRuntimeOps ? [{ domain: RUNTIME_DOMAIN, version: 1 }] : []),
    ];
    const graph = { name: "decoder", ...this.#parts };
    return (await modelType()).encode({ irVersion: 8, producerName: "rl-train", opsetImport, graph }).finish();
  }

  #declare(side: "input" | "output", name: string, element: Element, shape: (number | string)[]): string {
    const dim = shape.map((size) => (typeof size === "number" ? { dimValue: size } : { dimParam: size }));
    this.#parts[side].push({ name, type: { tensorType: { elemType: ELEMENTS[element], shape: { dim } } } });
    return name;
  }

  #constant(element: Element, values: number | number[], data: BigInt64Array | Float32Array): string {
    const key = `${element}${JSON.stringify(values)}`;
    if (!this.#constants.has(key)) {
      const dims = Array.isArray(values) ? [values.length] : [];
      this.#parts.initializer.push({
        name: key,
        dims,
        dataType: ELEMENTS[element],
        rawData: new Uint8Array(data.buffer),
      });
      this.#constants.add(key);
    }
    return key;
  }
}

/** Where an encoded graph looks for its external tensors. */
export async function externalPlaces(bytes: Uint8Array): Promise<{ name: string; offset: number }[]> {
  const { graph } = (await modelType()).decode(bytes) as unknown as { graph: { initializer: Initializer[] } };
  return graph.initializer.flatMap(({ name, externalData }) =>
    externalData.filter(({ key }) => key === "offset").map(({ value }) => ({ name, offset: Number(value) })),
  );
}
