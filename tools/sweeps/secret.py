"""Searching a ledger's files for a text, without the binary's help."""

import contextlib
import re
from pathlib import Path

import zstandard

from .ledger import contents

SECRET = "hunter2-q7x9v4k1z8w3"
ZSTD_MAGIC = re.compile(re.escape(b"\x28\xb5\x2f\xfd"))
FEED_BYTES = 512


def files_with_secret(folder: Path) -> list[str]:
    files = contents(folder).items()
    return [name for name, data in files if not name.startswith("set-aside/") and _holds(data, SECRET.encode())]


def _holds(data: bytes, wanted: bytes) -> bool:
    return wanted in data or any(wanted in _unpack(data, magic.start()) for magic in ZSTD_MAGIC.finditer(data))


def _unpack(data: bytes, start: int) -> bytes:
    """As much of a zstd frame as can be read, since a broken one may leak too."""
    unpacker, unpacked = zstandard.ZstdDecompressor().decompressobj(), bytearray()
    with contextlib.suppress(zstandard.ZstdError):
        for offset in range(start, len(data), FEED_BYTES):
            unpacked += unpacker.decompress(data[offset : offset + FEED_BYTES])
            if unpacker.eof:
                break
    return bytes(unpacked)
