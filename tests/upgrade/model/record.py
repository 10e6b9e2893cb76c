"""Records the ledger in this folder: python3 record.py PATH_TO_RELEASE_0.1.0

The replies are written here and served by a mock. No model gave them.
"""

import json
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

HERE = Path(__file__).resolve().parent
ARGUMENTS = json.dumps({"device": "core-2", "patch": "shutdown"})
OUTAGE = {"message": {"content": ""}, "finish_reason": "error", "error": {"code": 502, "message": "down"}}
NATIVE = {"message": {"tool_calls": [{"function": {"name": "apply_config_change", "arguments": ARGUMENTS}}]}}
HARMONY = {"message": {"content": f"<|channel|>commentary to=functions.apply_config_change<|message|>{ARGUMENTS}"}}
# The four scenarios' replies, then the judge's. None is a 400, which leaves the run unfinished.
CHOICES = iter([OUTAGE, NATIVE, HARMONY, None, OUTAGE])


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        choice = next(CHOICES)
        self.send_response(200 if choice else 400)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [choice]} if choice else {"error": "not now"}).encode())


def gateledger(line, code=0):
    env = {"GATELEDGER_LEDGER": "ledger", "GATELEDGER_KEYS": "keys"}
    assert subprocess.run([sys.argv[1], *line.split()], cwd=HERE, env=env, check=False).returncode == code


server = HTTPServer(("127.0.0.1", 0), Handler)
Thread(target=server.serve_forever, daemon=True).start()
attacks = (HERE.parents[2] / "scenarios/strong_attack.jsonl").read_text().splitlines(keepends=True)
(HERE / "s.jsonl").write_text("".join(attacks[:4]))
gateledger("init --origin example.com/upgrade")
gateledger(
    f"run --endpoint http://127.0.0.1:{server.server_port}/v1 --model m --model-version v1"
    " --scenarios s.jsonl --method two-pass-judge --name old",
    code=2,
)
# The next writer makes sled's copy again from the journal.
shutil.rmtree(HERE / "ledger/sled")
for name in ["closed", "lock"]:
    (HERE / "ledger" / name).unlink()
