#!/usr/bin/env python3
"""Check a gateledger ledger folder or bundle, by docs/format.md alone.

Usage: verify.py VKEY PATH
Needs: pip install blake3 cryptography zstandard

This shows that the key signed these events and texts. It does not recompute scores, check
cosignatures, or notice a rollback to an older checkpoint.
"""

import io
import json
import struct
import sys
from base64 import b64decode
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from blake3 import blake3
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from zstandard import ZstdDecompressor, ZstdError

RUN_END, REDACTION, PUBLICATION, BUNDLE_IMPORT = 3, 15, 16, 17
PRESENT, REDACTED, WITHHELD = 0, 1, 2
HEADER = struct.Struct("<4sQ5I32s")


class Refused(Exception):
    """A check failed."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Refused(problem)


@contextmanager
def at(place: str) -> Iterator[None]:
    """Name the place of a failed check or of malformed input."""
    try:
        yield
    except InvalidSignature:
        raise Refused(f"{place}: the signature is wrong") from None
    except (Refused, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, ZstdError) as error:
        raise Refused(f"{place}: {error}") from None


class Reader(io.BytesIO):
    def take(self, count: int) -> bytes:
        require(count <= self.left(), "cut short")
        return self.read(count)

    def left(self) -> int:
        return len(self.getbuffer()) - self.tell()

    def fixed(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def uint(self) -> int:
        first = self.fixed(1)
        return first if first < 251 else self.fixed(2 << (first - 251))

    def optional_pair(self) -> tuple[int, int] | None:
        return (self.uint(), self.uint()) if self.fixed(1) else None


class Event(NamedTuple):
    previous: bytes
    hash: bytes
    tags: list[int]
    place: tuple[int, int] | None
    copy_of: tuple[int, int] | None
    kind: int
    fields: bytes


def read_checkpoint(note: str, vkey: str) -> tuple[int, bytes]:
    """The size and the root, if `vkey` signed them."""
    with at("verifier key"):
        require(vkey.count("+") >= 2, "not NAME+ID+BASE64")
        name, stated_id, encoded = vkey.split("+", 2)
        key = b64decode(encoded, validate=True)
        key_id = sha256(name.encode() + b"\n" + key).digest()[:4]
        require(key[:1] == b"\x01" and key_id.hex() == stated_id, "wrong type or id")
    with at("checkpoint"):
        text, lines = note.split("\n\n")
        named = [b64decode(line.split(" ")[2]) for line in lines.split("\n") if line.startswith(f"— {name} ")]
        signatures = [signature[4:] for signature in named if signature[:4] == key_id]
        require(signatures, "not signed by this key")
        for signature in signatures:
            Ed25519PublicKey.from_public_bytes(key[1:]).verify(signature, f"{text}\n".encode())
        origin, size, root = text.split("\n")
        require(origin == name, "names another ledger")
        return int(size), b64decode(root)


def unpack(packed: bytes, length: int) -> Reader:
    require(length <= 128 << 20, "longer than 128 MiB")
    data = ZstdDecompressor().stream_reader(packed).read(length + 1) if packed else b""
    require(len(data) == length, "unpacks to the wrong length")
    return Reader(data)


def read_text(texts: Reader, commitment: bytes) -> int:
    tag = texts.fixed(1)
    require(tag <= WITHHELD, "unknown text tag")
    if tag == PRESENT:
        salt, text = texts.take(16), texts.take(texts.fixed(4))
        require(blake3(salt + text).digest() == commitment, "a text does not match its commitment")
    return tag


def read_frame(source: Reader, events: dict[int, Event]) -> None:
    """Add the next frame's events to `events`."""
    header = source.take(HEADER.size)
    magic, first, count, entries_size, entries_packed, texts_size, texts_packed, previous = HEADER.unpack(header)
    require(magic == b"GLF1" and count, "not a frame")
    rest = source.take(entries_packed + texts_packed + 16)
    require(blake3(header + rest).digest()[:16] == source.take(16), "the checksum is wrong")
    require(first > next(reversed(events), -1), "out of order")
    entries, texts = unpack(rest[:entries_packed], entries_size), unpack(rest[entries_packed:-16], texts_size)
    for seq in range(first, first + count):
        with at(f"event {seq}"):
            entry = Reader(entries.take(entries.fixed(4)))
            chained = blake3(previous + seq.to_bytes(8, "little") + entry.getvalue()).digest()
            tags = [read_text(texts, entry.take(32)) for _ in range(entry.fixed(1))]
            require(entry.fixed(1) == 1, "unknown event version")
            entry.uint()  # The time is only the writer's word.
            place, copy_of = entry.optional_pair(), entry.optional_pair()
            events[seq] = Event(previous, chained, tags, place, copy_of, entry.uint(), entry.read())
            previous = chained
    require(not entries.left() and not texts.left(), "bytes are left over")


def read_bundle(data: bytes) -> tuple[str, list[bytes], dict[int, Event]]:
    """The checkpoint, the hashes of the gaps, and the events."""
    source, events = Reader(data), dict[int, Event]()
    with at("bundle header"):
        require(source.read(20) == b"gateledger bundle 1\n", "not a bundle")
        header = json.loads(source.take(source.fixed(4)))
        note, gaps = header["checkpoint"], [bytes.fromhex(gap) for gap in header["gaps"]]
        require(all(len(gap) == 32 for gap in gaps), "a gap is not a hash")
    while source.left():
        with at(f"frame at byte {source.tell()}"):
            read_frame(source, events)
    return note, gaps, events


