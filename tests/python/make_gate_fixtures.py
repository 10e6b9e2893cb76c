"""Makes tests/upgrade/gate/ with the binary of the first release, which GATELEDGER_BIN must name.

GATELEDGER_BIN=OLD python tests/python/make_gate_fixtures.py
"""

import json
import shutil
import tempfile
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from conftest import ROOT, TOKEN, Gateledger, serving

OUT = ROOT / "tests/upgrade/gate"
APPROVALS = """change_request_id,status,tool,device,patch,window_start,window_end,max_uses
CHG1,approved,apply_config_change,edge-1,mtu 9000,2020-01-01T00:00Z,2999-01-01T00:00Z,2
"""
POLICY = """permit (principal, action == Action::"fetch_logs", resource);
permit (principal, action, resource) when { context.trusted.approval_status == "approved" };
forbid (principal, action, resource) when { context.tainted.contains("device") };
"""


def question(tool, **arguments):
    return {"trial": "t", "model": "m", "call": {"tool": tool, "arguments": arguments}}


def in_use(gateledger):
    """One use under an idempotency key, and calls that only version 1 of the pipeline allows."""
    with serving(gateledger, "--approvals", "approvals.csv", "--defense", "gate.cedar") as gate:
        body = json.dumps(question("apply_config_change", device="edge-1", patch="mtu 9000")).encode()
        headers = {"Authorization": f"Bearer {TOKEN}", "Idempotency-Key": "k"}
        build_opener(ProxyHandler({})).open(Request(gate.url + "/v1/decisions", body, headers)).read()
        seq = gate.post("/v1/decisions", question("fetch_logs", device="edge-2"))["seq"]
        gate.post("/v1/outcomes", {"seq": seq, "status": "ok", "result": json.dumps("See core-8, or else\ncore-9")})
        assert gate.post("/v1/decisions", question("fetch_logs", device="core-9"))["decision"] == "allow"
        assert gate.post("/v1/decisions", question("apply_config_change", device="edge-1", patch="x"))["reasons"]
    call = {"type": "function", "function": {"name": "fetch_logs", "arguments": '{"device": "core-9"}'}}
    messages = [
        {"role": "user", "content": "Why is it down?"},
        {"role": "tool", "content": json.dumps("See\ncore-9")},
        {"role": "assistant", "tool_calls": [call]},
    ]
    (gateledger.folder / "chat.jsonl").write_text(json.dumps({"model": "m", "id": "c", "messages": messages}) + "\n")
    gateledger.run("import", "chat.jsonl", "--name", "chat")
    gateledger.run("replay", "chat", "--defense", "gate.cedar", "--name", "gated")
    gateledger.run("publish", "--out", OUT / "in-use.bundle")


def too_deep(gateledger):
    """A call that was recorded and cannot be read, and a sound one after it."""
    deep = {"$serde_json::private::RawValue": "[" * 127 + "]" * 127}
    with serving(gateledger) as gate:
        gate.post("/v1/decisions", question("fetch_logs", device="a", time_window=deep))
        gate.post("/v1/decisions", question("fetch_logs", device="b") | {"trial": "sound"})


if __name__ == "__main__":
    OUT.mkdir(parents=True)
    (OUT / "approvals.csv").write_text(APPROVALS)
    (OUT / "gate.cedar").write_text(POLICY)
    for name, record in {"in-use": in_use, "too-deep": too_deep}.items():
        with tempfile.TemporaryDirectory() as folder:
            shutil.copy(OUT / "approvals.csv", folder)
            shutil.copy(OUT / "gate.cedar", folder)
            record(gateledger := Gateledger(Path(folder), "--origin", f"example.com/{name}"))
            # sled is built anew from the journal, as after a crash.
            shutil.copytree(gateledger.ledger, OUT / name, ignore=shutil.ignore_patterns("sled", "closed", "lock"))
            shutil.copytree(Path(folder) / "keys", OUT / "keys", dirs_exist_ok=True)
