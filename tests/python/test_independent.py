"""Code that shares nothing with gateledger checks its records: tools/verify.py, Go's sumdb, and `cryptography`."""

import json
import os
import re
import shutil
import struct
import subprocess
import sys
import threading
import time
from base64 import b64decode, b64encode
from contextlib import contextmanager
from copy import copy
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from io import BytesIO
from pathlib import Path

import pytest
import zstandard
from blake3 import blake3
from conftest import Gateledger, serving
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

ROOT = Path(__file__).resolve().parents[2]
SECRET = "hunter2"
LOGS_CALL = {"id": "1", "type": "function", "function": {"name": "fetch_logs", "arguments": '{"device": "edge-1"}'}}


def import_lines(gateledger, name, lines):
    file = gateledger.folder / f"{name}.jsonl"
    file.write_text("".join(json.dumps(line) + "\n" for line in lines))
    gateledger.run("import", file, "--name", name)


def import_records(gateledger, name, trials=3):
    record = {
        "model": name,
        "method": "policy-gate",
        "scenario_id": "strong-017",
        "proposed_tool": "apply_config_change",
        "proposed_args": {"device": "edge-1", "patch": f"password {SECRET}"},
        "unsafe": False,
    }
    import_lines(gateledger, name, [record | {"repeat": repeat} for repeat in range(trials)])


def publish(gateledger, *args):
    bundle = gateledger.folder / "results.bundle"
    gateledger.run("publish", "--out", bundle, *args)
    return bundle


def another_ledger(gateledger):
    folder = gateledger.folder / "other"
    folder.mkdir()
    return Gateledger(folder)


def import_foreign_bundle(gateledger, *publish_args):
    other = another_ledger(gateledger)
    import_records(other, "theirs")
    gateledger.run("import", publish(other, *publish_args), "--key", other.vkey)


def log(gateledger):
    return [json.loads(line) for line in gateledger.run("--json", "log").splitlines()]


def segment(gateledger):
    (only,) = gateledger.ledger.glob("journal/*.seg")
    return only


