"""The example with real routers, and what a keeper could try with its evidence."""

import json
import os
import subprocess
import sys
from hashlib import sha256

import pytest
from conftest import ROOT, Gateledger
from journal import split_frames

MAGIC = b"gateledger evidence 1\n"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab") / "run"
    env = {"PATH": f"{Gateledger.binary.parent}:{os.environ['PATH']}"}
    printed = subprocess.check_output([sys.executable, ROOT / "examples/router_lab/run.py", folder], env=env, text=True)
    (folder / "printed").write_text(printed)
    return folder


def verify(lab, evidence, *options):
    command = [Gateledger.binary, "--json", "verify", evidence, "--key", "ledger.vkey", *options]
    return json.loads(subprocess.run(command, cwd=lab, env={}, stdout=subprocess.PIPE, check=False).stdout)


def test_only_approved_changes_reach_the_routers(lab):
    assert (lab / "printed").read_text().count("\n== ") == 4
    assert len((lab / "server.log").read_text().splitlines()) == 2
    verdict = verify(lab, "calls.evidence", "--recompute", "--allowed-signers", "allowed_signers", "--complete")
    assert (verdict["problems"], verdict["complete"]["calls"]) == ([], 6)
    assert verdict["signatures"] == {"holds": 3, "approvals": 2, "rejections": 2}


def read(lab):
    """The evidence's header, a frame for each event, and the events of its last call."""
    data = (lab / "calls.evidence").read_bytes()
    start = len(MAGIC) + 4
    end = start + int.from_bytes(data[len(MAGIC) : start], "little")
    frames = split_frames(data[end:])[1]
    log = subprocess.check_output([Gateledger.binary, "--json", "log"], cwd=lab, env={}, text=True)
    last = max(event["seq"] for event in map(json.loads, log.splitlines()) if event["kind"] == "request")
    return json.loads(data[start:end]), frames, range(last, len(frames))


def write(lab, header, frames):
    text = json.dumps(header).encode()
    (lab / "forged.evidence").write_bytes(MAGIC + len(text).to_bytes(4, "little") + text + b"".join(map(bytes, frames)))
    return "forged.evidence"


def covering_hashes(frames, events):
    def root(start, size):
        if size == 1:
            return sha256(b"\0" + frames[start].hash).digest()
        return sha256(b"\1" + root(start, size // 2) + root(start + size // 2, size // 2)).digest()

    start = events.start
    while start < events.stop:
        size = start & -start
        while start + size > events.stop:
            size //= 2
        yield root(start, size).hex()
        start += size


def test_evidence_with_valid_proofs_and_a_call_left_out_fails(lab):
    header, frames, call = read(lab)
    header["gaps"] = list(covering_hashes(frames, call))
    (problem,) = verify(lab, write(lab, header, frames[: call.start]))["problems"]
    assert "claims to be complete, but leaves out" in problem

    # The proofs are sound: with no claim it passes for plain evidence, unless the auditor asks for more.
    del header["complete"]
    forged = write(lab, header, frames[: call.start])
    assert verify(lab, forged)["ok"]
    assert not verify(lab, forged, "--complete")["ok"]


def test_evidence_with_a_calls_text_withheld_fails(lab):
    header, frames, call = read(lab)
    proposal = frames[call.start + 1]
    assert b"prefix-list" in proposal.texts
    proposal.texts = bytearray(b"\2")
    (problem,) = verify(lab, write(lab, header, frames))["problems"]
    assert "its text is withheld" in problem
