/** Admits the callers on an allow-list by their `did:wba` signatures, each of which counts once. */
import type { KeyObject } from "node:crypto";
import { isIP } from "node:net";
import { isInnerList, parseDictionary } from "structured-headers";
import { Refusal } from "../chat/answering/refusal.js";
import { type Exchange, readUpTo } from "../chat/openai/server/exchange.js";
import { causeOf } from "../chat/remote/access.js";
import {
  contentDigest,
  DID,
  didDocument,
  documentUrl,
  isSignedBy,
  SIGNATURE_SECONDS,
  signingKeys,
} from "../chat/remote/did-wba.js";
import { parseWith, readJsonWith } from "../engine/model/files/json.js";
import { InputError } from "../support/errors.js";
import { httpFetch } from "../support/http.js";
import type { Observer } from "../support/observer.js";
import { option } from "../support/wording.js";
import type { Settings } from "./settings.js";

type Keys = ReadonlyMap<string, KeyObject>;

/** How far ahead a caller's clock may be. */
const SKEW_SECONDS = 60;
/** A fetched document is kept for the first, and a failure for the second, so no caller can make the server fetch much. */
const KEEP_SECONDS = { document: 300, failure: 10 };
const FETCH_SECONDS = 10;
const MAX_DOCUMENT_BYTES = 2 ** 18;
const MAX_NONCE_LENGTH = 128;
/** Of one caller, while they could still be replayed. */
const MAX_NONCES = 200_000;
const WANTED = 'sig1=("@method" "@target-uri" "@authority" "content-digest");created;expires;nonce;keyid';

const now = () => Date.now() / 1000;

function refuse(code: string, message: string): Refusal {
  const headers = { "WWW-Authenticate": `DIDWba error="${code}"`, "Accept-Signature": WANTED };
  return new Refusal(401, code, message, { headers });
}

/** The first signature of a request. */
function signatureOf(c: Exchange) {
  const malformed = () =>
    refuse(
      "invalid_request",
      "Sign the request as a did:wba, in the headers Signature-Input and Signature (RFC 9421).",
    );
  const dictionary = (name: string) => {
    try {
      return parseDictionary(c.req.header(name) ?? "");
    } catch {
      throw malformed();
    }
  };
  const [label, input] = [...dictionary("signature-input")][0] ?? [];
  const [bytes] = dictionary("signature").get(label ?? "") ?? [];
  if (!input || !isInnerList(input) || !(bytes instanceof ArrayBuffer)) throw malformed();
  const { created, expires = Infinity, nonce, keyid } = Object.fromEntries(input[1]);
  if (typeof created !== "number" || typeof expires !== "number" || typeof keyid !== "string") throw malformed();
  if (typeof nonce !== "string" || nonce === "" || nonce.length > MAX_NONCE_LENGTH)
    throw refuse("invalid_nonce", `The signature needs a nonce of up to ${MAX_NONCE_LENGTH} characters.`);
  const covered = input[0].map(([name]) => name);
  const isReadable = (name: unknown) =>
    typeof name === "string" && /^(@(method|target-uri|authority)|[a-z\d-]+)$/.test(name);
  if (!covered.every(isReadable) || !covered.includes("@method") || !covered.includes("@target-uri"))
    throw refuse(
      "invalid_request",
      "The signature must cover @method and @target-uri, and else @authority or headers.",
    );
  return { input, bytes, created, expires, nonce, keyid, coversBody: covered.includes("content-digest") };
}

/** Whether the Host is where the request came in. Otherwise one that was signed for another server could be sent here. */
function isAddressedHere(c: Exchange): boolean {
  const { localAddress = "", localPort } = c.env.incoming.socket;
  const local = localAddress.replace(/^::ffff:/, "");
  const { hostname, port } = new URL(c.var.origin);
  const host = hostname.replace(/^\[|\]$/g, "");
  if (Number(port || 80) !== localPort) return false;
  return isIP(host) ? host === local : host !== "localhost" || ["127.0.0.1", "::1"].includes(local);
}

async function fetchKeys(did: string): Promise<Keys> {
  const url = documentUrl(did);
  const response = await httpFetch(url, { redirect: "error", signal: AbortSignal.timeout(1000 * FETCH_SECONDS) });
  if (!response.ok) throw new Error(`${url} gave status ${response.status}`);
  const bytes = await readUpTo(response.body as unknown as AsyncIterable<Uint8Array>, MAX_DOCUMENT_BYTES);
  if (!bytes) throw new Error(`${url} is over ${MAX_DOCUMENT_BYTES} bytes`);
  const found = parseWith(didDocument, JSON.parse(new TextDecoder().decode(bytes)), url);
  if (found.id !== did) throw new Error(`${url} is the document of another DID`);
  return signingKeys(found);
}

