"""Two FRR routers in network namespaces, which exchange one route over BGP. It needs root."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROUTE = "203.0.113.0/24"
CONFIG = """hostname {name}
router bgp 6500{own}
 no bgp ebgp-requires-policy
 no bgp network import-check
 neighbor 192.0.2.{other} remote-as 6500{other}
 neighbor 192.0.2.{other} timers connect 1
"""


@dataclass(frozen=True)
class Router:
    namespace: str
    # It has the daemons' sockets.
    folder: Path

    def has_route(self) -> bool:
        """Asks the kernel, and not the router."""
        return ROUTE in output("ip", "-n", self.namespace, "route")

    def config(self) -> str:
        return output("vtysh", "--vty_socket", self.folder, "-c", "show running-config")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def wait_until(what: str, is_so: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not is_so():
        if time.monotonic() > deadline:
            raise TimeoutError(f"after a minute, still not so: {what}")
        time.sleep(0.1)


@contextmanager
def lab() -> Iterator[dict[str, Router]]:
    """`edge-2` announces the route to `edge-1`."""
    with ExitStack() as stack:
        routers = {}
        for name in "edge-1", "edge-2":
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            routers[name] = Router(f"gateledger-{os.getpid()}-{name}", folder)
            output("ip", "netns", "add", routers[name].namespace)
            stack.callback(output, "ip", "netns", "delete", routers[name].namespace)
        first, second = (router.namespace for router in routers.values())
        output("ip", "link", "add", "eth1", "netns", first, "type", "veth", "peer", "eth1", "netns", second)

        for own, (name, router) in enumerate(routers.items(), 1):
            output("ip", "-n", router.namespace, "address", "add", f"192.0.2.{own}/30", "dev", "eth1")
            output("ip", "-n", router.namespace, "link", "set", "eth1", "up")
            announcement = f" network {ROUTE}\n" if name == "edge-2" else ""
            (router.folder / "bgpd.conf").write_text(CONFIG.format(name=name, own=own, other=3 - own) + announcement)
            (router.folder / "zebra.conf").write_text(f"hostname {name}\n")
            shutil.chown(router.folder, "frr", "frr")
            for daemon in "zebra", "bgpd":
                stack.callback(stop, start(daemon, router))
        wait_until("edge-1 has the route", routers["edge-1"].has_route)
        yield routers


def start(daemon: str, router: Router) -> int:
    """Gives its process id."""
    folder = router.folder
    files = ["-f", f"{folder}/{daemon}.conf", "-i", f"{folder}/{daemon}.pid", "-z", f"{folder}/zserv"]
    command = ["ip", "netns", "exec", router.namespace, f"/usr/lib/frr/{daemon}", "-d", "-P", "0", *files]
    subprocess.run([*command, "--vty_socket", folder], check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    return int((folder / f"{daemon}.pid").read_text())


def stop(process: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(process, signal.SIGKILL)