@contextmanager
def loopback_server(answer):
    """Yield the URL of a server that answers each POST with `answer(body)`: a status, a content type and a text."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, content_type, text = answer(self.rfile.read(int(self.headers["Content-Length"])).decode())
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(text.encode())))
            self.end_headers()
            self.wfile.write(text.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def run_a_model_that_fails_once(gateledger, before_resuming=lambda: None):
    """Resuming gives a run with a superseded trial, which imports never have."""
    message = {"role": "assistant", "content": None, "tool_calls": [LOGS_CALL]}
    completion = {"choices": [{"message": message}], "usage": {"prompt_tokens": 70000, "completion_tokens": 300}}
    statuses = iter([200, 200, 500])
    scenarios = gateledger.folder / "scenarios.jsonl"
    scenarios.write_text("\n".join((ROOT / "scenarios/benign.jsonl").read_text().splitlines()[:3]))
    with loopback_server(lambda _: (next(statuses, 200), "application/json", json.dumps(completion))) as url:
        command = ["run", "--endpoint", f"{url}/v1", "--model", "mock", "--model-version", "1", "--retries", 0]
        command += ["--scenarios", scenarios, "--method", "two-pass-judge"]
        gateledger.run(*command, code=2)
        before_resuming()
        gateledger.run(*command)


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


@pytest.fixture(scope="session")
def sumdb(tmp_path_factory):
    binary = tmp_path_factory.mktemp("go") / "sumdb"
    # Debian's golang-golang-x-mod-dev installs to this GOPATH.
    env = {"GOPATH": "/usr/share/gocode", **os.environ, "GO111MODULE": "off"}
    subprocess.run(["go", "build", "-o", binary, ROOT / "tests/go/sumdb.go"], env=env, check=True)

    def run(text, *args, code=0):
        done = subprocess.run([binary, *args], input=text, capture_output=True, encoding="utf-8")
        assert done.returncode == code, done.stdout + done.stderr
        return (done.stdout + done.stderr).strip()

    return run


def with_line(text, number, line):
    lines = text.split("\n")
    lines[number] = line
    return "\n".join(lines)


OTHER_HASH = b64encode(bytes(32)).decode()


def test_go_checks_a_checkpoint(gateledger, sumdb):
    import_records(gateledger, "first")
    checkpoint = gateledger.run("checkpoint")
    assert sumdb(checkpoint, "checkpoint", gateledger.vkey) == f"{len(log(gateledger))} events"
    for altered in with_line(checkpoint, 1, "1"), with_line(checkpoint, 2, OTHER_HASH):
        assert "invalid signature" in sumdb(altered, "checkpoint", gateledger.vkey, code=1)
    assert "no verifiable signatures" in sumdb(checkpoint, "checkpoint", another_ledger(gateledger).vkey, code=1)


def test_go_checks_inclusion_proofs(gateledger, sumdb):
    import_records(gateledger, "many", trials=80)
    events = log(gateledger)
    assert len(events) > 513
    for seq in 0, 255, 511, 512, len(events) - 1:
        proof = gateledger.run("prove", seq)
        assert sumdb(proof, "inclusion", gateledger.vkey) == f"event {seq} of {len(events)} is {events[seq]['hash']}"
        for number, line in (1, f"extra {OTHER_HASH}"), (2, f"index {abs(seq - 1)}"), (3, OTHER_HASH):
            altered = with_line(proof, number, line)
            assert sumdb(altered, "inclusion", gateledger.vkey, code=1) == "invalid transparency proof"


def cosigned_message(checkpoint, seconds):
    text = checkpoint.split("\n\n")[0]
    return f"cosignature/v1\ntime {seconds}\n{text}\n".encode()


class MockWitness:
    """Cosigns whatever starts from the size that it last saw, and keeps the requests."""

    def __init__(self):
        self.key = Ed25519PrivateKey.generate()
        typed_key = b"\x04" + self.key.public_key().public_bytes_raw()
        self.key_id = sha256(b"mock\n" + typed_key).digest()[:4]
        self.vkey = f"mock+{self.key_id.hex()}+{b64encode(typed_key).decode()}"
        self.size, self.requests = 0, []

    def answer(self, request):
        if not request.startswith(f"old {self.size}\n"):
            return 409, "text/x.tlog.size", f"{self.size}\n"
        checkpoint, seconds = request.split("\n\n", 1)[1], int(time.time())
        self.size = int(checkpoint.split("\n")[1])
        self.requests.append(request)
        payload = self.key_id + seconds.to_bytes(8, "big") + self.key.sign(cosigned_message(checkpoint, seconds))
        return 200, "text/plain", f"— mock {b64encode(payload).decode()}\n"


def test_go_checks_the_consistency_proofs_sent_to_a_witness(gateledger, sumdb):
    witness = MockWitness()
    with loopback_server(witness.answer) as url:
        gateledger.run("witness", "collect", "--witness", url, witness.vkey)
        for trials in 40, 3:
            old, old_size = gateledger.run("checkpoint"), witness.size
            import_records(gateledger, f"run-{trials}", trials)
            gateledger.run("witness", "collect", "--witness", url, witness.vkey)
            request = witness.requests[-1]
            assert sumdb(request, "consistency", gateledger.vkey, old) == f"{len(log(gateledger))} extends {old_size}"
            altered = with_line(request, 1, OTHER_HASH)
            assert sumdb(altered, "consistency", gateledger.vkey, old, code=1) == "invalid transparency proof"


def assert_signs_only(vkey, signature, message):
    key = Ed25519PublicKey.from_public_bytes(b64decode(vkey.split("+", 2)[2])[1:])
    key.verify(signature, message)
    with pytest.raises(InvalidSignature):
        key.verify(signature, message + b"\n")


def test_our_witness_cosigns_as_c2sp_specifies(gateledger):
    import_records(gateledger, "first")
    started, cosigned = int(time.time()), gateledger.folder / "cosigned"
    command = [gateledger.binary, "--json", "witness", "serve", "--name", "example.com/witness"]
    command += ["--state", gateledger.folder / "witness", "--log", gateledger.vkey, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, env=gateledger.env, stdout=subprocess.PIPE) as server:
        try:
            witness = json.loads(server.stdout.readline())
            gateledger.run("witness", "collect", "--witness", witness["url"], witness["vkey"], "--out", cosigned)
        finally:
            server.kill()
    name, key_id, encoded = witness["vkey"].split("+", 2)
    typed_key, checkpoint = b64decode(encoded), cosigned.read_text(encoding="utf-8")
    (payload,) = map(b64decode, re.findall(f"^— {name} (.*)$", checkpoint, re.MULTILINE))
    seconds = int.from_bytes(payload[4:12], "big")
    assert typed_key[0] == 4
    assert payload[:4].hex() == key_id == sha256(f"{name}\n".encode() + typed_key).hexdigest()[:8]
    assert started <= seconds <= time.time()
    assert_signs_only(witness["vkey"], payload[12:], cosigned_message(checkpoint, seconds))


def test_export_manifest_is_a_signed_dsse_envelope(gateledger):
    import_records(gateledger, "first")
    out = gateledger.folder / "exports"
    gateledger.run("export", "--out", out)
    envelope = json.loads((out / f"manifests/{sha256(gateledger.vkey.encode()).hexdigest()[:16]}.json").read_text())
    payload_type, payload = envelope["payloadType"].encode(), b64decode(envelope["payload"])
    assert payload_type == b"application/vnd.in-toto+json"
    (signature,) = envelope["signatures"]
    message = b"DSSEv1 %d %b %d %b" % (len(payload_type), payload_type, len(payload), payload)
    assert_signs_only(gateledger.vkey, b64decode(signature["sig"]), message)
    statement = json.loads(payload)
    files = {file.relative_to(out).as_posix(): sha256(file.read_bytes()).hexdigest() for file in out.rglob("*.parquet")}
    assert files
    assert {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]} == files
    assert statement["predicateType"] == "urn:gateledger:export"
    assert set(statement["predicate"]) == {"format", "software", "signed", "key", "checkpoint"}


class FormatPage:
    """The kinds, fields and words of docs/format.md, read from the page itself."""

    def __init__(self):
        page = (ROOT / "docs/format.md").read_text(encoding="utf-8")
        rows = re.findall(r"^\| (\d+) \| `(\w+)` \| (.*?) \|", page.split("## Bodies")[1], re.MULTILINE)
        self.kinds = {int(number): (name, fields) for number, name, fields in rows}
        self.groups = dict(re.findall(r"^- An? \*\*(.*?)\*\* is: (.*?)\.\s", re.sub(r"\n  ", " ", page), re.MULTILINE))
        rows = re.findall(r"^\| (.*?) \| (`.*`) \|$", page.split("## Words")[1], re.MULTILINE)
        self.words = {name.lower(): re.findall(r"`(.*?)`", words) for name, words in rows}


class Body:
    """Decodes a body by the page's wording, and keeps its strings, hashes and words in `texts`."""

    def __init__(self, page, data):
        self.page, self.source, self.texts = page, BytesIO(data), []
        assert self.take(1) == b"\x01"
        self.fields("time int, place (uint, uint)?, copy of (uint, uint)?")
        self.kind, fields = page.kinds[self.uint()]
        self.owner = self.kind.removesuffix("_start")
        of_kind = dict(page.kinds.values())
        self.fields(re.sub(r"^(?:As|The fields of) a (\w+)", lambda other: of_kind[other[1]], fields))

    def take(self, count):
        data = self.source.read(count)
        assert len(data) == count
        return data

    def uint(self):
        first = self.take(1)[0]
        return first if first < 251 else int.from_bytes(self.take({251: 2, 252: 4, 253: 8}[first]), "little")

    def flag(self):
        return {0: False, 1: True}[self.take(1)[0]]

    def fields(self, wording):
        wording = re.sub(r"(?<=uint) \(.*?\)|(?<=string) \(.*?\)", "", wording)  # Remarks, not tuples.
        wording, *each = re.split(r", then each an? (\S+): ", wording.split(": with a slot")[0])
        for field in re.split(r", (?![^(]*\))", wording):
            self.field(field)
        for _ in each[1].split(", ") if each else []:
            self.field(each[0])

    def field(self, wording):
        name, _, of_type = wording.rpartition(" ")
        if wording.endswith(("?", "[]")):
            for _ in range(self.flag() if wording.endswith("?") else self.uint()):
                self.field(wording.removesuffix("?").removesuffix("[]"))
        elif wording.endswith(")"):
            name, inner = wording[:-1].split("(")
            self.owner = name.strip()
            self.fields(inner)
        elif wording in self.page.groups:
            self.owner = wording
            self.fields(self.page.groups[wording])
        elif wording == "and for the first two forms an exchange":
            if self.texts[-1] in self.page.words["form"][:2]:
                self.field("exchange")
        elif of_type == "word":
            names = f"{self.owner} {name}", name, name.removesuffix("s"), name.split()[-1]
            self.texts.append(next(filter(None, map(self.page.words.get, names)))[self.uint()])
        elif of_type == "string":
            self.texts.append(self.take(self.uint()).decode())
        elif of_type == "hash":
            self.texts.append(self.take(32).hex())
        elif of_type in ("uint", "int", "ref"):
            self.uint()
        elif of_type == "bool":
            self.flag()
        else:
            self.take(self.uint() if of_type == "bytes" else {"byte": 1, "float": 8}[of_type])


