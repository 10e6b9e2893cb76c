"""What takes root to set up: a ledger that belongs to another user, and a small disk."""

import os
import random
import shutil

import pytest
from conftest import serving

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