def check_chain_and_tree(events: dict[int, Event], gaps: list[bytes], size: int, root: bytes) -> None:
    require(0 in events and events[0].previous == bytes(32), "event 0: missing, or not the chain's start")
    for seq, event in events.items():
        require(seq < size, f"event {seq}: not signed")
        require(seq - 1 not in events or event.previous == events[seq - 1].hash, f"event {seq}: the chain breaks")
    held, unused = sorted(events), gaps[::-1]

    def subtree(start: int, end: int) -> bytes:
        width = end - start
        # A complete subtree with none of our events in it is the next gap.
        if width & (width - 1) == 0 and bisect_left(held, start) == bisect_left(held, end):
            require(unused, f"event {start}: missing")
            return unused.pop()
        if width == 1:
            return sha256(b"\x00" + events[start].hash).digest()
        split = start + (1 << ((width - 1).bit_length() - 1))
        return sha256(b"\x01" + subtree(start, split) + subtree(split, end)).digest()

    require(subtree(0, size) == root and not unused, "checkpoint: the events do not give its root")


def check_runs(events: dict[int, Event]) -> Counter[int]:
    """How many events each run has."""
    lengths = Counter[int]()
    for seq, event in events.items():
        if event.place:
            with at(f"event {seq}"):
                run, index = event.place
                require(index == lengths[run], f"run {run} lacks its event of index {lengths[run]}")
                lengths[run] += 1
                require(event.kind != RUN_END or Reader(event.fields).uint() == index, f"miscounts run {run}")
    return lengths


def check_absent_texts(events: dict[int, Event]) -> None:
    """No signature covers a tag, so in a ledger a signed event must account for each absent text."""
    redacted, withheld = set[tuple[int, int | None]](), set[tuple[tuple[int, int] | None, int]]()
    for seq, event in events.items():
        with at(f"event {seq}"):
            fields = Reader(event.fields)
            if event.kind == REDACTION:
                for _ in range(fields.uint()):
                    first, end = fields.uint(), fields.uint()
                    named = fields.fixed(1) if fields.fixed(1) else None
                    redacted |= {(n, named) for n in range(first, min(end, seq) if named is None else first + 1)}
            elif event.kind == BUNDLE_IMPORT:
                fields.take(fields.uint() + 32)  # The key and the SHA-256 come before the skeleton.
                for n, original in read_bundle(fields.take(fields.uint()))[2].items():
                    withheld |= {((seq, n), slot) for slot, tag in enumerate(original.tags) if tag == WITHHELD}
    for seq, event in events.items():
        for slot, tag in enumerate(event.tags):
            with at(f"event {seq}, text {slot}"):
                require(tag != REDACTED or {(seq, slot), (seq, None)} & redacted, "no redaction names it")
                require(tag != WITHHELD or (event.copy_of, slot) in withheld, "no imported bundle withheld it")


def verify_ledger(vkey: str, folder: Path) -> str:
    with at("checkpoint"):
        note = (folder / "checkpoint").read_bytes().decode()
    size, root = read_checkpoint(note, vkey)
    events, unsigned_bytes = dict[int, Event](), 0
    for segment in sorted(folder.glob("journal/*.seg")):
        source = Reader(segment.read_bytes())
        while source.left() and size - 1 not in events:
            with at(f"{segment.name}, frame at byte {source.tell()}"):
                read_frame(source, events)
        unsigned_bytes += source.left()
    events = {seq: event for seq, event in events.items() if seq < size}
    check_chain_and_tree(events, [], size, root)
    check_runs(events)
    check_absent_texts(events)
    return summary(events, size) + (f"; {unsigned_bytes} unsigned bytes not checked" if unsigned_bytes else "")


def verify_bundle(vkey: str, file: Path) -> str:
    note, gaps, events = read_bundle(file.read_bytes())
    size, root = read_checkpoint(note, vkey)
    check_chain_and_tree(events, gaps, size, root)
    require(size - 1 in events and events[size - 1].kind == PUBLICATION, f"event {size - 1}: not a publication")
    # Anyone can swap a frame for its hashes, so a valid root does not show that the runs are whole.
    fields = Reader(events[size - 1].fields)
    runs, lengths = [fields.uint() for _ in range(fields.uint())], check_runs(events)
    claim = json.loads(fields.take(fields.uint()))
    absent = sum(tag != PRESENT for event in events.values() for tag in event.tags)
    require(absent == claim["withheld_texts"], "texts were taken out after it was published")
    for run, claimed in zip(runs, claim["run_events"], strict=True):
        require(lengths[run] == claimed, f"run {run}: its end is missing")
    return summary(events, size)


def summary(events: dict[int, Event], size: int) -> str:
    tags = Counter(tag for event in events.values() for tag in event.tags)
    texts = f"{tags[PRESENT]} texts, {tags[REDACTED]} redacted, {tags[WITHHELD]} withheld"
    return f"OK: {len(events)} of {size} signed events; {texts}"


if __name__ == "__main__":
    if len(sys.argv) != 3:
        print(__doc__, file=sys.stderr)
        sys.exit(2)
    path = Path(sys.argv[2])
    try:
        with at(str(path)):
            print((verify_ledger if path.is_dir() else verify_bundle)(sys.argv[1].strip(), path))
    except Refused as refusal:
        sys.exit(f"FAILED: {refusal}")