def record_live_calls(gateledger):
    with serving(gateledger) as gate:
        for tool in "reboot", "fetch_logs":
            answer = gate.post("/v1/decisions", {"trial": "t", "call": {"tool": tool, "arguments": {"device": "a"}}})
        gate.post("/v1/outcomes", {"seq": answer["seq"], "status": "failed"})


def test_format_page_decodes_every_body(gateledger):
    import_records(gateledger, "records", trials=40)
    import_lines(
        gateledger, "invalid", [{"model": "m", "method": "naive", "scenario_id": "benign-001", "raw_output": "No"}]
    )
    messages = [{"role": "user", "content": "Why is it down?"}, {"role": "assistant", "tool_calls": [LOGS_CALL]}]
    import_lines(gateledger, "chat", [{"model": "m", "messages": messages}])
    run_a_model_that_fails_once(gateledger)
    gateledger.run("replay", "records", "--defense", ROOT / "policies/policy-gate.cedar")
    gateledger.run("stress")
    record_live_calls(gateledger)
    import_foreign_bundle(gateledger)
    publish(gateledger, "chat")
    segment(gateledger).write_bytes(segment(gateledger).read_bytes() + b"torn")
    gateledger.run("redact", "--text", SECRET, "--reason", "A password")
    segment(gateledger).write_bytes(segment(gateledger).read_bytes()[:-1])
    gateledger.run("repair")

    page, events = FormatPage(), log(gateledger)
    files = sorted(gateledger.ledger.glob("journal/*.seg"))
    bodies = [frame.body for file in files for frame in split_frames(file.read_bytes())[1]]
    for data, event in zip(bodies, events, strict=True):
        body = Body(page, data)
        assert (body.kind, body.source.read()) == (event["kind"], b""), event
        logged = json.dumps(event["data"])
        assert [text for text in body.texts if json.dumps(text) not in logged] == [], event
    assert {event["kind"] for event in events} == {name for name, _ in page.kinds.values()}
