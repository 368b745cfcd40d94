"""ANP's own SDK as the other side. It prints JSON, and reaches only the server whose address it is given.

`identities DIR HOST PORT` writes DIDs with their keys, and a certificate for HOST.
`call DIR URL` finds the agent at URL, calls it as each DID, and checks the requests in DIR/signed.json.
"""

import asyncio
import datetime
import json
import sys
from pathlib import Path

import aiohttp
from anp.authentication import DIDWbaAuthHeader, create_did_wba_document
from anp.authentication.http_signatures import verify_http_message_signature
from anp.openanp import RemoteAgent
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PROFILES = {"fetched": "e1", "pinned": "k1", "plain": "plain_legacy", "stranger": "e1"}


def write_certificate(folder, host):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
    pem = serialization.Encoding.PEM
    (folder / "tls.crt").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "tls.key").write_bytes(private)


def identities(folder, host, port):
    write_certificate(folder, host)
    documents = {}
    for name, profile in PROFILES.items():
        document, keys = create_did_wba_document(host, int(port), ["user", name], did_profile=profile)
        (folder / f"{name}.json").write_text(json.dumps(document))
        (folder / f"{name}.pem").write_bytes(keys["key-1"][0])
        documents[name] = document
    return documents


async def call_as(session, auth, description_url, url):
    agent = await RemoteAgent.discover(description_url, auth)
    body = json.dumps({"prompt": "Go", "max_new_tokens": 1}).encode()
    headers = auth.get_auth_header(f"{url}/generate", method="POST", body=body)
    statuses = []
    for _ in range(2):
        async with session.post(f"{url}/generate", data=body, headers=headers) as response:
            statuses.append(response.status)
    reply = await agent.call("generate", prompt="Hé 日本", max_new_tokens=8) if statuses[0] == 200 else None
    return {"name": agent.name, "statuses": statuses, "reply": reply}


async def call(folder, url):
    calls = {}
    async with aiohttp.ClientSession() as session:
        async with session.get(f"{url}/.well-known/agent-descriptions") as response:
            [item] = (await response.json())["items"]
        for name in PROFILES:
            auth = DIDWbaAuthHeader(str(folder / f"{name}.json"), str(folder / f"{name}.pem"))
            calls[name] = await call_as(session, auth, item["@id"], url)
    signed = json.loads((folder / "signed.json").read_text())
    return {"calls": calls, "verified": [verify_http_message_signature(**request)[0] for request in signed]}


if __name__ == "__main__":
    command, folder, *rest = sys.argv[1:]
    result = identities(Path(folder), *rest) if command == "identities" else asyncio.run(call(Path(folder), *rest))
    print(json.dumps(result))
