"""Running the tests' MCP servers, and the proxy, over Streamable HTTP."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path


def run(server):
    """For a server's script: over HTTP if `upstream` has started it, and else over standard input."""
    if "LISTEN_ON" not in os.environ:
        return server.run()
    import uvicorn

    app = server.streamable_http_app(**json.loads(os.environ["APP_OPTIONS"]))
    listener = socket.socket(fileno=int(os.environ["LISTEN_ON"]))
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run(sockets=[listener])


@contextmanager
def upstream(gateledger, script, **options):
    """Yields the server's address and its process. It logs to `router.log`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        command = [sys.executable, Path(__file__).with_name(script), "router.log"]
        env = {"LISTEN_ON": str(listener.fileno()), "APP_OPTIONS": json.dumps(options)}
        server = subprocess.Popen(command, env=env, cwd=gateledger.folder, pass_fds=[listener.fileno()])
    with server:
        try:
            yield url, server
        finally:
            server.kill()


@contextmanager
def listening(gateledger, *arguments, env=None):
    """Yields the proxy's address. It must then stop cleanly."""
    command = [gateledger.binary, "--json", "mcp", "--listen", "127.0.0.1:0", *arguments]
    with subprocess.Popen(command, env=env or gateledger.env, cwd=gateledger.folder, stdout=subprocess.PIPE) as proxy:
        try:
            yield json.loads(proxy.stdout.readline())["url"]
        finally:
            proxy.terminate()
    assert proxy.returncode == 0
