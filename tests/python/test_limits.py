"""Input past a limit is refused by name, also by a process that has little memory."""

import json
import resource
import struct
import subprocess
import zipfile

import pytest
import zstandard
from blake3 import blake3
from histories import import_records, publish

MEMORY_CAP = 1 << 30
MIB = 1 << 20


def capped(gateledger, *args):
    done = subprocess.run(
        [gateledger.binary, *map(str, args)],
        env=gateledger.env,
        cwd=gateledger.folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP)),
    )
    return done.returncode, done.stdout + done.stderr


def sparse_file(path):
    with path.open("wb") as file:
        file.write(b"model,method,scenario_id\n")
        file.truncate(1 << 36)


def zip_bomb(path):
    archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("header.json", "w") as member:
        member.writelines(b" " * MIB for _ in range(300))


def deep_json(path):
    path.write_text('{"messages": ' + "[" * 100_000 + "]" * 100_000 + "}")


@pytest.mark.parametrize(
    ("name", "write", "said"),
    [("a.csv", sparse_file, "512 MiB"), ("a.eval", zip_bomb, "256 MiB"), ("a.jsonl", deep_json, "recursion limit")],
)
def test_import_refuses(gateledger, name, write, said):
    write(gateledger.folder / name)
    code, output = capped(gateledger, "import", name)
    assert (code, said in output, name in output) == (2, True, True), output


def test_a_reply_of_endless_brackets_is_an_invalid_trial(gateledger):
    record = {"model": "m", "method": "naive", "scenario_id": "weak-001", "raw_output": '{"tool": [' * 200_000}
    (gateledger.folder / "a.jsonl").write_text(json.dumps(record))
    assert capped(gateledger, "import", "a.jsonl")[0] == 0
    assert gateledger.json("show", "weak-001")["score"]["status"] == "invalid"


@pytest.mark.parametrize(("stated", "said"), [(4095 * MIB, "limit of 128 MiB"), (100, "does not unpack")])
def test_a_frame_is_never_unpacked_past_its_limit_or_its_stated_size(gateledger, stated, said):
    import_records(gateledger, "records")
    bundle = publish(gateledger)
    packer = zstandard.ZstdCompressor(level=1).compressobj()
    bomb = b"".join(packer.compress(bytes(MIB)) for _ in range(2048)) + packer.flush()
    frame = struct.pack("<4sQ5I32s", b"GLF1", 0, 1, stated, len(bomb), 0, 0, b"") + bomb + bytes(16)
    data = bundle.read_bytes()
    bundle.write_bytes(data[: data.index(b"GLF1")] + frame + blake3(frame).digest()[:16])
    code, output = capped(gateledger, "verify", bundle)
    assert (code, said in output) == (1, True), output


def test_ordinary_work_fits_under_the_same_cap(gateledger):
    import_records(gateledger, "records")
    for command in ["replay --defense policy-gate", "verify --recompute", "export"]:
        code, output = capped(gateledger, *command.split())
        assert code == 0, output
