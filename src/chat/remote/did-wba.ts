/** `did:wba` identities, and the HTTP message signatures (RFC 9421) by which a caller proves one. */
import { createHash, createPrivateKey, createPublicKey, type KeyObject, randomUUID, sign, verify } from "node:crypto";
import { base58 } from "@scure/base";
import { type BareItem, type InnerList, serializeDictionary, serializeInnerList } from "structured-headers";
import { z } from "zod";
import { readJsonWith } from "../../engine/model/files/json.js";
import { InputError } from "../../support/errors.js";
import { readTextFile } from "../../support/files.js";

/** A host with perhaps a port, and then the segments of a path. */
export const DID = /^did:wba:[a-z\d.-]+(?:%3A\d{1,5})?(?::[\w-][\w.-]*)*$/i;
/** How long a signature is good for. */
export const SIGNATURE_SECONDS = 300;

const method = z.object({
  id: z.string(),
  publicKeyJwk: z.record(z.string(), z.unknown()).optional(),
  publicKeyMultibase: z.string().optional(),
});

export const didDocument = z.object({
  id: z.string().regex(DID, "must be a did:wba"),
  verificationMethod: z.array(method).default([]),
  authentication: z.array(z.union([z.string(), method])),
});
export type DidDocument = z.output<typeof didDocument>;

export function documentUrl(did: string): string {
  const [host, ...path] = did.split(":").slice(2);
  return `https://${decodeURIComponent(host!)}/${path.join("/") || ".well-known"}/did.json`;
}

/** Undefined unless it is a well-formed Ed25519, secp256k1 or P-256 key. */
function publicKeyOf({ publicKeyJwk, publicKeyMultibase = "" }: z.output<typeof method>): KeyObject | undefined {
  const fromMultibase = () => {
    const bytes = Buffer.from(base58.decode(publicKeyMultibase.replace(/^z/, "")));
    const key = bytes.length === 34 && bytes.readUInt16BE() === 0xed01 ? bytes.subarray(2) : bytes;
    return { kty: "OKP", crv: "Ed25519", x: key.toString("base64url") };
  };
  try {
    const jwk = publicKeyJwk ?? fromMultibase();
    const isKnown = ["Ed25519", "secp256k1", "P-256"].includes(String(jwk.crv));
    return isKnown ? createPublicKey({ key: jwk, format: "jwk" }) : undefined;
  } catch {
    return undefined;
  }
}

/** RFC 7638. */
function thumbprint(key: KeyObject): string {
  const { crv, kty, x, y } = key.export({ format: "jwk" });
  return createHash("sha256").update(JSON.stringify({ crv, kty, x, y })).digest("base64url");
}

/** The keys that may sign for a DID, by their ids. A DID that ends in a key's fingerprint has only that key. */
export function signingKeys({ id: did, verificationMethod, authentication }: DidDocument): Map<string, KeyObject> {
  const absolute = (id: string) => (id.startsWith("#") ? did + id : id);
  const fingerprint = /:[ek]1_([^:]*)$/.exec(did)?.[1];
  const keys = new Map<string, KeyObject>();
  for (const entry of authentication) {
    const found =
      typeof entry === "string" ? verificationMethod.find(({ id }) => absolute(id) === absolute(entry)) : entry;
    const key = found && publicKeyOf(found);
    if (key && (fingerprint === undefined || thumbprint(key) === fingerprint)) keys.set(absolute(found.id), key);
  }
  return keys;
}

export interface SignedRequest {
  method: string;
  url: string;
  header(name: string): string | undefined;
}

/** The bytes that are signed. `input` lists what they cover, with the signature's parameters. */
function signatureBase(input: InnerList, { method, url, header }: SignedRequest): Buffer {
  const derived = new Map([
    ["@method", method],
    ["@target-uri", url],
    ["@authority", new URL(url).host],
  ]);
  const lines = input[0].map(([name]) => `"${name}": ${derived.get(String(name)) ?? header(String(name))}`);
  return Buffer.from([...lines, `"@signature-params": ${serializeInnerList(input)}`].join("\n"));
}

const hashFor = (key: KeyObject) => (key.asymmetricKeyType === "ed25519" ? null : "sha256");

export function isSignedBy(key: KeyObject, input: InnerList, request: SignedRequest, signature: ArrayBuffer): boolean {
  const verifier = { key, dsaEncoding: "ieee-p1363" } as const;
  return verify(hashFor(key), signatureBase(input, request), verifier, Buffer.from(signature));
}

/** The Content-Digest of a body (RFC 9530). */
export function contentDigest(body: string | Buffer): string {
  return `sha-256=:${createHash("sha256").update(body).digest("base64")}:`;
}

/** The headers that sign one request. */
export type Signer = (method: string, url: string, body: string | undefined) => Record<string, string>;

/** Signs as the DID in the file `documentPath`, with the PEM file `keyPath`. */
export async function openSigner(documentPath: string, keyPath: string): Promise<Signer> {
  const keys = signingKeys(await readJsonWith(didDocument, documentPath));
  const pem = await readTextFile(keyPath);
  let key: KeyObject;
  try {
    key = createPrivateKey(pem);
  } catch {
    throw new InputError(`${keyPath} is not a private key. Give one as PEM, with no password.`);
  }
  const own = createPublicKey(key);
  const [keyid] =
    [...keys].find(([, each]) => each.asymmetricKeyType === own.asymmetricKeyType && each.equals(own)) ?? [];
  if (!keyid)
    throw new InputError(`${keyPath} is not a key that may sign for ${documentPath}. Give the DID's own key.`);

  return (method, url, body) => {
    const digest = body ? contentDigest(body) : undefined;
    const covered = ["@method", "@target-uri", "@authority", ...(digest ? ["content-digest"] : [])];
    const created = Math.floor(Date.now() / 1000);
    const parameters = { created, expires: created + SIGNATURE_SECONDS, nonce: randomUUID(), keyid };
    const input: InnerList = [
      covered.map((name) => [name, new Map()]),
      new Map<string, BareItem>(Object.entries(parameters)),
    ];
    const base = signatureBase(input, { method, url, header: () => digest });
    const signature = sign(hashFor(key), base, { key, dsaEncoding: "ieee-p1363" });
    return {
      "Signature-Input": serializeDictionary(new Map([["sig1", input]])),
      Signature: `sig1=:${signature.toString("base64")}:`,
      ...(digest && { "Content-Digest": digest }),
    };
  };
}
