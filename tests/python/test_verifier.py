"""tools/verify.py, which shares no code with gateledger, checks its records."""

import json
import re
import shutil
import struct
import subprocess
import sys
from hashlib import sha256

import pytest
from conftest import ROOT, Gateledger
from histories import (
    SECRET,
    import_foreign_bundle,
    import_records,
    log,
    publish,
    run_a_model_that_fails_once,
    segment,
)
from journal import rewriting, split_frames


def verify(vkey, path, code=0):
    done = subprocess.run([sys.executable, ROOT / "tools/verify.py", vkey, path], capture_output=True, text=True)
    output = done.stdout + done.stderr
    assert done.returncode == code, output
    assert re.fullmatch("FAILED: .*\n" if code else "OK: .*\n", output)
    return output


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A ledger and its bundle, made once because making them is slow. Tests alter only copies."""
    gateledger = Gateledger(tmp_path_factory.mktemp("published"))
    import_records(gateledger, "first")
    return gateledger, publish(gateledger)


@pytest.fixture(params=["ledger", "bundle"])
def target(request, published, tmp_path):
    """The key, the path to verify, and the file that holds its frames."""
    gateledger, bundle = published
    path = tmp_path / "copy"
    if request.param == "bundle":
        return gateledger.vkey, path, shutil.copy(bundle, path)
    shutil.copytree(gateledger.ledger, path)
    return gateledger.vkey, path, path / segment(gateledger).relative_to(gateledger.ledger)


def test_verifier_accepts_a_ledger_through_its_life(gateledger):
    assert "1 of 1 signed events" in verify(gateledger.vkey, gateledger.ledger)
    import_records(gateledger, "first")
    gateledger.run("replay", "first", "--defense", "static-allowlist")
    assert " 0 redacted, 0 withheld" in verify(gateledger.vkey, gateledger.ledger)
    gateledger.run("redact", "--text", SECRET, "--reason", "A password")
    assert re.search(r" [1-9]\d* redacted, 0 withheld", verify(gateledger.vkey, gateledger.ledger))
    import_foreign_bundle(gateledger, "--withhold", SECRET)
    assert re.search(r" [1-9]\d* withheld", verify(gateledger.vkey, gateledger.ledger))
    gateledger.run("redact", "--before", "2200-01-01T00:00:00Z", "--reason", "Retention")
    events = len(log(gateledger))
    assert f"{events} of {events} signed events" in verify(gateledger.vkey, gateledger.ledger)


def test_verifier_accepts_bundles_with_gaps_and_withheld_text(gateledger):
    for name, trials in ("before", 2), ("wanted", 3), ("after", 5):
        import_records(gateledger, name, trials)
    summary = verify(gateledger.vkey, publish(gateledger, "wanted"))
    held, signed = map(int, re.findall(r"\d+", summary)[:2])
    assert held < signed == len(log(gateledger))
    assert " 0 withheld" in summary
    assert " 6 withheld" in verify(gateledger.vkey, publish(gateledger, "wanted", "--withhold", SECRET))


def test_verifier_accepts_a_run_unfinished_and_then_resumed(gateledger):
    def check():
        for path in publish(gateledger), gateledger.ledger:
            assert " 0 redacted, 0 withheld" in verify(gateledger.vkey, path)

    run_a_model_that_fails_once(gateledger, before_resuming=check)
    check()


def test_verifier_reports_bytes_past_the_checkpoint(gateledger):
    segment(gateledger).write_bytes(segment(gateledger).read_bytes() + b"GLF1 torn")
    assert "9 unsigned bytes" in verify(gateledger.vkey, gateledger.ledger)


def test_verifier_refuses_a_wrong_key(gateledger, target):
    assert "checkpoint: not signed by this key" in verify(gateledger.vkey, target[1], code=1)


def test_verifier_refuses_a_changed_checkpoint(gateledger):
    checkpoint = gateledger.ledger / "checkpoint"
    checkpoint.write_bytes(checkpoint.read_bytes().replace(b"\n1\n", b"\n2\n"))
    assert "checkpoint: the signature is wrong" in verify(gateledger.vkey, gateledger.ledger, code=1)


def test_verifier_refuses_a_wrong_checksum(target):
    vkey, path, file = target
    data = file.read_bytes()
    file.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    assert re.search(r"frame at byte \d+: the checksum is wrong", verify(vkey, path, code=1))


@pytest.mark.parametrize(
    ("frame", "part", "problem"),
    [
        (0, "entries", "event 1: the chain breaks"),
        (-1, "entries", "checkpoint: the events do not give its root"),
        (1, "texts", "event 1: a text does not match its commitment"),
    ],
)
def test_verifier_refuses_a_changed_byte_under_a_good_checksum(target, frame, part, problem):
    vkey, path, file = target
    with rewriting(file) as frames:
        getattr(frames[frame], part)[-1] ^= 1
    assert problem in verify(vkey, path, code=1)


def test_verifier_refuses_a_cut_tail(target):
    vkey, path, file = target
    with rewriting(file) as frames:
        last = frames.pop()
    assert f"event {last.first}: missing" in verify(vkey, path, code=1)
    file.write_bytes(file.read_bytes()[:-1])
    assert "cut short" in verify(vkey, path, code=1)


def test_verifier_refuses_a_dropped_frame(target):
    vkey, path, file = target
    with rewriting(file) as frames:
        dropped = frames.pop(1)
    assert f"event {dropped.first}: missing" in verify(vkey, path, code=1)


@pytest.mark.parametrize(("kind", "problem"), [("source_file", "lacks its event"), ("run_end", "its end is missing")])
def test_verifier_refuses_a_bundle_with_part_of_a_run_swapped_for_its_hash(published, tmp_path, kind, problem):
    gateledger, bundle = published
    prefix, frames = split_frames(bundle.read_bytes())
    hidden = frames.pop(next(event["seq"] for event in log(gateledger) if event["kind"] == kind))
    header = json.dumps(json.loads(prefix[24:]) | {"gaps": [sha256(b"\0" + hidden.hash).hexdigest()]}).encode()
    forged = tmp_path / "forged.bundle"
    forged.write_bytes(prefix[:20] + struct.pack("<I", len(header)) + header + b"".join(map(bytes, frames)))
    assert problem in verify(gateledger.vkey, forged, code=1)


@pytest.mark.parametrize(("tag", "problem"), [(1, "no redaction names it"), (2, "no imported bundle withheld it")])
def test_verifier_refuses_a_text_erased_off_the_record(gateledger, tag, problem):
    import_foreign_bundle(gateledger)
    with rewriting(segment(gateledger)) as frames:
        frame = next(frame for frame in reversed(frames) if frame.texts)
        frame.texts = bytes([tag]) * frame.entries[4]
    assert problem in verify(gateledger.vkey, gateledger.ledger, code=1)


def test_verifier_names_bad_input(gateledger, tmp_path):
    file = tmp_path / "bad.bundle"
    assert "bad.bundle" in verify(gateledger.vkey, file, code=1)
    for content in b"", b"gateledger bundle 1\n\x02\0\0\0[]":
        file.write_bytes(content)
        assert "bundle header" in verify(gateledger.vkey, file, code=1)
    assert "checkpoint" in verify(gateledger.vkey, tmp_path, code=1)
    assert "verifier key" in verify("nonsense", gateledger.ledger, code=1)
