"""Every command on a ledger that a later version has added an event to, made from docs/format.md alone."""

import struct
import subprocess
from base64 import b64decode, b64encode
from hashlib import sha256

import pytest
from blake3 import blake3
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from histories import import_records, segment
from journal import split_frames

# The version, the time, no place and no original; then the kind and its fields.
HEAD = bytes([1, 0, 0, 0])
LATER_KIND = HEAD + bytes([200]) + b"its fields"
DOCUMENT_OF_A_LATER_KIND = HEAD + bytes([1, 200, 1]) + b"n" + bytes(32)

READERS = ["runs", "log", "show 0", "report", "audit", "export", "diff first first", "replay --dry-run", "verify"]
WRITERS = [
    "replay",
    "publish --out b",
    "redact --text a --reason b",
    "repair",
    "serve --listen 127.0.0.1:0",
]


def tree_root(hashes):
    if len(hashes) == 1:
        return sha256(b"\0" + hashes[0]).digest()
    half = 1 << (len(hashes) - 1).bit_length() - 1
    return sha256(b"\1" + tree_root(hashes[:half]) + tree_root(hashes[half:])).digest()


def append_signed(gateledger, body):
    """Gives the new event's number."""
    name, key_id, _ = gateledger.vkey.split("+", 2)
    secret = (gateledger.folder / "keys" / f"{key_id}.key").read_text()
    seed = b64decode(secret.partition(f"+{key_id}+")[2])[1:]
    _, frames = split_frames(segment(gateledger).read_bytes())
    hashes = [frame.hash for frame in frames]

    frame, entry = frames[-1], b"\0" + body
    frame.first, frame.previous = len(hashes), hashes[-1]
    frame.entries, frame.texts = struct.pack("<I", len(entry)) + entry, b""
    hashes.append(blake3(frame.previous + struct.pack("<Q", frame.first) + entry).digest())
    mac_key = blake3(seed, derive_key_context="gateledger format 1 frame MAC").digest()
    frame.mac = blake3(hashes[-1], key=mac_key).digest()[:16]
    with segment(gateledger).open("ab") as journal:
        journal.write(bytes(frame))

    note = f"{name}\n{len(hashes)}\n{b64encode(tree_root(hashes)).decode()}\n"
    signature = bytes.fromhex(key_id) + Ed25519PrivateKey.from_private_bytes(seed).sign(note.encode())
    (gateledger.ledger / "checkpoint").write_text(f"{note}\n— {name} {b64encode(signature).decode()}\n")
    return frame.first


def files_of(gateledger):
    return {path: path.read_bytes() for path in gateledger.ledger.rglob("*") if path.is_file()}


@pytest.mark.parametrize("body", [LATER_KIND, DOCUMENT_OF_A_LATER_KIND], ids=["kind", "word"])
def test_every_command_asks_for_an_upgrade_and_changes_nothing(gateledger, body):
    import_records(gateledger, "first")
    seq = append_signed(gateledger, body)
    before = files_of(gateledger)
    for command in READERS + WRITERS:
        done = subprocess.run(
            [gateledger.binary, *command.split()],
            env=gateledger.env,
            cwd=gateledger.folder,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == 2, (command, done)
        assert f"event {seq}: " in done.stderr and "upgrade gateledger" in done.stderr, (command, done)
    assert files_of(gateledger) == before
