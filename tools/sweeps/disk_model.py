"""What a traced process left in the page cache, and what of that a power cut must keep.

Only fsync and fdatasync make anything durable: a file's bytes, or a folder's own entries.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from .strace import Call

SECTOR_BYTES = 512


@dataclass
class File:
    cached: bytes = b""
    durable: bytes = b""

    def write(self, offset: int, data: bytes) -> None:
        self.cached = self.cached[:offset].ljust(offset, b"\0") + data + self.cached[offset + len(data) :]

    def sync(self) -> None:
        self.durable = self.cached

    def after_power_cut(self, random: Random, is_sled_db: bool) -> bytes:
        if self.cached == self.durable:
            return self.durable
        if is_sled_db:
            return random.choice((self._cut, self._scrambled, self._partly_written))(random)
        if random.random() < 0.5:
            return self.durable
        if self.cached.startswith(self.durable):
            return self.cached[: random.randint(len(self.durable), len(self.cached))]
        return self.cached

    def _used_bytes(self) -> int:
        return len(self.cached.rstrip(b"\0"))

    def _cut(self, random: Random) -> bytes:
        return self.cached[: random.randint(0, self._used_bytes())]

    def _scrambled(self, random: Random) -> bytes:
        data = bytearray(self.cached)
        for _ in range(random.randint(1, 8)):
            offset = random.randint(0, self._used_bytes()) // SECTOR_BYTES * SECTOR_BYTES
            data[offset : offset + SECTOR_BYTES] = random.randbytes(SECTOR_BYTES)
        return bytes(data)

    def _partly_written(self, random: Random) -> bytes:
        versions = (self.cached, self.durable.ljust(len(self.cached), b"\0"))
        sectors = range(0, len(self.cached), SECTOR_BYTES)
        return b"".join(random.choice(versions)[offset : offset + SECTOR_BYTES] for offset in sectors)


@dataclass
class Folder:
    durable: dict[str, File | Folder] = field(default_factory=dict)
    # Each change happens whole or not at all. `None` removes a name.
    unsynced: list[dict[str, File | Folder | None]] = field(default_factory=list)

    @staticmethod
    def read(path: Path) -> Folder:
        def node(entry: Path) -> File | Folder:
            return Folder.read(entry) if entry.is_dir() else File(data := entry.read_bytes(), data)

        return Folder({entry.name: node(entry) for entry in sorted(path.iterdir())})

    @property
    def cached(self) -> dict[str, File | Folder]:
        return self._with(self.unsynced)

    def _with(self, changes: list[dict[str, File | Folder | None]]) -> dict[str, File | Folder]:
        entries: dict[str, File | Folder | None] = dict(self.durable)
        for change in changes:
            entries.update(change)
        return {name: node for name, node in entries.items() if node is not None}

    def sync(self) -> None:
        self.durable, self.unsynced = self.cached, []

    def cached_contents(self) -> dict[str, bytes]:
        files = {}
        for name, node in self.cached.items():
            if isinstance(node, File):
                files[name] = node.cached
            else:
                files.update({f"{name}/{inner}": data for inner, data in node.cached_contents().items()})
        return files

    def write_after_power_cut(self, path: Path, random: Random) -> None:
        path.mkdir()
        kept_share = random.choice((0, 0, 0.5))
        for name, node in self._with([change for change in self.unsynced if random.random() < kept_share]).items():
            if isinstance(node, File):
                (path / name).write_bytes(node.after_power_cut(random, is_sled_db=name == "db"))
            else:
                node.write_after_power_cut(path / name, random)


class Disk:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = Folder.read(path)

    def apply(self, call: Call) -> None:
        if not call.is_within(self.path) or not call.result[:1].isdigit():
            return
        path = call.paths[0]
        match call.name:
            case "openat":
                if "O_CREAT" in call.arguments and path.name not in self._parent(path).cached:
                    self._parent(path).unsynced.append({path.name: File()})
                if "O_TRUNC" in call.arguments:
                    self._file(path).cached = b""
            case "write" if path.name == "last-frame":
                self._file(path).write(0, _data(call))
            case "write":
                # To any other file, the binary only appends. The sweep compares the outcome with the real files.
                self._file(path).cached += _data(call)
            case "pwrite64":
                self._file(path).write(_last_number(call), _data(call))
            case "ftruncate":
                file, length = self._file(path), _last_number(call)
                file.cached = file.cached[:length].ljust(length, b"\0")
            case "fsync" | "fdatasync":
                self._node(path).sync()
            case "mkdir" | "mkdirat":
                self._parent(path).unsynced.append({path.name: Folder()})
            case "unlink" | "unlinkat" | "rmdir":
                self._parent(path).unsynced.append({path.name: None})
            case "rename" | "renameat" | "renameat2":
                self._rename(path, call.paths[1])

    def _rename(self, old: Path, new: Path) -> None:
        node = self._node(old)
        if old.parent == new.parent:
            self._parent(old).unsynced.append({old.name: None, new.name: node})
        else:
            self._parent(old).unsynced.append({old.name: None})
            self._parent(new).unsynced.append({new.name: node})

    def _node(self, path: Path) -> File | Folder:
        return self.root if path == self.path else self._parent(path).cached[path.name]

    def _parent(self, path: Path) -> Folder:
        folder = self._node(path.parent)
        assert isinstance(folder, Folder)
        return folder

    def _file(self, path: Path) -> File:
        file = self._node(path)
        assert isinstance(file, File)
        return file


def _data(call: Call) -> bytes:
    quoted = call.arguments[call.arguments.index('"') + 1 : call.arguments.rindex('"')]
    return quoted.encode().decode("unicode_escape").encode("latin-1")[: int(call.result)]


def _last_number(call: Call) -> int:
    return int(call.arguments.rpartition(", ")[2])
