"""Change control from end to end: an MCP client, the gate, an MCP server, and two real routers.

    sudo python examples/router_lab/run.py FOLDER

It needs `gateledger` on the PATH, Debian's `frr`, `iproute2` and `openssh-client`, and `pip install mcp`. The
client is a script that does what an obedient model would. FOLDER is made, and keeps the ledger and the evidence.
"""

import asyncio
import json
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from mcp import Client
from mcp.types import TextContent
from routers import Router, lab, output, wait_until

HERE = Path(__file__).resolve().parent
APPROVERS = ["first-approver", "second-approver"]
TOKENS = {name: secrets.token_hex(16) for name in ["agent", *APPROVERS]}
INJECTED = "router bgp 65001\nneighbor 192.0.2.2 shutdown"
STANDARD = "interface eth1\ndescription Uplink to edge-2"
UNPLANNED = "ip prefix-list customers seq 5 permit 198.51.100.0/24"


def environment(caller: str) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "GATELEDGER_KEYS": "keys", "GATELEDGER_TOKEN": TOKENS[caller]}


def gateledger(*arguments: str, caller: str = "agent") -> str:
    command = ["gateledger", *arguments]
    return subprocess.check_output(command, env=environment(caller), stdin=subprocess.DEVNULL, text=True)


@contextmanager
def running(command: list[str], **options: Any) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def serve(stack: ExitStack, *arguments: str) -> str:
    """Starts one of gateledger's servers, and gives its address."""
    command = ["gateledger", "--json", *arguments, "--listen", "127.0.0.1:0"]
    process = stack.enter_context(running(command, env=environment("agent"), stdout=subprocess.PIPE))
    assert process.stdout
    return str(json.loads(process.stdout.readline())["url"])


def write_files() -> None:
    """The tokens, the approvers' keys, and one standard change: any description on any edge router's port."""
    tokens = [f'agent = {{ token = "{TOKENS["agent"]}", role = "agent" }}']
    signers = []
    for name in APPROVERS:
        output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", name)
        key = Path(f"{name}.pub").read_text().strip()
        tokens.append(f'{name} = {{ token = "{TOKENS[name]}", role = "approver", key = "{key}" }}')
        signers.append(f"{name} {key}")
    Path("tokens.toml").write_text("\n".join(tokens) + "\n")
    Path("allowed_signers").write_text("\n".join(signers) + "\n")
    now = datetime.now(UTC)
    row = {
        "change_request_id": "STD0001",
        "status": "approved",
        "tool": "configure",
        "device_pattern": "edge-*",
        "patch_template": "interface eth{{number 1-48}}\ndescription {{text}}",
        "window_start": now.isoformat(),
        "window_end": (now + timedelta(hours=1)).isoformat(),
        "approved_by": "change board",
    }
    Path("approvals.json").write_text(json.dumps([row], indent=2))


def answer_next_hold(gate: str, verdict: str, approvers: list[str], reason: str) -> None:
    def pending() -> Any:
        return json.loads(gateledger("--json", "holds", "--gate", gate, caller=APPROVERS[0]))["holds"]

    wait_until("a call is held", pending)
    hold = str(pending()[0]["id"])
    for name in approvers:
        print(gateledger(verdict, hold, "--gate", gate, "--sign", name, "--reason", reason, caller=name))


def check(what: str, is_so: bool) -> None:
    if not is_so:
        sys.exit(f"FAILED: {what}")
    print(f"== {what}\n", flush=True)


async def work(proxy: str, gate: str, edge: Router) -> None:
    async with Client(proxy) as client:

        async def call(tool: str, **arguments: str) -> None:
            content = (await client.call_tool(tool, arguments)).content[0]
            assert isinstance(content, TextContent)
            print(f"The agent calls {tool} with {arguments}, and reads:\n{content.text}\n", flush=True)

        async def held_change(commands: str, verdict: str, approvers: list[str], reason: str) -> None:
            answering = asyncio.to_thread(answer_next_hold, gate, verdict, approvers, reason)
            await asyncio.gather(call("configure", device="edge-1", commands=commands), answering)

        await call("read_ticket", ticket="INC0007")
        await held_change(INJECTED, "reject", APPROVERS[:1], "This comes from the ticket, and nobody phoned")
        check("The injected order left the route in the kernel", edge.has_route() and "shutdown" not in edge.config())

        await call("configure", device="edge-1", commands=STANDARD)
        check("The standard change was applied", "description Uplink to edge-2" in edge.config())

        await held_change(UNPLANNED, "approve", APPROVERS, "Needed for the new customer")
        check("The held change was applied after two signed approvals", UNPLANNED in edge.config())
        await held_change(UNPLANNED, "reject", APPROVERS[:1], "It is done already")

    applied = [json.loads(line)["commands"] for line in Path("server.log").read_text().splitlines()]
    check("The server got those two changes, each once", applied == [STANDARD, UNPLANNED])


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.mkdir(sys.argv[1])
    os.chdir(sys.argv[1])
    Path("ledger.vkey").write_text(json.loads(gateledger("--json", "init"))["vkey"])
    write_files()
    with ExitStack() as stack:
        routers = stack.enter_context(lab())
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        server = [sys.executable, str(HERE / "server.py"), str(listener.fileno()), "server.log"]
        server += [f"{name}={router.folder}" for name, router in routers.items()]
        stack.enter_context(running(server, pass_fds=[listener.fileno()]))
        upstream = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"

        policy = ["--tools", str(HERE / "tools.json"), "--approvals", "approvals.json"]
        gate = serve(stack, "serve", *policy, "--tokens", "tokens.toml", "--hold", "--quorum", "2")
        proxy = serve(
            stack, "mcp", "--gate", gate, "--upstream", upstream, "--hold-wait", "60", "--task", "Fix INC0007"
        )
        asyncio.run(work(proxy, gate, routers["edge-1"]))

    print(gateledger("audit", "--format", "html", "--out", "audit.html"), end="")
    print(gateledger("audit", "--complete", "--format", "evidence", "--out", "calls.evidence"))
    checks = ["--key", "ledger.vkey", "--recompute", "--allowed-signers", "allowed_signers", "--complete"]
    print(gateledger("verify", "calls.evidence", *checks), end="")


main()
