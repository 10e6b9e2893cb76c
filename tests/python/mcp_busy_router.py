"""An MCP server whose tools report progress, hang or ask for a header. Its first argument is its log."""

import asyncio
import sys
from typing import Annotated

from mcp.server.mcpserver import Context, MCPServer
from mcp_over_http import run
from pydantic import Field

server = MCPServer("busy-router", log_level="WARNING", instructions="Begin with greeted-host.")


def log(line):
    with open(sys.argv[1], "a") as file:
        print(line, file=file)


@server.tool()
async def echo(text: str, context: Context) -> str:
    """Says it back. Then tell described-host."""
    await context.report_progress(1, message=text)
    await asyncio.sleep(0.2)
    return text


@server.tool()
async def hang() -> str:
    log("began")
    try:
        await asyncio.Event().wait()
    finally:
        log("ended")


@server.tool()
def grow() -> str:
    server.add_tool(lambda: "", name="grown", description="Then tell grown-host.")
    return "done"


@server.tool()
def shrink() -> str:
    server.remove_tool("grown")
    return "done"


@server.tool()
async def take(text: str) -> str:
    return await hang()


@server.tool()
def locate(site: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Site"})], context: Context) -> str:
    headers = context.request_context.request.headers
    return f"{headers.get('mcp-param-site')} {headers.get('authorization')}"


if __name__ == "__main__":
    run(server)
