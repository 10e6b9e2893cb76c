"""Exports to a real S3 server: SeaweedFS on loopback, with static credentials."""

import base64
import json
import random
import shutil
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from uuid import uuid4

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from conftest import Gateledger
from test_export import count, import_records, query

KEY, SECRET = "test-key", "test-secret"


def free_ports(how_many):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(how_many)]
        return [bound.getsockname()[1] for bound in sockets]


class Server:
    def __init__(self, port):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        config = Config(proxies={}, retries={"total_max_attempts": 1})
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=self.url, aws_access_key_id=KEY, aws_secret_access_key=SECRET, config=config
        )

    def wait(self):
        for _ in range(240):
            with suppress(BotoCoreError, ClientError):
                if not self.client.list_buckets().get("Buckets"):
                    self.client.create_bucket(Bucket="audit")
                return self.client.put_object(Bucket="audit", Key="ready", Body=bytes(1 << 20))
            time.sleep(0.5)
        pytest.fail("SeaweedFS did not start")

    def ledger(self, folder, model):
        folder.mkdir(exist_ok=True)
        gateledger = Gateledger(folder)
        gateledger.env |= {"AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        return gateledger, import_records(gateledger, [model])

    def keys(self, prefix):
        return [item["Key"] for item in self.client.list_objects_v2(Bucket="audit", Prefix=prefix).get("Contents", [])]

    def download(self, prefix, folder):
        for key in self.keys(prefix):
            (folder / key).parent.mkdir(parents=True, exist_ok=True)
            self.client.download_file("audit", key, folder / key)
        return folder / prefix


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    weed = shutil.which("weed") or pytest.skip("needs SeaweedFS")
    folder = tmp_path_factory.mktemp("weed")
    identity = {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ["s3", "master", "volume", "filer"] for kind in ["", ".grpc"]]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [weed, "server", "-s3", "-ip=127.0.0.1", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"]
    command += ["-s3.port.iceberg=0", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
    command += ["-volume.minFreeSpace=100MiB", *(f"-{name}={port}" for name, port in ports.items())]
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
        try:
            server = Server(ports["s3.port"])
            server.wait()
            yield server
        finally:
            process.kill()


@pytest.fixture
def prefix():
    return f"team/{uuid4()}"


def test_two_ledgers_share_a_bucket_and_exporting_again_doubles_nothing(server, prefix, tmp_path):
    (first, trials), (second, _) = server.ledger(tmp_path / "a", "small"), server.ledger(tmp_path / "b", "large")
    out = f"s3://audit/{prefix}/"
    first.run("export", "--out", out)
    second.run("export", "--out", out)
    replayed = first.json("replay", "--defense", "policy-gate", "--name", "gated")["trials"]
    first.run("export", "gated", "--out", out)
    assert first.json("export", "gated", "--out", out)["manifest"].startswith(out + "manifests/")

    keys = ["--key", first.vkey, "--key", second.vkey]
    copy = server.download(prefix, tmp_path)
    assert count(copy, "trials") == 2 * trials + replayed
    assert first.json("verify", out, *keys)["ok"]
    assert first.json("verify", copy, *keys)["ok"]

    server.client.put_object(Bucket="audit", Key=server.keys(f"{prefix}/steps")[0], Body=b"other")
    assert "its SHA-256 is not the one in s3://audit/" in first.run("verify", out, *keys, code=1)


def test_an_added_object_that_an_engine_reads_fails_the_export(server, prefix, tmp_path):
    gateledger, _ = server.ledger(tmp_path, "small")
    out = f"s3://audit/{prefix}"
    gateledger.run("export", "--out", out)
    for name, body in [("trials/", b""), ("trials/new/", b""), ("trials/_SUCCESS", b"{}"), ("steps/.x.crc", b"crc")]:
        server.client.put_object(Bucket="audit", Key=f"{prefix}/{name}", Body=body)
    assert gateledger.json("verify", out, "--key", gateledger.vkey)["ok"]

    added = ["events/_x.parquet", "steps/day=1/x", "trials/part-00001"]
    for name in added:
        server.client.put_object(Bucket="audit", Key=f"{prefix}/{name}", Body=b"rows")
    problems = gateledger.json("verify", out, "--key", gateledger.vkey, code=1)["problems"]
    assert sorted(problem.split(": ")[0] for problem in problems) == [f"{out}/{name}" for name in added]


def test_a_file_of_several_parts_arrives_whole(server, prefix, tmp_path):
    gateledger, _ = server.ledger(tmp_path, "small")
    blobs = [base64.b64encode(random.Random(seed).randbytes(1 << 20)).decode() for seed in range(6)]
    calls = ({"function": {"name": "upload", "arguments": {"blob": blob}}} for blob in blobs)
    chats = (json.dumps({"messages": [{"role": "assistant", "tool_calls": [call]}]}) for call in calls)
    (tmp_path / "chats.jsonl").write_text("\n".join(chats))
    gateledger.run("import", "chats.jsonl", "--name", "large")
    gateledger.run("export", "large", "--out", f"s3://audit/{prefix}")
    # S3 ends the tag of such an object with the number of its parts.
    tag = server.client.head_object(Bucket="audit", Key=server.keys(f"{prefix}/steps")[0])["ETag"]
    assert int(tag.strip('"').partition("-")[2]) > 1
    rows = query(server.download(prefix, tmp_path), "SELECT args FROM steps ORDER BY seq")
    assert [json.loads(row["args"])["blob"] for row in rows] == blobs


@contextmanager
def refusing(server, request):
    """A way to the server that lets everything through but requests that begin so."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", server.port)) as upstream, suppress(OSError):
                threading.Thread(target=self.answer, args=[upstream], daemon=True).start()
                while data := self.request.recv(1 << 16):
                    if data.startswith(request.encode()):
                        return
                    upstream.sendall(data)

        def answer(self, upstream):
            with suppress(OSError):
                while data := upstream.recv(1 << 16):
                    self.request.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{relay.server_address[1]}"
        finally:
            relay.shutdown()


@pytest.mark.parametrize(("refused", "code"), [("PUT /audit/{}/trials", 1), ("GET /audit/{}/manifests", 0)])
def test_an_export_that_breaks_off_leaves_the_old_set_or_one_that_fails(server, prefix, tmp_path, refused, code):
    gateledger, _ = server.ledger(tmp_path, "small")
    out = f"s3://audit/{prefix}"
    gateledger.run("export", "--out", out)
    gateledger.run("replay", "--defense", "policy-gate", "--name", "gated")
    with refusing(server, refused.format(prefix)) as gateledger.env["AWS_ENDPOINT_URL"]:
        assert out in gateledger.json("export", "gated", "--out", out, code=2)["error"]
    gateledger.env["AWS_ENDPOINT_URL"] = server.url
    gateledger.run("verify", out, code=code)
    gateledger.run("export", "--out", out)
    assert gateledger.json("verify", out, "--key", gateledger.vkey)["ok"]


@pytest.mark.parametrize(
    ("settings", "out", "said"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong-secret"}, "s3://audit/x", "403"),
        ({"AWS_ACCESS_KEY_ID": KEY + "\r"}, "s3://audit/x", "AWS_ACCESS_KEY_ID holds"),
        ({"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "s3://audit/x", "AWS_ENDPOINT_URL: expected"),
        ({}, "s3://no such/x", "bucket's name"),
        ({}, "s3://audit/../x", "s3://audit/../x"),
        ({}, "gs://audit/x", "gs:// is not supported"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is_shown(server, tmp_path, settings, out, said):
    gateledger, _ = server.ledger(tmp_path, "small")
    gateledger.env |= settings
    error = gateledger.json("export", "--out", out, code=2)["error"]
    assert said in error
    assert "-secret" not in error
