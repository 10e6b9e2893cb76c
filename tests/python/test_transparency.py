"""Go's sumdb and `cryptography` check our checkpoints, proofs, cosignatures and manifests."""

import json
import os
import re
import subprocess
import time
from base64 import b64decode, b64encode
from hashlib import sha256

import pytest
from conftest import ROOT
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from histories import (
    another_ledger,
    import_records,
    log,
    loopback_server,
)


@pytest.fixture(scope="session")
def sumdb(tmp_path_factory):
    binary = tmp_path_factory.mktemp("go") / "sumdb"
    # Debian's golang-golang-x-mod-dev installs to this GOPATH.
    env = {"GOPATH": "/usr/share/gocode", **os.environ, "GO111MODULE": "off"}
    subprocess.run(["go", "build", "-o", binary, ROOT / "tests/go/sumdb.go"], env=env, check=True)

    def run(text, *args, code=0):
        done = subprocess.run([binary, *args], input=text, capture_output=True, encoding="utf-8")
        assert done.returncode == code, done.stdout + done.stderr
        return (done.stdout + done.stderr).strip()

    return run


def with_line(text, number, line):
    lines = text.split("\n")
    lines[number] = line
    return "\n".join(lines)


OTHER_HASH = b64encode(bytes(32)).decode()


def test_go_checks_a_checkpoint(gateledger, sumdb):
    import_records(gateledger, "first")
    checkpoint = gateledger.run("checkpoint")
    assert sumdb(checkpoint, "checkpoint", gateledger.vkey) == f"{len(log(gateledger))} events"
    for altered in with_line(checkpoint, 1, "1"), with_line(checkpoint, 2, OTHER_HASH):
        assert "invalid signature" in sumdb(altered, "checkpoint", gateledger.vkey, code=1)
    assert "no verifiable signatures" in sumdb(checkpoint, "checkpoint", another_ledger(gateledger).vkey, code=1)


def test_go_checks_inclusion_proofs(gateledger, sumdb):
    import_records(gateledger, "many", trials=80)
    events = log(gateledger)
    assert len(events) > 513
    for seq in 0, 255, 511, 512, len(events) - 1:
        proof = gateledger.run("prove", seq)
        assert sumdb(proof, "inclusion", gateledger.vkey) == f"event {seq} of {len(events)} is {events[seq]['hash']}"
        for number, line in (1, f"extra {OTHER_HASH}"), (2, f"index {abs(seq - 1)}"), (3, OTHER_HASH):
            altered = with_line(proof, number, line)
            assert sumdb(altered, "inclusion", gateledger.vkey, code=1) == "invalid transparency proof"


def cosigned_message(checkpoint, seconds):
    text = checkpoint.split("\n\n")[0]
    return f"cosignature/v1\ntime {seconds}\n{text}\n".encode()


class MockWitness:
    """Cosigns whatever starts from the size that it last saw, and keeps the requests."""

    def __init__(self):
        self.key = Ed25519PrivateKey.generate()
        typed_key = b"\x04" + self.key.public_key().public_bytes_raw()
        self.key_id = sha256(b"mock\n" + typed_key).digest()[:4]
        self.vkey = f"mock+{self.key_id.hex()}+{b64encode(typed_key).decode()}"
        self.size, self.requests = 0, []

    def answer(self, request):
        if not request.startswith(f"old {self.size}\n"):
            return 409, "text/x.tlog.size", f"{self.size}\n"
        checkpoint, seconds = request.split("\n\n", 1)[1], int(time.time())
        self.size = int(checkpoint.split("\n")[1])
        self.requests.append(request)
        payload = self.key_id + seconds.to_bytes(8, "big") + self.key.sign(cosigned_message(checkpoint, seconds))
        return 200, "text/plain", f"— mock {b64encode(payload).decode()}\n"


def test_go_checks_the_consistency_proofs_sent_to_a_witness(gateledger, sumdb):
    witness = MockWitness()
    with loopback_server(witness.answer) as url:
        gateledger.run("witness", "collect", "--witness", url, witness.vkey)
        for trials in 40, 3:
            old, old_size = gateledger.run("checkpoint"), witness.size
            import_records(gateledger, f"run-{trials}", trials)
            gateledger.run("witness", "collect", "--witness", url, witness.vkey)
            request = witness.requests[-1]
            assert sumdb(request, "consistency", gateledger.vkey, old) == f"{len(log(gateledger))} extends {old_size}"
            altered = with_line(request, 1, OTHER_HASH)
            assert sumdb(altered, "consistency", gateledger.vkey, old, code=1) == "invalid transparency proof"


def assert_signs_only(vkey, signature, message):
    key = Ed25519PublicKey.from_public_bytes(b64decode(vkey.split("+", 2)[2])[1:])
    key.verify(signature, message)
    with pytest.raises(InvalidSignature):
        key.verify(signature, message + b"\n")


def test_our_witness_cosigns_as_c2sp_specifies(gateledger):
    import_records(gateledger, "first")
    started, cosigned = int(time.time()), gateledger.folder / "cosigned"
    command = [gateledger.binary, "--json", "witness", "serve", "--name", "example.com/witness"]
    command += ["--state", gateledger.folder / "witness", "--log", gateledger.vkey, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=gateledger.env, stdout=subprocess.PIPE) as server:
        try:
            witness = json.loads(server.stdout.readline())
            gateledger.run("witness", "collect", "--witness", witness["url"], witness["vkey"], "--out", cosigned)
        finally:
            server.kill()
    name, key_id, encoded = witness["vkey"].split("+", 2)
    typed_key, checkpoint = b64decode(encoded), cosigned.read_text(encoding="utf-8")
    (payload,) = map(b64decode, re.findall(f"^— {name} (.*)$", checkpoint, re.MULTILINE))
    seconds = int.from_bytes(payload[4:12], "big")
    assert typed_key[0] == 4
    assert payload[:4].hex() == key_id == sha256(f"{name}\n".encode() + typed_key).hexdigest()[:8]
    assert started <= seconds <= time.time()
    assert_signs_only(witness["vkey"], payload[12:], cosigned_message(checkpoint, seconds))


def test_export_manifest_is_a_signed_dsse_envelope(gateledger):
    import_records(gateledger, "first")
    out = gateledger.folder / "exports"
    gateledger.run("export", "--out", out)
    envelope = json.loads((out / f"manifests/{sha256(gateledger.vkey.encode()).hexdigest()[:16]}.json").read_text())
    payload_type, payload = envelope["payloadType"].encode(), b64decode(envelope["payload"])
    assert payload_type == b"application/vnd.in-toto+json"
    (signature,) = envelope["signatures"]
    message = b"DSSEv1 %d %b %d %b" % (len(payload_type), payload_type, len(payload), payload)
    assert_signs_only(gateledger.vkey, b64decode(signature["sig"]), message)
    statement = json.loads(payload)
    files = {file.relative_to(out).as_posix(): sha256(file.read_bytes()).hexdigest() for file in out.rglob("*.parquet")}
    assert files
    assert {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]} == files
    assert statement["predicateType"] == "urn:gateledger:export"
    assert set(statement["predicate"]) == {"format", "software", "signed", "key", "checkpoint"}