interface Caller {
  /** Its keys, until they must be fetched again. */
  keys?: Promise<Keys | undefined>;
  keptUntil: number;
  /** Each with the time when it can be forgotten, earliest first. */
  nonces: Map<string, number>;
}

export class DidGate {
  /** The nonces of an earlier process are not known, so its signatures are refused by their age. */
  readonly #started = Math.floor(now());

  /** Reads the documents that are given as files. Nothing is fetched until a DID on the list calls. */
  static async open({ allow_dids, public_url }: Settings, observer: Observer): Promise<DidGate> {
    const callers = new Map<string, Caller>();
    for (const entry of allow_dids.filter((each) => each.startsWith("did:"))) {
      if (!DID.test(entry) || !URL.canParse(documentUrl(entry)))
        throw new InputError(`${JSON.stringify(entry)} is not a did:wba. Write it as did:wba:example.com:user:alice.`);
      callers.set(entry, { keptUntil: 0, nonces: new Map() });
    }
    for (const path of allow_dids.filter((each) => !each.startsWith("did:"))) {
      const pinned = await readJsonWith(didDocument, path);
      const keys = signingKeys(pinned);
      if (keys.size === 0)
        throw new InputError(`${path} has no key that may sign for its DID. List one under "authentication".`);
      callers.set(pinned.id, { keys: Promise.resolve(keys), keptUntil: Infinity, nonces: new Map() });
    }
    return new DidGate(callers, public_url !== undefined, observer);
  }

  private constructor(
    private readonly callers: ReadonlyMap<string, Caller>,
    private readonly hasFixedOrigin: boolean,
    private readonly observer: Observer,
  ) {}

  /** Checks the headers, or throws a Refusal. The request is admitted once its body has passed `checkBody` too. */
  async admit(c: Exchange): Promise<{ did: string; checkBody(body: Buffer): void }> {
    const { input, bytes, created, expires, nonce, keyid, coversBody } = signatureOf(c);
    const [did = ""] = keyid.split("#");
    const caller = this.callers.get(did);
    if (!caller) throw new Refusal(403, "forbidden_did", "This DID is not on the server's allow-list.");
    if (!this.hasFixedOrigin && !isAddressedHere(c))
      throw refuse(
        "invalid_request",
        `The request was signed for another address. Behind a proxy, set ${option("public_url")}.`,
      );
    const keys = await this.#keysOf(did, caller);
    if (!keys) throw refuse("invalid_did", "The DID's document could not be fetched.");
    const key = keys.get(keyid);
    if (!key) throw refuse("invalid_verification_method", "This key may not sign for its DID.");
    const url = c.var.origin + c.env.incoming.url;
    if (!isSignedBy(key, input, { method: c.req.method, url, header: (name) => c.req.header(name) }, bytes))
      throw refuse("invalid_signature", "The signature does not match the request.");
    const age = now() - created;
    if (age > SIGNATURE_SECONDS || age < -SKEW_SECONDS || expires < now() || created < this.#started)
      throw refuse("invalid_timestamp", "The signature is too old or too new. Check the clock, and sign again.");
    this.#spend(caller, nonce);
    const checkBody = (body: Buffer) => {
      if (coversBody ? c.req.header("content-digest") !== contentDigest(body) : body.length > 0)
        throw refuse("invalid_content_digest", "The signature must cover the body's SHA-256, as Content-Digest.");
    };
    return { did, checkBody };
  }

  #keysOf(did: string, caller: Caller): Promise<Keys | undefined> {
    if (now() < caller.keptUntil) return caller.keys!;
    caller.keptUntil = now() + KEEP_SECONDS.document;
    caller.keys = fetchKeys(did).catch((error) => {
      caller.keptUntil = now() + KEEP_SECONDS.failure;
      this.observer.warn?.(`The document of ${did} could not be fetched: ${causeOf(error)}`);
      return undefined;
    });
    return caller.keys;
  }

  #spend({ nonces }: Caller, nonce: string): void {
    for (const [old, until] of nonces) {
      if (until >= now()) break;
      nonces.delete(old);
    }
    if (nonces.has(nonce)) throw refuse("invalid_nonce", "This signature has been used. Sign each request anew.");
    if (nonces.size >= MAX_NONCES)
      throw new Refusal(429, "too_many_signatures", "This DID has sent too many requests.");
    nonces.set(nonce, now() + SIGNATURE_SECONDS + SKEW_SECONDS);
  }
}
