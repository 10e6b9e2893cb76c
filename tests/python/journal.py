"""Taking a journal's frames apart and putting them together, from docs/format.md alone."""

import struct
from contextlib import contextmanager
from copy import copy
from io import BytesIO

import zstandard
from blake3 import blake3


class Frame:
    """An unpacked frame. `bytes` packs it with a good checksum, as a forger would."""

    def __init__(self, source):
        _, self.first, self.count, _, entries, _, texts, self.previous = struct.unpack("<4sQ5I32s", source.read(64))
        self.entries, self.texts = (
            bytearray(zstandard.ZstdDecompressor().decompressobj().decompress(source.read(size)))
            for size in (entries, texts)
        )
        self.mac = source.read(32)[:16]

    def __bytes__(self):
        entries, texts = zstandard.compress(self.entries), zstandard.compress(self.texts) if self.texts else b""
        sizes = len(self.entries), len(entries), len(self.texts), len(texts)
        frame = struct.pack("<4sQ5I32s", b"GLF1", self.first, self.count, *sizes, self.previous)
        frame += entries + texts + self.mac
        return frame + blake3(frame).digest()[:16]

    def one_for_each_event(self):
        entries, texts, previous = BytesIO(self.entries), BytesIO(self.texts), self.previous
        for seq in range(self.first, self.first + self.count):
            frame, length = copy(self), entries.read(4)
            entry = entries.read(int.from_bytes(length, "little"))
            frame.first, frame.count, frame.previous = seq, 1, previous
            frame.entries, frame.texts = bytearray(length + entry), bytearray()
            for _ in range(entry[0]):
                frame.texts += (tag := texts.read(1))
                if tag == b"\0":
                    salt_and_length = texts.read(20)
                    frame.texts += salt_and_length + texts.read(int.from_bytes(salt_and_length[16:], "little"))
            frame.body = entry[1 + 32 * entry[0] :]
            frame.hash = previous = blake3(previous + seq.to_bytes(8, "little") + entry).digest()
            yield frame


def split_frames(data):
    """What comes before the first frame, and a frame for each event, so that a test can alter any one."""
    source = BytesIO(data)
    prefix = b"" if data.startswith(b"GLF1") else source.read(24 + int.from_bytes(data[20:24], "little"))
    frames = []
    while source.tell() < len(data):
        frames += Frame(source).one_for_each_event()
    return prefix, frames


@contextmanager
def rewriting(file):
    prefix, frames = split_frames(file.read_bytes())
    yield frames
    file.write_bytes(prefix + b"".join(map(bytes, frames)))
