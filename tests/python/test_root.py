"""What takes root to set up: a ledger that belongs to another user, and a small disk."""

import json
import os
import random
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest
from conftest import Gate, Gateledger, serving

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

USER, GROUP = 4321, 8765
SEGMENT = "journal/00000000000000000000.seg"


def record_calls(gate, count, task_bytes):
    """Their tasks do not compress below half, so that a few fill a segment."""
    noise = random.Random(1)
    for _ in range(count):
        call = {"tool": "fetch_logs", "arguments": {"device": "edge-1"}}
        task = "hunter2 " + noise.randbytes(task_bytes // 2).hex()
        gate.post("/v1/decisions", {"trial": os.urandom(8).hex(), "task": task, "call": call})


def everything_in(folder):
    return [folder, *folder.rglob("*")]


def test_root_leaves_every_file_to_the_ledgers_user(gateledger):
    ledger = gateledger.ledger
    for path in everything_in(ledger):
        os.chown(path, USER, GROUP)
        path.chmod(0o750 if path.is_dir() else 0o640)

    def require_unchanged():
        for path in everything_in(ledger):
            found = path.stat()
            expected = USER, GROUP, 0o750 if path.is_dir() else 0o640
            assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == expected, path

    with serving(gateledger) as gate:
        record_calls(gate, 20, 900_000)
        gate.fetch("/v1/checkpoint")
    assert list(ledger.glob("journal/*.idx"))
    require_unchanged()

    gateledger.run("redact", "--text", "hunter2", "--reason", "A password")
    require_unchanged()

    (ledger / SEGMENT).write_bytes((ledger / SEGMENT).read_bytes()[:-9])
    (ledger / "lock").unlink()
    gateledger.run("repair")
    require_unchanged()

    shutil.rmtree(ledger / "sled")
    gateledger.run("repair")
    assert list(ledger.glob("set-aside/*"))
    require_unchanged()


def test_root_gives_away_nothing_that_a_link_in_the_ledger_points_to(gateledger):
    outside = gateledger.folder / "outside"
    outside.write_text("root's own")
    for path in everything_in(gateledger.ledger):
        os.chown(path, USER, GROUP)
    (gateledger.ledger / "closed.partial").symlink_to(outside)
    (gateledger.ledger / "sled/other").symlink_to(outside)
    gateledger.run("repair")
    assert (outside.stat().st_uid, outside.read_text()) == (0, "root's own")


@pytest.fixture
def on_small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], check=False).returncode:
        pytest.skip("needs a tmpfs")
    try:
        yield Gateledger(disk)
    finally:
        subprocess.run(["umount", disk], check=True)


def free_bytes(gateledger):
    return shutil.disk_usage(gateledger.folder).free


def fill_disk(gateledger, leaving):
    filler = gateledger.folder / "filler"
    filler.unlink(missing_ok=True)
    filler.write_bytes(bytes(free_bytes(gateledger) - leaving))
    return filler


@contextmanager
def killed_at_the_end(gateledger):
    command = [gateledger.binary, "--json", "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=gateledger.env, stdout=subprocess.PIPE) as server:
        try:
            yield Gate(json.loads(server.stdout.readline())["url"])
        finally:
            server.send_signal(signal.SIGKILL)


def crash_after_calls(gateledger, count):
    with killed_at_the_end(gateledger) as gate:
        record_calls(gate, count, 900_000)
        gate.fetch("/v1/checkpoint")


def count_decisions(gateledger):
    return gateledger.run("log").count(" decision ")


@pytest.mark.parametrize("sled_can_be_opened", [True, False])
def test_a_killed_gate_starts_with_less_room_than_sled_takes(on_small_disk, sled_can_be_opened):
    crash_after_calls(on_small_disk, 24)
    if not sled_can_be_opened:
        (on_small_disk.ledger / "sled/conf").write_text("junk, and long enough to have a checksum")
    sled_bytes = (on_small_disk.ledger / "sled/db").stat().st_blocks * 512
    fill_disk(on_small_disk, leaving=sled_bytes // 2)

    with serving(on_small_disk) as gate:
        record_calls(gate, 1, 100)
    assert count_decisions(on_small_disk) == 25
    assert on_small_disk.json("verify")["sled_checked"]


def test_sled_is_not_given_up_for_room_while_the_journal_needs_it(on_small_disk):
    crash_after_calls(on_small_disk, 24)
    with (on_small_disk.ledger / SEGMENT).open("r+b") as segment:
        segment.seek(1_000_000)
        segment.write(b"damage")
    filler = fill_disk(on_small_disk, leaving=4 << 20)

    on_small_disk.run("serve", "--listen", "127.0.0.1:0", code=1)
    filler.unlink()
    on_small_disk.run("repair")
    assert count_decisions(on_small_disk) == 24


@pytest.mark.parametrize("room", [0, 8 << 10, 1 << 20, 5 << 20])
def test_a_full_disk_is_exit_2_and_is_left_no_fuller(on_small_disk, room):
    crash_after_calls(on_small_disk, 16)
    shutil.rmtree(on_small_disk.ledger / "sled")
    filler = fill_disk(on_small_disk, leaving=room)

    for command in ["serve --listen 127.0.0.1:0", "redact --text hunter2 --reason test", "repair"]:
        on_small_disk.run(*command.split(), code=2)
        assert free_bytes(on_small_disk) == room
    filler.unlink()
    on_small_disk.run("repair")
    assert count_decisions(on_small_disk) == 16
