/** `did:wba` identities as files, in the shapes that the protocol's SDK writes. */
import { createHash, generateKeyPairSync } from "node:crypto";
import { base58 } from "@scure/base";
import { openSigner } from "#dist/chat/remote/did-wba.js";
import { fileWith } from "./scratch.js";

/** `curve` is for an ECDSA key. By default the key is Ed25519, and the DID ends in its fingerprint. */
export async function identity({ host = "localhost", curve } = {}) {
  const { publicKey, privateKey } = curve
    ? generateKeyPairSync("ec", { namedCurve: curve })
    : generateKeyPairSync("ed25519");
  const jwk = publicKey.export({ format: "jwk" });
  const fingerprint = createHash("sha256").update(`{"crv":"Ed25519","kty":"OKP","x":"${jwk.x}"}`).digest("base64url");
  const did = `did:wba:${encodeURIComponent(host)}:user:${curve ?? `e1_${fingerprint}`}`;
  const multikey = `z${base58.encode(Buffer.concat([Buffer.of(0xed, 1), Buffer.from(jwk.x, "base64url")]))}`;
  const method = { id: `${did}#key-1`, ...(curve ? { publicKeyJwk: jwk } : { publicKeyMultibase: multikey }) };
  const document = { id: did, verificationMethod: [method], authentication: [method.id] };
  const path = fileWith("did.json", JSON.stringify(document));
  const keyPath = fileWith("key.pem", privateKey.export({ format: "pem", type: "pkcs8" }));
  const env = { RL_TRAIN_DID: path, RL_TRAIN_DID_KEY: keyPath };
  return { did, document, path, keyPath, env, sign: await openSigner(path, keyPath) };
}
